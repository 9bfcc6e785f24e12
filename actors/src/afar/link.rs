//! The link actor: it makes an outpost what the team wishes, and says how its agent is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use tokio::sync::{mpsc, oneshot};

use super::contact::{Contact, Facts};
use super::dial::{News, dial, no_answer};
use super::post::Outgoing;
use super::{Aim, Inbound, Opening, Orders, Outbound, Place, Purpose, Report};
use crate::agent::{Reconsider, Stage, View, Wish};
use crate::clock;
use crate::events::{Entry, Event};
use crate::protocol::Memory;
use crate::session::{Process, Shelter, Subscribe};
use crate::sidecar::{self, Encourage};
use crate::team::record::Note;
use crate::team::{self, Commons, Member};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// Over the user's shared connection, `ssh` may never notice silence by itself.
const ANSWER_PATIENCE: Duration = Duration::from_secs(20);
/// A link that is down for this long is worth telling the operator of.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(2);

pub struct Link {
    pub(super) commons: Arc<Commons>,
    pub(super) member: Arc<Member>,
    place: Place,
    pub(super) contact: Contact,
    pub(super) line: Option<Line>,
    outage: Option<Outage>,
    /// That of the last step.
    wish: Wish,
    /// Ours runs nothing, and only keeps the environment for the next runtime's `ssh`.
    session: Option<Process>,
    reported: Option<View>,
    refreshers: Vec<oneshot::Sender<()>>,
    alarm: Alarm,
}

/// One connection.
pub(super) struct Line {
    outbox: mpsc::UnboundedSender<Outbound>,
    pub news: SpawnHandle,
    is_open: bool,
    ordered: Option<Orders>,
    /// When each `Received` that is still to come is due.
    answers_due: VecDeque<Instant>,
    pub outgoing: Outgoing,
}

#[derive(Clone, Copy)]
struct Outage {
    since: Instant,
    retry_at: Instant,
    is_announced: bool,
}

/// Answered once the outpost has reported anew, or at once if it is out of reach.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Refresh;

impl Link {
    pub fn new(commons: Arc<Commons>, member: Arc<Member>) -> Self {
        Self {
            place: member.place.clone().expect("only a member on another machine has a link"),
            commons,
            member,
            contact: Contact::default(),
            line: None,
            outage: None,
            wish: Wish::Unknown,
            session: None,
            reported: None,
            refreshers: Vec::new(),
            alarm: Alarm::default(),
        }
    }

    fn facts(&self) -> Facts {
        let (ordered, may_run) = self.commons.record.agent(&self.member.name, |agent| {
            (agent.started, agent.afar.may_run_at.as_ref() == Some(&self.place))
        });
        Facts {
            wish: self.wish,
            ordered,
            may_run,
            has_environment: self.commons.environment_of(&self.member).is_some(),
            is_restarted_here: self.commons.spec().ending_concerns_others(&self.member.name),
        }
    }

    fn step(&mut self, ctx: &mut Context<Self>) {
        let Some(holder_pid) = self.session.as_ref().map(|session| session.holder_pid) else {
            return;
        };
        let now = clock::now();
        if self.answer_due().is_some_and(|due| due <= now) {
            return self.lose(no_answer(&self.place.host), ctx);
        }
        if std::mem::replace(&mut self.wish, self.member.wish()) != self.wish {
            self.contact.reconsider();
            self.outage = None;
        }
        match &self.line {
            _ if !self.contact.wants_line(self.facts()) => self.hang_up(ctx),
            None if self.outage.is_none_or(|outage| outage.retry_at <= now) => self.dial(ctx),
            Some(Line { is_open: true, .. }) => self.give_orders(ctx),
            None | Some(_) => {}
        }
        if holder_pid.is_none()
            && matches!(self.wish, Wish::Run { .. })
            && let Some(environment) = self.commons.environment_of(&self.member)
        {
            self.member.session.tell(Shelter(environment));
        }
        let retry_at = self.outage.filter(|_| self.line.is_none()).map(|outage| outage.retry_at);
        self.alarm.set(retry_at.or(self.answer_due()).map(clock::for_timer), ctx, Self::step);

        let facts = self.facts();
        let (incarnation, stage) = self.contact.stage(facts);
        // What an earlier runtime started is not being launched: we have yet to hear of it.
        let is_unheard = stage == Stage::Launching && facts.may_run && self.reported.is_none();
        let view = View { wish: self.wish, incarnation, holder_pid, stage };
        if !is_unheard && self.reported.as_ref() != Some(&view) {
            self.reported = Some(view.clone());
            self.commons.team.tell(team::Report { agent: self.member.name.clone(), view });
        }
    }

