//! The session's tie to its holder: finding one, making one, and clearing up after one that died.

use std::io;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::holder::{
    Command, Ending, Hello, Holder, Life, Notice, Notices, Status, Sweep, output_log,
};
use nbs_runtime::site::create_private_dir;
use nbs_runtime::supervisor::Backoff;
use tokio::sync::oneshot;

use super::{Close, Process, Session, Shelter, Spawn, Stop};

/// A holder cannot be had while the guardian restarts. This many tries cover over a second.
const MAX_ATTEMPTS: u32 = 9;
pub(super) const RETRY: Duration = Duration::from_secs(1);

pub(super) enum Link {
    /// There is no holder, and nothing is left of one.
    None,
    Open(Holder),
    /// We are sweeping, or waiting to try again.
    Busy,
}

/// A spawn that no holder has confirmed yet.
pub(super) struct PendingSpawn {
    spawn: Spawn,
    attempts: u32,
    backoff: Backoff,
}

impl Link {
    /// Says whether there is a holder to hear it.
    pub fn send(&self, command: &Command) -> bool {
        matches!(self, Self::Open(holder) if holder.send(command).is_ok())
    }
}

impl Session {
    pub(super) fn find_holder(&mut self, ctx: &mut Context<Self>) {
        match Holder::find(&self.dir) {
            Ok(Some(found)) => self.open(found, ctx),
            Ok(None) => self.sweep(ctx),
            // One may be alive, so another must not be started.
            Err(error) => {
                tracing::warn!("cannot reach the holder in {}: {error}", self.dir.display());
                self.link = Link::Busy;
                ctx.run_later(RETRY, Self::find_holder);
            }
        }
    }

    fn open(&mut self, (holder, notices): (Holder, Notices), ctx: &mut Context<Self>) {
        self.link = Link::Open(holder);
        ctx.add_stream(notices);
        self.send_orders();
    }

    /// For an order that must not wait for ever on a holder under SIGSTOP.
    fn rouse_later(&self, ctx: &mut Context<Self>) {
        ctx.run_later(RETRY, |this, _| {
            if let (Link::Open(holder), Some(pid)) =
                (&this.link, this.process.as_ref().and_then(|it| it.holder_pid))
            {
                holder.rouse(pid);
            }
        });
    }

    fn send_orders(&mut self) {
        let Link::Open(holder) = &self.link else { return };
        if !self.closers.is_empty() {
            self.link.send(&Command::Quit);
        } else if let Some(PendingSpawn { spawn, .. }) = &self.pending
            && let Err(cause) = (spawn.launch.clone()).and_then(|launch| {
                holder.spawn(spawn.incarnation, launch).map_err(|e| e.to_string())
            })
        {
            self.abandon_spawn(cause);
        }
    }

    fn sweep(&mut self, ctx: &mut Context<Self>) {
        let holder_pid = self.process.as_mut().and_then(|process| process.holder_pid.take());
        let Some(sweep) = Sweep::needed_in(&self.dir) else { return self.swept(ctx) };
        self.link = Link::Busy;
        let survivors = self.lane.run(move || sweep.run(holder_pid)).into_actor(self);
        ctx.spawn(survivors.map(|survivors, this, ctx| {
            match survivors {
                Ok(survivors) if survivors.is_empty() => return this.swept(ctx),
                Ok(survivors) => {
                    this.process.get_or_insert_default().status.life =
                        Life::Lingering { survivors };
                    this.publish();
                }
                Err(error) => tracing::warn!("cannot sweep {}: {error}", this.dir.display()),
            }
            ctx.run_later(RETRY, Self::sweep);
        }));
    }

    fn swept(&mut self, ctx: &mut Context<Self>) {
        self.link = Link::None;
        let status = &mut self.process.get_or_insert_default().status;
        if status.life.is_alive() {
            (status.life, status.has_ended_unasked) = (Life::Ended(Ending::HolderDied), true);
            status.output.end = output_log(&self.dir).end().unwrap_or(0);
        }
        self.publish();
        self.closers.clear();
        self.ensure_screen(ctx);
        self.retry_spawn(io::Error::other("its holder died"), ctx);
    }

    fn create_holder(&mut self, ctx: &mut Context<Self>) {
        self.link = Link::None;
        self.closers.clear();
        if self.pending.is_some() {
            match self.new_holder() {
                Ok((holder, notices)) => {
                    let _ = holder.send(&Command::Resize(self.size));
                    self.open((holder, notices), ctx)
                }
                Err(error) => self.retry_spawn(error, ctx),
            }
        }
    }

