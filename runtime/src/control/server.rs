//! The actor that accepts clients.

use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use actix::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};

use super::{Greeting, Protocol};
use crate::daemon::{Daemon, Demand};
use crate::linux;
use crate::wire::{self, Inbox};

/// How long a client has to state its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// With no descriptors left, `accept` fails at once for as long as a client waits.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub trait Service: Clone + Unpin + 'static {
    type Protocol: Protocol;

    fn serve(
        &self,
        request: <Self::Protocol as Protocol>::Request,
        caller: &mut Caller<Self::Protocol>,
    ) -> impl Future<Output = ()>;
}

pub struct Server<S> {
    pub daemon: Daemon,
    pub service: S,
}

/// The client behind an accepted request.
pub struct Caller<P> {
    stream: UnixStream,
    inbox: Inbox,
    protocol: PhantomData<P>,
}

impl<S: Service> Actor for Server<S> {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let accepting = accept(self.daemon.clone(), self.service.clone());
        ctx.spawn(accepting.into_actor(self).map(|failure, _, ctx| {
            tracing::error!("cannot listen for clients: {failure:?}");
            ctx.stop();
        }));
    }
}

impl<P: Protocol> Caller<P> {
    pub async fn send(&mut self, response: &P::Response) -> io::Result<()> {
        self.write(response).await
    }

    /// For requests that go on to stream from the client. Loses nothing if it is cancelled.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.inbox.receive_async(&mut self.stream).await
    }

    pub fn pid(&self) -> Option<u32> {
        self.stream.peer_cred().ok()?.pid()?.try_into().ok()
    }

    async fn write(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&wire::encode(message)?).await
    }

    async fn read_request(&mut self) -> Result<P::Request, Greeting> {
        let refused = |error: io::Error| Greeting::Refused(error.to_string());
        if !linux::is_own_user(&self.stream) {
            return Err(Greeting::Refused("it belongs to another user".into()));
        }
        if self.receive::<u32>().await.map_err(refused)? != P::VERSION {
            return Err(Greeting::OtherVersion { version: P::VERSION, pid: std::process::id() });
        }
        self.receive().await.map_err(refused)
    }
}

async fn accept<S: Service>(daemon: Daemon, service: S) -> io::Result<()> {
    let mut listeners = daemon.listeners();
    loop {
        let listener = listeners.borrow_and_update().try_clone()?;
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = listeners.changed() => break,
            };
            match accepted {
                // A task of its own, so that a command outlasts both its caller and this actor.
                Ok((stream, _)) => {
                    drop(actix_rt::spawn(serve(stream, service.clone(), daemon.demand())))
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

async fn serve<S: Service>(stream: UnixStream, service: S, demand: Demand) {
    let mut caller = Caller { stream, inbox: Inbox::default(), protocol: PhantomData };
    match tokio::time::timeout(REQUEST_TIMEOUT, caller.read_request()).await {
        Ok(Ok(request)) => {
            if caller.write(&Greeting::Accepted).await.is_ok() {
                service.serve(request, &mut caller).await;
            }
        }
        Ok(Err(refusal)) => drop(caller.write(&refusal).await),
        Err(_) => {}
    }
    // A daemon with nothing more to do leaves first, so that the hang-up shows that it has.
    drop(demand);
    tokio::task::yield_now().await;
}