    fn answer_due(&self) -> Option<Instant> {
        self.line.as_ref()?.answers_due.front().copied()
    }

    fn dial(&mut self, ctx: &mut Context<Self>) {
        let Some(environment) = self.commons.environment_of(&self.member) else { return };

        let agent = self.member.name.clone();
        let (commons, member) = (Arc::clone(&self.commons), Arc::clone(&self.member));
        self.commons.mail_lane.detach(move || commons.seat_newcomer(&member));
        let heard_until = self.commons.record.agent(&agent, |agent| agent.afar.heard_until);
        let opening =
            Opening { place: self.place.clone(), agent, purpose: Purpose::Govern { heard_until } };
        let (outbox, news) = dial(opening, environment);
        self.line = Some(Line {
            outbox,
            news: ctx.add_stream(news),
            is_open: false,
            ordered: None,
            answers_due: VecDeque::new(),
            outgoing: Outgoing::Idle,
        });
    }

    fn drop_line(&mut self, ctx: &mut Context<Self>) {
        if let Some(line) = self.line.take() {
            ctx.cancel_future(line.news);
        }
        self.refreshers.clear();
    }

    fn hang_up(&mut self, ctx: &mut Context<Self>) {
        self.drop_line(ctx);
        self.contact.hang_up();
        self.outage = None;
    }

    pub(super) fn lose(&mut self, cause: String, ctx: &mut Context<Self>) {
        self.drop_line(ctx);
        let now = clock::now();
        let outage =
            self.outage.get_or_insert(Outage { since: now, retry_at: now, is_announced: false });
        let length = now - outage.since;
        outage.retry_at = now + (length / 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
        if length >= OUTAGE_PATIENCE && !std::mem::replace(&mut outage.is_announced, true) {
            let name = &self.member.name;
            self.commons.alert(Some(name), format!("{name} is out of reach: {cause}"));
        }
        self.contact.lose(cause, self.facts());
        self.step(ctx);
    }

    fn give_orders(&mut self, ctx: &mut Context<Self>) {
        let (Facts { ordered, may_run, .. }, name) = (self.facts(), &self.member.name);
        if let Wish::Run { incarnation } = self.wish
            && (incarnation > ordered || !may_run)
        {
            self.commons.record.edit_agent(name, |agent| {
                (agent.started, agent.afar.may_run_at) = (incarnation, Some(self.place.clone()));
                agent.afar.token.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
            });
            // No later runtime may think that nothing runs there.
            let record = self.commons.record.clone();
            let saved = async move { record.save().await }.into_actor(self);
            return ctx.wait(saved.map(|saved, this, ctx| match saved {
                Ok(()) => this.step(ctx),
                Err(error) => this.lose(format!("{error:#}"), ctx),
            }));
        }
        let orders = self.orders();
        if let Some(line) = self.line.as_mut().filter(|line| line.ordered.as_ref() != Some(&orders))
        {
            self.contact.orders += 1;
            line.ask(Outbound::Orders(self.contact.orders, Box::new(orders.clone())));
            line.ordered = Some(orders);
        }
    }

    fn orders(&self) -> Orders {
        let agent = self.commons.record.agent(&self.member.name, Clone::clone);
        let aim = match self.wish {
            Wish::Halt { grace } => Aim::Halt { grace },
            Wish::Run { .. } | Wish::Unknown => Aim::Run {
                memory: if agent.afar.fresh_from.is_some_and(|first| first <= agent.started) {
                    Memory::Fresh
                } else {
                    Memory::Keep
                },
                was_interrupted: agent.owed == Some(Note::Restarted),
            },
        };
        let token = agent.afar.token.unwrap_or_default();
        Orders {
            spec: self.commons.spec().outpost_of(
                &self.member.spec(),
                token,
                agent.started,
                agent.afar.lifts,
            ),
            aim,
            manual_restarts: self.commons.record.read(|record| record.manual_restarts),
            paused: self.commons.record.read(|record| record.paused)
                || self.commons.is_over_budget(),
        }
    }

    fn take_report(&mut self, report: Report, ctx: &mut Context<Self>) {
        let (name, facts) = (&self.member.name, self.facts());
        if let Some(sighting) = &report.sighting {
            let known = self.commons.record.agent(name, Clone::clone);
            if sighting.agent.tokens != known.tokens {
                self.commons.charge(name, sighting.agent.tokens.beyond(known.tokens));
                if sighting.agent.state != crate::status::State::Working {
                    self.commons.tell_of_tokens(name);
                }
                self.commons
                    .record
                    .change_agent(name, |agent| agent.tokens = sighting.agent.tokens);
            }
            let has_begun = self.wish == Wish::Run { incarnation: sighting.generation };
            let fresh_from = known.afar.fresh_from.filter(|first| *first > sighting.generation);
            if has_begun && (known.owed, known.afar.fresh_from) != (None, fresh_from) {
                self.commons.record.change_agent(name, |agent| {
                    (agent.owed, agent.afar.fresh_from) = (None, fresh_from)
                });
            }
            *self.member.sighting.lock() = Some(sighting.clone());
        }
        if self.contact.hear(report, facts) {
            self.commons.record.change_agent(name, |agent| agent.afar.may_run_at = None);
        }
        self.outage = None;
        self.step(ctx);
        self.send_mail(ctx);
        self.refreshers.clear();
    }

    /// The outpost's events about its agent are the team's too.
    fn take_event(&self, Entry { time, event, .. }: Entry) {
        let is_restart = matches!(event, Event::Restarting { .. });
        let restarts = self.commons.record.change_agent(&self.member.name, |agent| {
            agent.afar.heard_until = Some(time);
            agent.restarts += u32::from(is_restart);
            agent.restarts
        });
        match event {
            Event::Restarting { agent, .. } => {
                self.commons.journal.record(Event::Restarting { agent, restarts })
            }
            Event::Attention { agent, text } => self.commons.summon(agent.as_deref(), text),
            Event::Worked { agent } => {
                let others = self.commons.members().into_iter().filter(|mate| mate.name != agent);
                self.commons.encourage(&agent, others);
            }
            Event::Started { .. }
            | Event::Adopted { .. }
            | Event::Exited { .. }
            | Event::Conversation { .. }
            | Event::Notified { .. }
            | Event::Interrupted { .. }
            | Event::Stalled { .. } => self.commons.journal.record(event),
            _ => {}
        }
    }
}

impl Line {
    /// That the line is lost shows in its news.
    pub fn send(&self, message: Outbound) {
        let _ = self.outbox.send(message);
    }