    fn new_holder(&self) -> io::Result<(Holder, Notices)> {
        create_private_dir(&self.dir).and_then(|()| Holder::create(&self.daemon, &self.dir))
    }

    fn retry_spawn(&mut self, error: io::Error, ctx: &mut Context<Self>) {
        let Some(pending) = &mut self.pending else { return };
        pending.attempts += 1;
        if pending.attempts > MAX_ATTEMPTS {
            return self.abandon_spawn(format!("no holder could be made: {error}"));
        }
        let now = Instant::now();
        self.link = Link::Busy;
        ctx.run_later(pending.backoff.next(now) - now, Self::create_holder);
    }

    fn abandon_spawn(&mut self, cause: String) {
        if let Some(PendingSpawn { spawn, .. }) = self.pending.take() {
            let status = &mut self.process.get_or_insert_default().status;
            (status.incarnation, status.life) =
                (spawn.incarnation, Life::Ended(Ending::NotStarted(cause)));
            status.output = 0..0;
            self.publish();
        }
    }

    fn greet(&mut self, hello: Hello, ctx: &mut Context<Self>) {
        let Hello { pid, status, size, environment, has_draft, .. } = hello;
        // A new holder greets before it has heard our size.
        if status.life != Life::Unborn {
            self.size = size;
        }
        self.person.recall_draft(has_draft);
        let process = self.process.get_or_insert_default();
        (process.holder_pid, process.environment) = (Some(pid), environment);
        self.follower = None;
        self.update(status);
        self.ensure_screen(ctx);
    }

    fn update(&mut self, status: Status) {
        self.pending.take_if(|pending| pending.spawn.incarnation <= status.incarnation);
        let process: &mut Process = self.process.get_or_insert_default();
        // A new holder counts from nothing, and knows less than we do until it has spawned.
        if status.incarnation >= process.status.incarnation {
            process.status = status;
        }
        self.publish();
    }
}

impl StreamHandler<Notice> for Session {
    fn handle(&mut self, notice: Notice, ctx: &mut Context<Self>) {
        match notice {
            Notice::Hello(hello) => self.greet(hello, ctx),
            Notice::Status(status) => {
                let known = self.process.as_ref().map(|process| process.status.incarnation);
                let (is_new, start) = (known < Some(status.incarnation), status.output.start);
                self.update(status);
                if is_new {
                    self.person.has_draft = false;
                    self.follow(start..start, ctx);
                }
            }
            Notice::Output { end } => {
                self.follower.iter_mut().for_each(|follower| follower.grow_to(end));
                self.catch_up(ctx);
            }
            Notice::Typed(typed) => self.typed(typed),
        }
    }

    /// It may only have dropped the connection, so look before sweeping.
    fn finished(&mut self, ctx: &mut Context<Self>) {
        self.unanswered.clear();
        self.link = Link::Busy;
        self.find_holder(ctx);
    }
}

impl Handler<Spawn> for Session {
    type Result = ();

    fn handle(&mut self, spawn: Spawn, ctx: &mut Context<Self>) {
        self.pending = Some(PendingSpawn { spawn, attempts: 0, backoff: Backoff::default() });
        match self.link {
            Link::None => self.create_holder(ctx),
            Link::Open(_) | Link::Busy => self.send_orders(),
        }
    }
}

impl Handler<Shelter> for Session {
    type Result = ();

    fn handle(&mut self, Shelter(environment): Shelter, ctx: &mut Context<Self>) {
        if let Link::None = self.link {
            match self.new_holder() {
                Ok(created) => self.open(created, ctx),
                Err(error) => {
                    tracing::warn!("no holder could be made in {}: {error}", self.dir.display())
                }
            }
        }
        self.link.send(&Command::Keep(environment));
    }
}

impl Handler<Stop> for Session {
    type Result = ();

    fn handle(&mut self, Stop { grace }: Stop, ctx: &mut Context<Self>) {
        self.rouse_later(ctx);
        if !self.link.send(&Command::Stop { grace }) {
            self.abandon_spawn("it was stopped first".into());
        }
    }
}

impl Handler<Close> for Session {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: Close, ctx: &mut Context<Self>) -> Self::Result {
        self.rouse_later(ctx);
        let (closer, closed) = oneshot::channel();
        self.pending = None;
        if !matches!(self.link, Link::None) {
            self.closers.push(closer);
            self.send_orders();
        }
        Box::pin(async move { drop(closed.await) })
    }
}
