//! A name for an actor whose address changes with each restart.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::dev::ToEnvelope;
use actix::{Actor, Addr, Handler, MailboxError, Message};
use tokio::sync::watch;

/// Holds the address of whichever instance of a supervised actor is running.
pub struct Slot<A: Actor>(Arc<watch::Sender<Occupant<A>>>);

struct Occupant<A: Actor> {
    address: Option<Addr<A>>,
    starts: u32,
    since: Instant,
    is_retired: bool,
}

impl<A: Actor> Slot<A> {
    pub fn new() -> Self {
        Self(Arc::new(watch::Sender::new(Occupant {
            address: None,
            starts: 0,
            since: Instant::now(),
            is_retired: false,
        })))
    }

    /// Drops the message if the actor is down: one that starts must catch up by itself.
    pub fn tell<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send,
        A: Handler<M, Context: ToEnvelope<A, M>>,
    {
        if let Some(address) = &self.0.borrow().address {
            address.do_send(message);
        }
    }

    /// Waits for the actor to run, and then for its answer.
    pub async fn ask<M>(&self, message: M) -> Result<M::Result, MailboxError>
    where
        M: Message<Result: Send> + Send + 'static,
        A: Handler<M, Context: ToEnvelope<A, M>>,
    {
        self.started_more_than(0).await.ok_or(MailboxError::Closed)?.send(message).await
    }

    /// Says that the actor will not be started again, so that nobody waits for it.
    pub fn retire(&self) {
        self.0.send_modify(|occupant| occupant.is_retired = true);
    }

    pub fn is_running(&self) -> bool {
        self.0.borrow().address.is_some()
    }

    pub fn restarts(&self) -> u32 {
        self.0.borrow().starts.saturating_sub(1)
    }

    /// The time since the last start.
    pub fn uptime(&self) -> Duration {
        self.0.borrow().since.elapsed()
    }

    /// Waits until the actor is running and has been restarted more than `restarts` times.
    pub async fn restarted_after(&self, restarts: u32) {
        self.started_more_than(restarts + 1).await;
    }

    pub(super) fn occupy(&self, address: Addr<A>) {
        self.0.send_modify(|occupant| {
            occupant.address = Some(address);
            occupant.starts += 1;
            occupant.since = Instant::now();
        });
    }

    /// An instance whose supervisor died can outlast the start of its successor.
    pub(super) fn vacate(&self, address: &Addr<A>) {
        self.0.send_if_modified(|occupant| occupant.address.take_if(|a| a == address).is_some());
    }

    /// `None` once the slot is retired and empty.
    async fn started_more_than(&self, starts: u32) -> Option<Addr<A>> {
        let is_over =
            |now: &Occupant<A>| now.is_retired || (now.address.is_some() && now.starts > starts);
        self.0.subscribe().wait_for(is_over).await.ok()?.address.clone()
    }
}

impl<A: Actor> Clone for Slot<A> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<A: Actor> Default for Slot<A> {
    fn default() -> Self {
        Self::new()
    }
}
