//! The owner of a loose session: it starts the program, and follows it to its end.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use jiff::Timestamp;
use nbs_runtime::holder::{Ending, Life};

use super::{Death, Loose, Phase};
use crate::session::{Process, Spawn, Stop, Subscribe};

/// From TERM to KILL, for a session that has expired.
const GRACE: Duration = Duration::from_secs(1);

pub struct Keeper(pub Arc<Loose>);

impl Keeper {
    fn stop_at_expiry(&self, ctx: &mut Context<Self>) {
        if let Some(expires) = self.0.dir.label().ok().and_then(|label| label.expires) {
            let left = Timestamp::now().duration_until(expires).try_into().unwrap_or_default();
            ctx.run_later(left, |this, _| this.0.session.tell(Stop { grace: GRACE }));
        }
    }
}

impl Actor for Keeper {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        // With an observer the screen is kept current, and so the program's queries are answered.
        let observer = Some(Box::new(|_, _: &_| {}) as _);
        self.0.session.tell(Subscribe { changes: ctx.address().recipient(), observer });
        if let Some(launch) = self.0.launch.lock().clone() {
            self.0.session.tell(Spawn { incarnation: 1, launch: Ok(launch) });
        }
    }
}

impl Handler<Process> for Keeper {
    type Result = ();

    fn handle(&mut self, Process { status, .. }: Process, ctx: &mut Context<Self>) {
        if let Life::Running { .. } = status.life {
            self.stop_at_expiry(ctx);
        }
        let mut launch = self.0.launch.lock();
        let ended = |ending| Phase::Ended(Death::now(ending, status.unread_input));
        let next = match status.life {
            Life::Unborn if launch.is_some() => return,
            // Its holder went while no runtime watched, as in a reboot.
            Life::Unborn => ended(Ending::HolderDied),
            Life::Running { .. } => Phase::Running,
            Life::Lingering { survivors } => Phase::Lingering(survivors),
            Life::Ended(ending) => ended(ending),
        };
        *launch = None;
        self.0.phase.send_modify(|phase| {
            if !matches!(phase, Phase::Ended(_) | Phase::Buried) {
                *phase = next;
            }
        });
    }
}
