//! Unix sockets in directories of any depth, their peers, and descriptors sent over them.

use std::fs::{self, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{Interest, unix::AsyncFd};

/// Replaces any socket of that name with one that only its owner can use.
pub fn listen(dir: &Path, name: &str) -> io::Result<UnixListener> {
    by_short_path(dir, name, |path| {
        let _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(listener)
    })
}

/// `None` means that nobody listens there.
pub fn connect(dir: &Path, name: &str) -> io::Result<Option<UnixStream>> {
    use io::ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
    match by_short_path(dir, name, |path| UnixStream::connect(path)) {
        Ok(stream) if is_own_user(&stream) => Ok(Some(stream)),
        Ok(_) => Err(io::Error::new(PermissionDenied, "the socket belongs to another user")),
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_own_user(stream: &impl AsFd) -> bool {
    let own = nix::unistd::geteuid().as_raw();
    getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == own)
}

/// For one end of a pair, this is the process that made the pair.
pub fn peer_pid(stream: &impl AsFd) -> Option<u32> {
    getsockopt(stream, PeerCredentials).ok()?.pid().try_into().ok()
}

pub fn send_descriptors(link: &UnixStream, descriptors: [BorrowedFd; 2]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(link, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// `None` is a byte that came with no descriptors. The end of the stream is an error.
pub fn receive_descriptors(link: &UnixStream) -> io::Result<Option<[OwnedFd; 2]>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let flags = RecvFlags::CMSG_CLOEXEC;
    if recvmsg(link, &mut [IoSliceMut::new(&mut byte)], &mut control, flags)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sent) => Some([sent.next()?, sent.next()?]),
        _ => None,
    }))
}

/// A socket's address holds 107 bytes, so its directory is named by a descriptor.
fn by_short_path<T>(
    dir: &Path,
    name: &str,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let dir = rustix::fs::open(dir, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    act(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).as_ref())
}

/// Waits without making the descriptor non-blocking, which its duplicates would share.
pub async fn until_readable(descriptor: OwnedFd) -> io::Result<()> {
    // SAFETY: an `OwnedFd` stays open, and stays the same, until it is dropped.
    let watched = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?;
    watched.readable().await.map(drop)
}
