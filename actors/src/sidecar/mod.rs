//! The sidecar actor: it decides when and how its agent hears of mail.
//!
//! Only a fixed notice is ever typed. The messages themselves travel through the CLI's hooks.

mod courier;
mod envelope;
mod hook;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_store::bus::{Event as BusEvent, Priority};
use tokio::sync::oneshot;

use courier::{Action, Courier, Event as Cue, Facts, Prompt};
pub use hook::serve_hook;

use crate::agent;
use crate::backend::{Activity, Backend, Input, Reading};
use crate::bus::News;
use crate::chat::{Mail, Resend};
use crate::events::Event;
use crate::session::{Refused, Screen, Type};
use crate::team::{Commons, Member};

/// The prefix keeps a CLI from taking it as a command.
const NOTICE: &str = "[nbs] You have team mail.";
/// Talk that names nobody waits this long for more, so that one model call takes it all.
const BATCH: Duration = Duration::from_secs(15);
/// A turn that is interrupted leaves no new bell, so one is kept spare.
const BELLS_KEPT: usize = 2;
const FAILURES_BEFORE_REPORT: u32 = 3;

pub struct Sidecar {
    commons: Arc<Commons>,
    member: Arc<Member>,
    courier: Courier,
    outlook: Option<Outlook>,
    mail: Mail,
    news: News,
    /// Since when there has been anything to tell.
    waiting_since: Option<Instant>,
    /// A plain command has been told of the messages before this one.
    announced: u64,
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

/// The pause, or what the agent is owed, has changed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Reconsider;

/// From a hook that waits. It gets the notice when the agent should start a turn, or `None` once
/// it is not needed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Bell(pub oneshot::Sender<Option<String>>);

/// The prompt hook has run, and has carried whatever there was.
#[derive(Message)]
#[rtype(result = "()")]
struct Heard;

impl Sidecar {
    pub fn new(commons: Arc<Commons>, member: Arc<Member>) -> Self {
        Self {
            commons,
            member,
            courier: Courier::default(),
            outlook: None,
            mail: Mail::default(),
            news: News::default(),
            waiting_since: None,
            announced: 0,
            bells: VecDeque::new(),
            alarm: Alarm::default(),
        }
    }

    fn step(&mut self, cue: Option<Cue>, ctx: &mut Context<Self>) {
        let (now, failures) = (Instant::now(), self.courier.failures());
        cue.into_iter().for_each(|cue| self.courier.handle(cue, now));
        self.bells.retain(|bell| !bell.is_closed());
        let facts =
            Facts { due: self.due(now), prompt: self.prompt(), has_bell: !self.bells.is_empty() };
        if let Some(action) = self.courier.step(facts, now) {
            self.perform(action, ctx);
        }
        if failures < FAILURES_BEFORE_REPORT && self.courier.failures() == FAILURES_BEFORE_REPORT {
            let (operator, name) = (&self.commons.spec().operator, &self.member.name);
            self.commons.post_trouble(format!(
                "@{operator} agent {name} does not take its mail; `nbs-team attach {name}` shows its screen"
            ));
        }
        self.alarm.set(self.courier.deadline(facts, now), ctx, |this, ctx| this.step(None, ctx));
    }

    fn due(&mut self, now: Instant) -> Option<Instant> {
        let converses = self.outlook.as_ref()?.backend.converses();
        let (is_owed, bus) = self.commons.record.agent(&self.member.name, |record| {
            let untold = untold(&self.news, &self.member, &record.bus);
            let is_pressing =
                |event: &BusEvent| matches!(event.priority, Priority::Critical | Priority::High);
            (converses && record.owed.is_some(), untold.map(is_pressing).max())
        });
        let has_mail = self.mail.unread > 0 && (converses || self.mail.end > self.announced);
        if !(is_owed || has_mail || bus.is_some()) {
            self.waiting_since = None;
            return None;
        }
        let since = *self.waiting_since.get_or_insert(now);
        let is_urgent = !converses || is_owed || self.mail.is_urgent || bus == Some(true);
        Some(if is_urgent { since } else { since + BATCH })
    }

    fn prompt(&self) -> Prompt {
        match self.outlook.as_ref().and_then(|outlook| outlook.reading.as_ref()) {
            Some(_) if self.commons.record.read(|record| record.paused) => Prompt::Closed,
            Some(Reading { activity: Activity::Running, .. }) if self.member.spec().notify => {
                Prompt::Line
            }
            Some(reading) => prompt_of(reading),
            None => Prompt::Closed,
        }
    }

