//! The session actor: one terminal and its process, reached through the holder that owns them.

mod follower;
mod keyboard;
mod link;
mod paint;
mod plain;
mod report;
mod screen;
mod skim;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::daemon::Daemon;
use nbs_runtime::holder::{Command, Environment, Launch, Size, Status, output_log};
use nbs_runtime::lane::Lane;
use nbs_runtime::supervisor::Slot;
use tokio::sync::{oneshot, watch};

use follower::Follower;
pub use follower::{last_output, last_screen};
use keyboard::{Person, Unanswered};
pub(crate) use keyboard::{PersonTypes, Refused, Type};
use link::{Link, PendingSpawn, RETRY};
pub use paint::Frame;
pub use plain::PlainText;
pub use report::Report;
pub use screen::Screen;

/// Sizes are kept within these, so a screen is usable and its memory bounded.
pub const SMALLEST: Size = Size { columns: 2, rows: 1 };
pub const LARGEST: Size = Size { columns: 1000, rows: 500 };

/// They describe the terminal that a command was run in, which is not the session's.
const TERMINAL_VARIABLES: [&str; 8] = [
    "TMUX",
    "TMUX_PANE",
    "STY",
    "ZELLIJ",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLUMNS",
    "LINES",
];

pub(crate) struct Session {
    dir: PathBuf,
    daemon: Daemon,
    lane: Lane,
    link: Link,
    pending: Option<PendingSpawn>,
    closers: Vec<oneshot::Sender<()>>,
    /// `None` until we know what there is.
    process: Option<Process>,
    size: Size,
    /// The size to go back to, while a viewer has set another.
    own_size: Option<Size>,
    owner: Option<Subscribe>,
    /// Only while someone looks: a plain command's output is otherwise never parsed.
    follower: Option<Box<Follower>>,
    repaints: watch::Sender<()>,
    update_alarm: Alarm,
    person: Person,
    unanswered: VecDeque<Unanswered>,
}

/// What is in a session, sent to its owner at each change.
#[derive(Clone, Debug, Default, Message)]
#[rtype(result = "()")]
pub(crate) struct Process {
    pub holder_pid: Option<u32>,
    pub status: Status,
    /// What the holder kept for us.
    pub environment: Option<Environment>,
}

/// Makes the sender the session's owner.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Subscribe {
    pub changes: Recipient<Process>,
    pub observer: Option<Observer>,
}

/// Looks at an incarnation's screen whenever it has changed and is whole.
pub(crate) type Observer = Box<dyn FnMut(u64, &Screen) + Send>;

/// Always answered by a [`Process`] of that incarnation or a later one.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Spawn {
    pub incarnation: u64,
    /// Or why there can be none, which becomes the incarnation's ending.
    pub launch: Result<Launch, String>,
}

#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Stop {
    pub grace: Duration,
}

/// Ends the process and the holder. The answer comes when both are gone.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Close;

/// To a viewer's size, until the last viewer leaves.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Resize(pub Size);

/// To a size that lasts.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct SetSize(pub Size);

/// Has the holder keep this environment in place of the last launch's.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Keep(pub Environment);

/// The same in a session that runs nothing, so it gets a holder for just this.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Shelter(pub Environment);

/// Keeps the screen current while the answer is held, and signals each change through it.
#[derive(Message)]
#[rtype(result = "watch::Receiver<()>")]
pub(crate) struct View;

/// Follows the dropping of a [`View`]'s answer.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct ViewerLeft;

/// `None` until the screen has all that was printed before the last [`View`].
pub(crate) struct Look<T>(pub fn(&Screen) -> T);

impl<T: 'static> Message for Look<T> {
    type Result = Option<T>;
}

/// A screen as text, with no blank rows at its end.
pub(crate) struct Snapshot {
    pub lines: Vec<String>,
    pub report: Option<Report>,
}

/// Leaves the program undisturbed.
pub(crate) async fn snapshot(session: &Slot<Session>) -> Result<Snapshot, MailboxError> {
    let take = |screen: &Screen| {
        let mut lines: Vec<String> = screen.lines().collect();
        while lines.pop_if(|line| line.is_empty()).is_some() {}
        Snapshot { lines, report: screen.report().cloned() }
    };
    look(session, take).await
}

/// Takes something from the screen, once that has all the output so far.
pub(crate) async fn look<T: Send + 'static>(
    session: &Slot<Session>,
    take: fn(&Screen) -> T,
) -> Result<T, MailboxError> {
    let mut changes = session.ask(View).await?;
    let taken = loop {
        match session.ask(Look(take)).await? {
            Some(taken) => break taken,
            None => changes.changed().await.map_err(|_| MailboxError::Closed)?,
        }
    };
    drop(changes);
    session.tell(ViewerLeft);
    Ok(taken)
}

/// What any program in a session has set in its environment, or with `None` removed.
pub(crate) fn terminal_overrides(
    cwd: &Path,
) -> impl Iterator<Item = (String, Option<OsString>)> + use<> {
    let set = [("TERM", Some("xterm-256color".into())), ("PWD", Some(cwd.into()))];
    let removed = TERMINAL_VARIABLES.map(|name| (name, None));
    removed.into_iter().chain(set).map(|(name, value)| (name.into(), value))
}

impl Session {
    pub fn new(dir: PathBuf, daemon: Daemon, lane: Lane) -> Self {
        Self {
            dir,
            daemon,
            lane,
            link: Link::None,
            pending: None,
            closers: Vec::new(),
            process: None,
            size: Size::DEFAULT,
            own_size: None,
            owner: None,
            follower: None,
            repaints: watch::Sender::new(()),
            update_alarm: Alarm::default(),
            person: Person::default(),
            unanswered: VecDeque::new(),
        }
    }

