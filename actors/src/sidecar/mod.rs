//! The sidecar actor: it decides when and how its agent hears of mail, and minds its turns.
//!
//! Only a fixed notice is ever typed. The messages themselves travel through the CLI's hooks.

mod backlog;
mod brake;
mod courier;
pub mod envelope;
mod hook;
pub mod meter;
mod minder;
mod traces;
mod turns;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_store::chat::Chat;
use tokio::sync::oneshot;

pub use brake::Brake;
use courier::{Action, Courier, Event as Cue, Facts, Prompt};
pub use hook::{serve_fetch, serve_hook};
use minder::Minder;
pub use traces::Posted;
use traces::Traces;

use crate::backend::{Activity, Backend, Input, Reading};
use crate::clock;
use crate::events::Event;
use crate::mail::{Inbox, SIDECAR_HANDLE, defused};
use crate::session::{Refused, Screen, Type, snapshot};
use crate::team::{Commons, Member};

/// The prefix keeps a CLI from taking it as a command.
const NOTICE: &str = "[nbs] You have team mail.";
/// For a CLI with no hooks to carry the mail.
const FETCH_NOTICE: &str = "[nbs] You have team mail. Run nbs-mail to read it.";
/// A turn that is interrupted leaves no new bell, so one is kept spare.
const BELLS_KEPT: usize = 2;

pub struct Sidecar {
    commons: Arc<Commons>,
    member: Arc<Member>,
    courier: Courier,
    minder: Minder,
    traces: Traces,
    outlook: Option<Outlook>,
    /// Since when there has been anything to wake it for.
    waiting_since: Option<Instant>,
    has_reported: bool,
    /// The operator knows why it gets no mail.
    is_excused: bool,
    excused_until: Instant,
    was_refused: bool,
    /// It waits to try again to save its place in a chat.
    is_retrying: bool,
    /// The inbox's arrivals when a plain command was last told of them.
    announced: Option<u64>,
    /// For each chat, the end of the last `@name!` that was acted on.
    interrupts: BTreeMap<PathBuf, u64>,
    bells: VecDeque<oneshot::Sender<Option<String>>>,
    alarm: Alarm,
}

/// How the agent stands. There is no reading unless it runs and is meant to go on.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Outlook {
    pub incarnation: u64,
    pub reading: Option<Reading>,
    pub backend: Arc<dyn Backend>,
}

/// The inbox or the record has changed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Reconsider;

/// From a hook that waits. It gets the notice when the agent should start a turn, or `None` once
/// it is not needed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Bell(pub oneshot::Sender<Option<String>>);

/// Someone who has done real work has written to the agent.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Encourage;

/// `@name?`.
#[derive(Message)]
#[rtype(result = "()")]
pub struct PostScreen {
    pub chat: Chat,
    pub asker: String,
}

/// What its screen says, and why mail would not reach it.
#[derive(Message)]
#[rtype(result = "(Option<Reading>, Option<String>)")]
pub struct Explain;

/// A hook has run, and has carried whatever there was.
#[derive(Message)]
#[rtype(result = "()")]
enum Hooked {
    Prompt,
    Tool,
    /// It waits before a tool that may not run, for Escape to end the turn.
    Halt,
}

impl Sidecar {
    pub fn new(commons: Arc<Commons>, member: Arc<Member>) -> Self {
        Self {
            commons,
            member,
            courier: Courier::default(),
            minder: Minder::default(),
            traces: Traces::default(),
            outlook: None,
            waiting_since: None,
            has_reported: false,
            is_excused: false,
            excused_until: clock::now(),
            was_refused: false,
            is_retrying: false,
            announced: None,
            interrupts: BTreeMap::new(),
            bells: VecDeque::new(),
            alarm: Alarm::default(),
        }
    }

    fn step(&mut self, cue: Option<Cue>, ctx: &mut Context<Self>) {
        let (now, inbox) = (clock::now(), self.member.inbox.lock().clone());

        cue.into_iter().for_each(|cue| self.courier.handle(cue, Instant::now()));
        self.bells.retain(|bell| !bell.is_closed());
        self.heed_people(&inbox);
        self.heed_interrupts(&inbox);
        self.retry_unsaved_moves(&inbox, ctx);
        let facts = Facts {
            due: self.due(&inbox, now).map(clock::for_timer),
            prompt: self.prompt(),
            has_bell: !self.bells.is_empty(),
        };
        // The courier waits for a real program to take keys, so its time is never put forward.
        let real_now = Instant::now();

        if let Some(action) = self.courier.step(facts, real_now) {
            self.perform(action, inbox.clone(), ctx);
        }
        let long_waits = [self.mind(now, ctx), self.report_if_deaf(&inbox, now)];
        let long_waits = long_waits.into_iter().flatten().map(clock::for_timer);
        let deadline = long_waits.chain(self.courier.deadline(facts, real_now)).min();
        self.alarm.set(deadline, ctx, |this, ctx| this.step(None, ctx));
    }