    fn ask(&mut self, message: Outbound) {
        self.answers_due.push_back(clock::now() + ANSWER_PATIENCE);
        self.send(message);
    }
}

impl Actor for Link {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.member.session.tell(Subscribe { changes: ctx.address().recipient(), observer: None });
    }
}

impl StreamHandler<News> for Link {
    fn handle(&mut self, news: News, ctx: &mut Context<Self>) {
        match news {
            News::Open => {
                self.line.iter_mut().for_each(|line| line.is_open = true);
                self.step(ctx);
            }
            News::Heard(Inbound::Report(report)) => self.take_report(*report, ctx),
            News::Heard(Inbound::Event(entry)) => self.take_event(entry),
            News::Heard(Inbound::Mail(letters)) => self.store_mail(letters, ctx),
            News::Heard(Inbound::Stored) => self.mail_was_stored(ctx),
            News::Heard(Inbound::Received) => {
                if let Some(line) = &mut self.line {
                    line.answers_due.pop_front();
                }
                self.step(ctx);
            }
            News::Lost(cause) => self.lose(cause, ctx),
        }
    }

    fn finished(&mut self, _: &mut Context<Self>) {}
}

impl Handler<Process> for Link {
    type Result = ();

    fn handle(&mut self, process: Process, ctx: &mut Context<Self>) {
        self.commons.inherit_environment(&self.member, &process);
        self.session = Some(process);
        self.step(ctx);
    }
}

impl Handler<Reconsider> for Link {
    type Result = ();

    fn handle(&mut self, _: Reconsider, ctx: &mut Context<Self>) {
        // A team actor that is new needs to hear it again.
        if let Some(view) = self.reported.clone().filter(|view| view.wish == self.member.wish()) {
            self.commons.team.tell(team::Report { agent: self.member.name.clone(), view });
        }
        self.step(ctx);
    }
}

impl Handler<sidecar::Reconsider> for Link {
    type Result = ();

    fn handle(&mut self, _: sidecar::Reconsider, ctx: &mut Context<Self>) {
        self.send_mail(ctx);
    }
}

impl Handler<Encourage> for Link {
    type Result = ();

    fn handle(&mut self, _: Encourage, _: &mut Context<Self>) {
        self.line.iter().for_each(|line| line.send(Outbound::Encourage));
    }
}

impl Handler<Refresh> for Link {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: Refresh, ctx: &mut Context<Self>) -> Self::Result {
        let (refresher, refreshed) = oneshot::channel();
        if self.contact.is_worth_asking(self.facts())
            && let Some(line) = &mut self.line
        {
            line.ask(Outbound::Refresh);
            self.refreshers.push(refresher);
            self.step(ctx);
        }
        Box::pin(async { drop(refreshed.await) })
    }
}
