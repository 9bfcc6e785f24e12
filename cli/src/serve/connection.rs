//! Connections: how many there may be, how slow, and how one is cut.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Shutdown};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

/// Further ones wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD: usize = 32 << 10;
/// For a request's head, and so also between requests.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);
/// For a peer that takes nothing, or has vanished.
const STALL_PATIENCE: Duration = Duration::from_secs(60);

/// Each request's handle on the connection that it came by.
#[derive(Clone)]
pub struct Connection {
    pub peer: IpAddr,
    line: Weak<Line>,
}

/// Lasts as long as the socket does, through an upgrade to a WebSocket too.
struct Line {
    socket: std::net::TcpStream,
    /// At most one, which ends with the line.
    watchdog: Mutex<JoinSet<()>>,
    _place: OwnedSemaphorePermit,
}

struct Socket {
    stream: TcpStream,
    line: Arc<Line>,
}

pub async fn accept(listener: TcpListener, router: Router) -> Infallible {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = Arc::clone(&places).acquire_owned().await.expect("it is never closed");
        let accepted = listener.accept().await;
        match accepted.and_then(|(stream, peer)| Ok((Socket::new(stream, place)?, peer))) {
            Ok((socket, peer)) => drop(tokio::spawn(converse(socket, peer.ip(), router.clone()))),
            // Out of descriptors, most likely, and nothing tells when there are some again.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(socket: Socket, peer: IpAddr, router: Router) {
    let connection = Connection { peer: peer.to_canonical(), line: Arc::downgrade(&socket.line) };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        connection.release();
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_header_size(MAX_HEAD);
    // A connection's failure is its client's affair.
    let _ = http.serve_connection(TokioIo::new(socket), service).with_upgrades().await;
}

impl Connection {
    /// Cuts it when this ends, whatever it carries by then, unless it is released first.
    pub fn cut_after(&self, event: impl Future<Output = ()> + Send + 'static) {
        let Some(line) = self.line.upgrade() else { return };
        let weak = self.line.clone();
        line.watchdog.lock().spawn(async move {
            event.await;
            let _ = weak.upgrade().map(|line| line.socket.shutdown(Shutdown::Both));
        });
    }

    pub fn release(&self) {
        if let Some(line) = self.line.upgrade() {
            *line.watchdog.lock() = JoinSet::new();
        }
    }
}

impl Socket {
    fn new(stream: TcpStream, place: OwnedSemaphorePermit) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, STALL_PATIENCE)?;
        sockopt::set_tcp_user_timeout(&stream, STALL_PATIENCE.as_millis() as u32)?;
        let socket = stream.as_fd().try_clone_to_owned()?.into();
        Ok(Self {
            stream,
            line: Arc::new(Line { socket, watchdog: Mutex::default(), _place: place }),
        })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