    /// One that comes during a dialog or a pause waits for the turn to go on.
    fn heed_interrupts(&mut self, inbox: &Inbox) {
        if self.prompt() == Prompt::Closed || self.commons.hold(&self.member).is_some() {
            return;
        }
        for (path, mail) in inbox.chats.iter().filter(|(_, mail)| mail.interrupt > 0) {
            if self.interrupts.insert(path.clone(), mail.interrupt) != Some(mail.interrupt) {
                self.courier.demand_interrupt();
            }
        }
    }

    fn prompt(&self) -> Prompt {
        match self.outlook.as_ref().and_then(|outlook| outlook.reading.as_ref()) {
            Some(reading) if reading.activity.is_busy() => Prompt::Busy,
            Some(_) if self.commons.hold(&self.member).is_some() => Prompt::Closed,
            Some(Reading { activity: Activity::Running, .. }) => Prompt::Line,
            Some(reading) => prompt_of(reading),
            None => Prompt::Closed,
        }
    }

    fn perform(&mut self, action: Action, inbox: Inbox, ctx: &mut Context<Self>) {
        let Some(Outlook { backend, .. }) = &self.outlook else { return };
        let only_if = |expected: Prompt| {
            let backend = Arc::clone(backend);
            Some(Box::new(move |screen: &Screen| prompt_of(&backend.read(screen)) == expected)
                as Box<_>)
        };
        let notice = if backend.has_hooks() { NOTICE } else { FETCH_NOTICE };
        let typing = match action {
            Action::Ring => {
                self.bells.pop_front().map(|bell| bell.send(Some(NOTICE.into())));
                self.courier.handle(Cue::Typed, Instant::now());
                return self.note_done(action, inbox);
            }
            Action::Paste => Type { bytes: backend.paste(notice), check: only_if(Prompt::Empty) },
            Action::Enter => Type { bytes: b"\r".into(), check: only_if(Prompt::Notice) },
            Action::Escape => Type { bytes: b"\x1b".into(), check: only_if(Prompt::Busy) },
            Action::TypeLine => Type { bytes: format!("{NOTICE}\r").into(), check: None },
        };
        if action == Action::Escape {
            // Now, since the turn may be seen to end before the holder answers.
            self.minder.interrupted(clock::now());
        }
        let session = self.member.session.clone();
        let typed = async move { session.ask(typing).await.unwrap_or(Err(Refused::NotRunning)) };
        ctx.spawn(typed.into_actor(self).map(move |typed, this, ctx| {
            this.was_refused = typed.is_err();
            let cue = match typed {
                Ok(()) => Cue::Typed,
                Err(Refused::ScreenChanged) => Cue::Refused(Duration::from_millis(20)),
                Err(_) => Cue::Refused(Duration::from_secs(1)),
            };
            if typed.is_ok() {
                this.note_done(action, inbox);
            }
            this.step(Some(cue), ctx);
        }));
    }

    /// `inbox` is as it was when the action began.
    fn note_done(&mut self, action: Action, inbox: Inbox) {
        let agent = self.member.name.clone();
        if action == Action::TypeLine {
            self.announced = Some(inbox.arrivals);
            self.commons
                .pass_bus_events(&agent, inbox.buses.values().flat_map(|events| events.iter()));
        }
        match action {
            Action::Paste => {}
            Action::Escape => self.commons.journal.record(Event::Interrupted { agent }),
            Action::Ring | Action::Enter | Action::TypeLine => {
                self.commons.journal.record(Event::Notified { agent })
            }
        }
    }
}

fn prompt_of(reading: &Reading) -> Prompt {
    match (&reading.activity, &reading.input) {
        (activity, _) if activity.is_busy() => Prompt::Busy,
        (activity, _) if !activity.is_at_rest() => Prompt::Closed,
        (_, Input::Absent | Input::BehindLimit) => Prompt::Closed,
        (_, Input::Empty) => Prompt::Empty,
        (_, Input::Draft(text)) if is_notice(text) => Prompt::Notice,
        (_, Input::Draft(_)) => Prompt::Draft,
    }
}