    fn perform(&mut self, action: Action, ctx: &mut Context<Self>) {
        let Some(Outlook { backend, .. }) = &self.outlook else { return };
        let only_if = |expected: Prompt| {
            let backend = Arc::clone(backend);
            Some(Box::new(move |screen: &Screen| prompt_of(&backend.read(screen)) == expected)
                as Box<_>)
        };
        let typing = match action {
            Action::Ring => {
                self.bells.pop_front().map(|bell| bell.send(Some(NOTICE.into())));
                self.courier.handle(Cue::Typed, Instant::now());
                return self
                    .commons
                    .journal
                    .record(Event::Notified { agent: self.member.name.clone() });
            }
            // The last space keeps Enter from completing a word.
            Action::Paste => Type {
                bytes: format!("\x1b[200~{NOTICE} \x1b[201~").into(),
                check: only_if(Prompt::Empty),
            },
            Action::Enter => Type { bytes: b"\r".into(), check: only_if(Prompt::Notice) },
            Action::TypeLine => Type { bytes: format!("{NOTICE}\r").into(), check: None },
        };
        let (session, mail, news) = (self.member.session.clone(), self.mail, self.news.clone());
        let typed = async move { session.ask(typing).await.unwrap_or(Err(Refused::NotRunning)) };
        ctx.spawn(typed.into_actor(self).map(move |typed, this, ctx| {
            let cue = match typed {
                Ok(()) => Cue::Typed,
                Err(Refused::ScreenChanged) => Cue::Refused(Duration::from_millis(50)),
                Err(_) => Cue::Refused(Duration::from_secs(1)),
            };
            if typed.is_ok() && action != Action::Paste {
                this.commons.journal.record(Event::Notified { agent: this.member.name.clone() });
            }
            if typed.is_ok() && action == Action::TypeLine {
                this.announced = mail.end;
                pass_bus_events(&this.commons, &this.member, &news.0);
            }
            this.step(Some(cue), ctx);
        }));
    }
}

fn prompt_of(reading: &Reading) -> Prompt {
    // A narrow window wraps it.
    let is_notice = |text: &str| text.split_whitespace().eq(NOTICE.split_whitespace());
    match (&reading.activity, &reading.input) {
        (Activity::Idle | Activity::Failed(_), Input::Empty) => Prompt::Empty,
        (Activity::Idle | Activity::Failed(_), Input::Draft(text)) if is_notice(text) => {
            Prompt::Notice
        }
        (Activity::Idle | Activity::Failed(_), Input::Draft(_)) => Prompt::Draft,
        _ => Prompt::Closed,
    }
}

fn untold<'a>(
    news: &'a News,
    member: &'a Member,
    position: &'a crate::team::record::BusPosition,
) -> impl Iterator<Item = &'a BusEvent> {
    news.0.iter().filter(move |event| event.source != member.name && position.is_new(event))
}

fn pass_bus_events(commons: &Commons, member: &Member, events: &[BusEvent]) {
    if !events.is_empty() {
        commons.record.edit_agent(&member.name, |record| {
            events.iter().for_each(|event| record.bus.pass(event))
        });
        commons.record.save_soon();
    }
}

impl Actor for Sidecar {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.member.agent.tell(agent::Reconsider);
        self.commons.chat.tell(Resend(self.member.name.clone()));
        self.commons.bus.tell(Resend(self.member.name.clone()));
    }
}

impl Handler<Outlook> for Sidecar {
    type Result = ();

    fn handle(&mut self, outlook: Outlook, ctx: &mut Context<Self>) {
        if self.outlook.as_ref().is_some_and(|last| last.incarnation != outlook.incarnation) {
            (self.courier, self.announced) = (Courier::default(), 0);
        }
        self.outlook = Some(outlook);
        self.step(None, ctx);
    }
}

impl Handler<Mail> for Sidecar {
    type Result = ();

    fn handle(&mut self, mail: Mail, ctx: &mut Context<Self>) {
        // A chat that was replaced counts from the start again.
        if mail.end < self.announced {
            self.announced = 0;
        }
        self.mail = mail;
        self.step(None, ctx);
    }
}

impl Handler<News> for Sidecar {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        self.news = news;
        self.step(None, ctx);
    }
}

impl Handler<Reconsider> for Sidecar {
    type Result = ();

    fn handle(&mut self, _: Reconsider, ctx: &mut Context<Self>) {
        self.step(None, ctx);
    }
}

impl Handler<Heard> for Sidecar {
    type Result = ();

    fn handle(&mut self, _: Heard, ctx: &mut Context<Self>) {
        self.step(Some(Cue::Heard), ctx);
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