    /// For a terminal that is yet to be opened.
    pub fn sized(self, size: Size) -> Self {
        Self { size, ..self }
    }

    fn publish(&self) {
        if let (Some(owner), Some(process)) = (&self.owner, &self.process) {
            owner.changes.do_send(process.clone());
        }
    }

    fn is_watched(&self) -> bool {
        !self.repaints.is_closed() || self.owner.as_ref().is_some_and(|o| o.observer.is_some())
    }

    /// Builds the screen from the current incarnation's output so far.
    fn ensure_screen(&mut self, ctx: &mut Context<Self>) {
        if let (None, Some(process)) = (&self.follower, &self.process)
            && self.is_watched()
        {
            let start = process.status.output.start;
            self.follow(start..output_log(&self.dir).end().unwrap_or(start), ctx);
        }
    }

    fn follow(&mut self, history: Range<u64>, ctx: &mut Context<Self>) {
        self.follower =
            self.is_watched().then(|| Follower::new(&self.dir, self.size, history).into());
        self.catch_up(ctx);
    }

    fn catch_up(&mut self, ctx: &mut Context<Self>) {
        let (Some(follower), Some(process)) = (&mut self.follower, &self.process) else { return };
        let incarnation = process.status.incarnation;
        let mut observer = self.owner.as_mut().and_then(|owner| owner.observer.as_mut());
        let mut look =
            |screen: &Screen| observer.iter_mut().for_each(|see| see(incarnation, screen));

        if follower.is_behind()
            && let Err(error) = follower.advance(&mut look)
        {
            tracing::warn!("cannot follow the log in {}: {error}", self.dir.display());
            return self.update_alarm.set(Some(Instant::now() + RETRY), ctx, Self::catch_up);
        }
        let (answers, offset) = (follower.screen.take_answers(), follower.offset());
        let update_deadline = follower.screen.update_deadline();
        if follower.is_behind() {
            let turn = tokio::task::yield_now().into_actor(self);
            ctx.spawn(turn.map(|(), this, ctx| this.catch_up(ctx)));
        } else {
            if update_deadline.is_none() {
                look(&follower.screen);
            }
            let watch =
                move |this: &mut Self, _: &mut _| _ = this.link.send(&Command::Watch { offset });
            match follower.take_rest() {
                Some(rest) => _ = ctx.run_later(rest, watch),
                None => watch(self, ctx),
            }
        }
        self.repaints.send_replace(());
        self.answer_queries(answers);
        self.update_alarm.set(update_deadline, ctx, |this, ctx| {
            this.follower.iter_mut().for_each(|follower| follower.screen.end_update());
            this.catch_up(ctx);
        });
    }

    fn resize(&mut self, Size { columns, rows }: Size) {
        self.size = Size {
            columns: columns.clamp(SMALLEST.columns, LARGEST.columns),
            rows: rows.clamp(SMALLEST.rows, LARGEST.rows),
        };
        self.link.send(&Command::Resize(self.size));
        self.follower.iter_mut().for_each(|follower| follower.screen.resize(self.size));
        self.repaints.send_replace(());
    }
}

impl Actor for Session {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.find_holder(ctx);
    }
}

impl Handler<Subscribe> for Session {
    type Result = ();

    fn handle(&mut self, owner: Subscribe, ctx: &mut Context<Self>) {
        self.owner = Some(owner);
        self.publish();
        self.follower = None;
        self.ensure_screen(ctx);
    }
}

impl Handler<Resize> for Session {
    type Result = ();

    fn handle(&mut self, Resize(size): Resize, _: &mut Context<Self>) {
        self.own_size.get_or_insert(self.size);
        self.resize(size);
    }
}

impl Handler<SetSize> for Session {
    type Result = ();

    fn handle(&mut self, SetSize(size): SetSize, _: &mut Context<Self>) {
        self.own_size = None;
        self.resize(size);
    }
}

impl Handler<Keep> for Session {
    type Result = ();

    fn handle(&mut self, Keep(environment): Keep, _: &mut Context<Self>) {
        self.link.send(&Command::Keep(environment));
    }
}

impl Handler<View> for Session {
    type Result = MessageResult<View>;

    fn handle(&mut self, _: View, ctx: &mut Context<Self>) -> Self::Result {
        let changes = self.repaints.subscribe();
        self.ensure_screen(ctx);
        if let (Some(follower), Ok(end)) = (&mut self.follower, output_log(&self.dir).end()) {
            let was_behind = follower.is_behind();
            follower.require(end);
            if !was_behind && follower.is_behind() {
                self.catch_up(ctx);
            }
        }
        MessageResult(changes)
    }
}

impl Handler<ViewerLeft> for Session {
    type Result = ();

    fn handle(&mut self, _: ViewerLeft, _: &mut Context<Self>) {
        if !self.is_watched() {
            self.follower = None;
        }
        // A small window must not leave an agent with a screen that we cannot read.
        if let Some(size) = self.own_size.take_if(|_| self.repaints.is_closed()) {
            self.resize(size);
        }
    }
}

impl<T: 'static> Handler<Look<T>> for Session {
    type Result = Option<T>;

    fn handle(&mut self, Look(look): Look<T>, _: &mut Context<Self>) -> Option<T> {
        Some(look(&self.follower.as_ref().filter(|follower| follower.is_current())?.screen))
    }
}
