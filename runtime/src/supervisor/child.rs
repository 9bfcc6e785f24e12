//! A supervised actor, and the guard that turns its panic into an exit.
//!
//! actix's own `Supervisor` restarts an actor only after a stop, and with the state it had.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use actix::{Actor, ActorContext, Context};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use tokio::sync::oneshot;

use super::actor::Supervisor;
use super::policy::{Budget, Exit, Policy, Restart};
use super::slot::Slot;

/// How to start one child of a [`Supervisor`], as often as it takes.
pub struct Child {
    pub(super) name: String,
    pub(super) policy: Policy,
    shutdown: Duration,
    start: Box<dyn Fn(StopOrder, Duration) -> LocalBoxFuture<'static, Exit> + Send>,
}

/// A value asks the actor to stop. A dropped sender means that its supervisor is dead.
type StopOrder = oneshot::Receiver<()>;

impl Child {
    /// A permanent worker with five seconds to stop. Each start gets fresh state from `factory`.
    pub fn actor<A>(
        name: impl Into<String>,
        slot: &Slot<A>,
        factory: impl Fn() -> A + Send + 'static,
    ) -> Self
    where
        A: Actor<Context = Context<A>>,
    {
        Self::new(name.into(), slot.clone(), factory, Exit::Normal)
    }

    /// A permanent supervisor, which may take as long to stop as its children do.
    pub fn supervisor(
        name: impl Into<String>,
        slot: &Slot<Supervisor>,
        factory: impl Fn() -> Supervisor + Send + 'static,
    ) -> Self {
        Self::new(name.into(), slot.clone(), factory, Exit::Shutdown).shutdown(Duration::MAX)
    }

    pub fn restart(mut self, restart: Restart) -> Self {
        self.policy.restart = restart;
        self
    }

    pub fn budget(mut self, budget: Budget) -> Self {
        self.policy.budget = Some(budget);
        self
    }

    /// How long an actor whose `stopping` returns `Continue` has before it is dropped.
    pub fn shutdown(mut self, shutdown: Duration) -> Self {
        self.shutdown = shutdown;
        self
    }

    /// The actor is in its slot on return, and runs while the future is polled.
    pub(super) fn start(&self) -> (oneshot::Sender<()>, LocalBoxFuture<'static, Exit>) {
        let (stop, order) = oneshot::channel();
        (stop, (self.start)(order, self.shutdown))
    }

    fn new<A>(
        name: String,
        slot: Slot<A>,
        factory: impl Fn() -> A + Send + 'static,
        clean_exit: Exit,
    ) -> Self
    where
        A: Actor<Context = Context<A>>,
    {
        let start = move |order, shutdown| match catch_unwind(AssertUnwindSafe(&factory)) {
            Ok(actor) => guard(actor, slot.clone(), order, shutdown, clean_exit).boxed_local(),
            Err(_) => ready(Exit::Crash).boxed_local(),
        };
        let shutdown = Duration::from_secs(5);
        Self { name, policy: Policy::default(), shutdown, start: Box::new(start) }
    }
}

fn guard<A: Actor<Context = Context<A>>>(
    actor: A,
    slot: Slot<A>,
    order: StopOrder,
    shutdown: Duration,
    clean_exit: Exit,
) -> impl Future<Output = Exit> {
    let mut actor = Context::new().into_future(actor);
    let address = actor.address();
    slot.occupy(address.clone());
    async move {
        let life = async {
            let order = tokio::select! {
                // A stop outranks mail.
                biased;
                order = order => order,
                () = &mut actor => return,
            };
            if order.is_ok() {
                actor.ctx().stop();
                let _ = tokio::time::timeout(shutdown, &mut actor).await;
            }
        };
        let outcome = AssertUnwindSafe(life).catch_unwind().await;
        // Otherwise dropping it runs `stopped` on broken state, outside the guard.
        actor.ctx().terminate();
        slot.vacate(&address);
        outcome.map_or(Exit::Crash, |()| clean_exit)
    }
}
