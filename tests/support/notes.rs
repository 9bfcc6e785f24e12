//! A page's end of one of the server's WebSockets. The benchmark includes this file by itself.

use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;
use tungstenite::{ClientRequestBuilder, WebSocket};

pub struct Notes(WebSocket<TcpStream>);

impl Notes {
    /// `server` is such as `http://127.0.0.1:40123`. No read waits longer than `patience`.
    pub fn open(server: &str, path: &str, token: &str, patience: Duration) -> Result<Self> {
        let address = server.trim_start_matches("http://");
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(patience))?;
        let request = ClientRequestBuilder::new(format!("ws://{address}{path}").parse()?)
            .with_header("authorization", format!("Bearer {token}"));
        let (socket, _) =
            tungstenite::client(request, stream).map_err(|error| anyhow!("{error}"))?;
        Ok(Self(socket))
    }

    /// The content of the next note on this topic that passes.
    pub fn next(&mut self, topic: &str, passes: impl Fn(&Value) -> bool) -> Result<Value> {
        let opening = format!("[{topic:?},");
        loop {
            let note = self.0.read()?.into_text()?;
            // Other topics are not parsed, as the benchmark reads for all its pages in one thread.
            if note.starts_with(&opening) {
                let (_, content): (String, Value) = serde_json::from_str(&note)?;
                if passes(&content) {
                    return Ok(content);
                }
            }
        }
    }

    /// Reads to the end, and says whether the server had hung up before our patience ran out.
    pub fn is_cut(&mut self) -> bool {
        loop {
            match self.0.read() {
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) => {
                    return error.kind() != std::io::ErrorKind::WouldBlock;
                }
                Err(_) => return true,
            }
        }
    }
}
