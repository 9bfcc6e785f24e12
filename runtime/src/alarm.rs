//! The one timer of an actor whose state machine names its next deadline.

use std::time::Instant;

use actix::{Actor, AsyncContext, Context, SpawnHandle};

#[derive(Default)]
pub struct Alarm(Option<(Instant, SpawnHandle)>);

impl Alarm {
    /// Replaces whatever was set. With no deadline there is no timer, and so no wake-up.
    pub fn set<A: Actor<Context = Context<A>>>(
        &mut self,
        deadline: Option<Instant>,
        ctx: &mut Context<A>,
        ring: fn(&mut A, &mut Context<A>),
    ) {
        if self.0.is_none() && deadline.is_none() {
            return;
        }
        let now = Instant::now();
        if self.0.is_some_and(|(set_for, _)| Some(set_for) == deadline && set_for > now) {
            return;
        }
        if let Some((_, timer)) = self.0.take() {
            ctx.cancel_future(timer);
        }
        self.0 = deadline.map(|at| (at, ctx.run_later(at.saturating_duration_since(now), ring)));
    }
}