/// A narrow window may have wrapped it, and a CLI that was slow to show it may have got it again.
fn is_notice(text: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().collect();
    let repeats = |notice: &str| {
        let notice: Vec<&str> = notice.split_whitespace().collect();
        words.chunks(notice.len()).all(|chunk| chunk == notice)
    };
    !words.is_empty() && [NOTICE, FETCH_NOTICE].into_iter().any(repeats)
}

impl Actor for Sidecar {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.member.reconsider();
    }
}

impl Handler<Outlook> for Sidecar {
    type Result = ();

    fn handle(&mut self, outlook: Outlook, ctx: &mut Context<Self>) {
        let last = self.outlook.replace(outlook);
        let Some(Outlook { incarnation, reading, .. }) = &self.outlook else { return };
        let last = last.filter(|last| last.incarnation == *incarnation);
        if last.is_none() {
            (self.courier, self.minder, self.announced) = Default::default();
        }
        let before = last.and_then(|last| last.reading).map(|reading| reading.activity);
        if let Some(activity) = reading
            .clone()
            .map(|reading| reading.activity)
            .filter(|now| Some(now) != before.as_ref())
        {
            self.follow_turn(&activity, ctx);
        }
        self.step(None, ctx);
    }
}

impl Handler<Reconsider> for Sidecar {
    type Result = ();

    fn handle(&mut self, _: Reconsider, ctx: &mut Context<Self>) {
        self.step(None, ctx);
    }
}

impl Handler<Encourage> for Sidecar {
    type Result = ();

    fn handle(&mut self, _: Encourage, ctx: &mut Context<Self>) {
        self.release_brake();
        self.step(None, ctx);
    }
}

impl Handler<Hooked> for Sidecar {
    type Result = ();

    fn handle(&mut self, hooked: Hooked, ctx: &mut Context<Self>) {
        match hooked {
            Hooked::Prompt => (self.waiting_since, self.traces.fetched_at) = (None, clock::now()),
            Hooked::Tool => self.minder.used_a_tool(clock::now()),
            Hooked::Halt => self.courier.demand_interrupt(),
        }
        // One that takes its mail is in a turn, even if its screen does not say so.
        if let (Hooked::Prompt, Some(Outlook { reading: Some(reading), backend, .. })) =
            (&hooked, &self.outlook)
            && reading.activity == Activity::Silent
            && !backend.has_hooks()
        {
            self.follow_turn(&Activity::Working, ctx);
        }
        self.step(matches!(hooked, Hooked::Prompt).then_some(Cue::Heard), ctx);
    }
}

impl Handler<Bell> for Sidecar {
    type Result = ();

    fn handle(&mut self, Bell(bell): Bell, ctx: &mut Context<Self>) {
        self.bells.push_back(bell);
        if self.bells.len() > BELLS_KEPT {
            self.bells.pop_front().map(|oldest| oldest.send(None));
        }
        self.step(None, ctx);
    }
}

impl Handler<Explain> for Sidecar {
    type Result = MessageResult<Explain>;

    fn handle(&mut self, _: Explain, _: &mut Context<Self>) -> Self::Result {
        MessageResult((
            self.outlook.as_ref().and_then(|outlook| outlook.reading.clone()),
            self.obstacle(),
        ))
    }
}

impl Handler<PostScreen> for Sidecar {
    type Result = ();

    fn handle(&mut self, PostScreen { chat, asker }: PostScreen, _: &mut Context<Self>) {
        let (commons, member) = (Arc::clone(&self.commons), Arc::clone(&self.member));
        actix_rt::spawn(async move {
            let screen = snapshot(&member.session)
                .await
                .map(|seen| seen.lines.join("\n"))
                .unwrap_or_default();
            // An agent that asked needs waking for the answer.
            let addressee = commons
                .spec()
                .mates()
                .find(|mate| *mate == asker)
                .map(|_| format!("\n(for @{asker})"))
                .unwrap_or_default();
            let text =
                format!("session output for {}:\n{}{addressee}", member.name, defused(&screen));
            commons.post(chat, SIDECAR_HANDLE.parse().expect("it is a plain word"), text);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_notices_are_ours_to_submit() {
        assert!(is_notice(&format!("{NOTICE}\n  {NOTICE} ")));
        for draft in ["", "[nbs] You have", &format!("{NOTICE} x"), &format!("x {NOTICE}")] {
            assert!(!is_notice(draft), "{draft}");
        }
    }
}
