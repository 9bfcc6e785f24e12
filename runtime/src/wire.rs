//! Messages on a socket: a 32-bit little-endian length, then MessagePack with named fields.
//!
//! Names let a field be added without breaking a peer from an older build.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

pub const MAX_FRAME: usize = 32 << 20;

const PREFIX: usize = size_of::<u32>();
const MIN_READ: usize = 512;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; PREFIX];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let length = checked(frame.len() - PREFIX)? as u32;
    frame[..PREFIX].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Collects bytes until they make a message. Memory follows what arrives, not what is announced.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// The next message, if all of it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((prefix, rest)) = self.0.split_first_chunk() else { return Ok(None) };
        let length = checked(u32::from_le_bytes(*prefix) as usize)?;
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = rmp_serde::from_slice(body);
        self.0.drain(..PREFIX + length);
        if self.0.is_empty() {
            self.0.shrink_to(MIN_READ);
        }
        message.map(Some).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Reads once. The end of the stream is an error.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<()> {
        let held = self.0.len();
        self.0.resize(held + held.clamp(MIN_READ, 64 << 10), 0);
        let read = source.read(&mut self.0[held..]);
        self.0.truncate(held + read.as_ref().map_or(0, |count| *count));
        match read {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            read => some_bytes(read?),
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, mut source: impl Read) -> io::Result<T> {
        loop {
            match self.take()? {
                Some(message) => return Ok(message),
                None => self.fill(&mut source)?,
            }
        }
    }

    /// Loses nothing if it is cancelled.
    pub async fn receive_async<T: DeserializeOwned>(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            self.0.reserve(MIN_READ);
            some_bytes(source.read_buf(&mut self.0).await?)?;
        }
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length <= MAX_FRAME {
        return Ok(length);
    }
    let cause = format!("a message of {length} bytes is over the limit of {MAX_FRAME}");
    Err(io::Error::new(io::ErrorKind::InvalidData, cause))
}

fn some_bytes(count: usize) -> io::Result<()> {
    if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}
