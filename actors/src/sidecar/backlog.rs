//! What an agent has not been told, when it should be, and why it has not been.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_store::bus::{Event as BusEvent, Priority};

use nbs_store::workers::is_worker_name;

use super::Sidecar;
use super::courier::Prompt;
use crate::backend::{self, Activity, Input};
use crate::clock;
use crate::mail::{Inbox, Look, Mail, Urgency};
use crate::spec::Wake;
use crate::team::Hold;
use crate::team::record::{AgentRecord, BusPosition, Standing};

/// Mail that has been due for this long is reported.
const PATIENCE: Duration = Duration::from_mins(10);

impl Sidecar {
    /// When the agent should be woken, if there is anything to wake it for.
    pub(super) fn due(&mut self, inbox: &Inbox, now: Instant) -> Option<Instant> {
        if self.delay(inbox, inbox.all()).is_none() {
            (self.waiting_since, self.has_reported) = (None, false);
            return None;
        }
        let since = *self.waiting_since.get_or_insert(now);
        let letters = self.member.takes_letters(inbox).then_some(&inbox.letters);
        let due =
            since + self.delay(inbox, inbox.open_chats().map(|(_, mail)| mail).chain(letters))?;
        let outage = self.commons.record.agent(&self.member.name, |agent| agent.outage);
        let retry_at = outage.map(|outage| outage.retry_at).filter(|at| *at > clock::wall());
        Some(retry_at.map_or(due, |at| due.max(clock::instant_of(at))))
    }

    /// How long its mail is meant to wait, if there is any to wake it for.
    fn delay<'a>(&self, inbox: &Inbox, chats: impl Iterator<Item = &'a Mail>) -> Option<Duration> {
        let (spec, name) = (self.member.spec(), &self.member.name);
        let (is_owed, bus, brake) = self.commons.record.agent(name, |agent| {
            (
                agent.owed.is_some(),
                untold(inbox, name, &agent.bus).map(urgency_of).max(),
                agent.brake,
            )
        });
        if spec.process.program.assistant().is_some() {
            let mail = chats.map(|mail| mail.urgency);
            match (mail.chain(bus).chain(is_owed.then_some(Urgency::Now)).max(), spec.care.wake) {
                (Some(Urgency::Now), Wake::All | Wake::Mentions) => Some(brake.delay()),
                (Some(Urgency::Batched), Wake::All) => Some(brake.delay().max(spec.care.batch)),
                _ => None,
            }
        } else {
            // A line costs a plain command nothing, so it gets one for every message.
            let has_mail = inbox.unread() > 0 && self.announced != Some(inbox.arrivals);
            (spec.notify && (has_mail || bus.is_some())).then_some(Duration::ZERO)
        }
    }

    /// Nothing but the operator may leave an agent silently deaf. Says when to look again.
    pub(super) fn report_if_deaf(&mut self, inbox: &Inbox, now: Instant) -> Option<Instant> {
        let name = &self.member.name;
        // The operator did these, or has been told of them, so their time does not count.
        let is_known = |agent: &AgentRecord| {
            agent.announced_blockage.is_some()
                || matches!(agent.standing, Standing::Stopped | Standing::Failed { .. })
        };
        let is_excused =
            self.commons.hold(&self.member).is_some() || self.commons.record.agent(name, is_known);
        if std::mem::replace(&mut self.is_excused, is_excused) || is_excused {
            self.excused_until = now;
        }
        let due = self.waiting_since.filter(|_| !self.has_reported && !is_excused)?
            + self.delay(inbox, inbox.all())?;
        let at = due.max(self.excused_until) + PATIENCE;
        if at > now {
            return Some(at);
        }
        self.has_reported = true;
        let cause = self.obstacle().unwrap_or("it does not take it".into());
        self.commons.alert(
            Some(name),
            format!(
                "{name} has had mail waiting for 10 minutes: {cause}; see `nbs-team explain {name}`"
            ),
        );
        None
    }

    /// Why mail would not reach the agent now.
    pub(super) fn obstacle(&self) -> Option<String> {
        let spec = self.member.spec();
        let (outage, brake) =
            self.commons.record.agent(&self.member.name, |agent| (agent.outage, agent.brake));
        if let Some(hold) = self.commons.hold(&self.member) {
            return Some(hold.to_string());
        }
        let Some(reading) = self.outlook.as_ref().and_then(|outlook| outlook.reading.as_ref())
        else {
            return Some("it is not running".into());
        };
        if let Some(outage) = outage.filter(|outage| outage.retry_at > clock::wall()) {
            return Some(format!(
                "it waits out an API error or limit until {:.0}",
                outage.retry_at
            ));
        }
        Some(match (&reading.activity, &reading.input) {
            (Activity::Running, _) if !spec.notify => {
                "it is a plain command without `notify`".into()
            }
            (Activity::Running, _) if self.was_refused => {
                "a person has left a line unfinished there, or it reads no input".into()
            }
            (Activity::Running, _) => return None,
            _ if spec.care.wake == Wake::Never => "it is set never to be woken".into(),
            (Activity::Working, _) if !backend::of(&spec.process.program).has_hooks() => {
                "it is in a turn, and is told of mail when that ends".into()
            }
            (Activity::Working | Activity::Retrying(_), _) => {
                "it is in a turn, and gets mail between tool calls".into()
            }
            (Activity::Asking(_) | Activity::Blocked(_), _) => {
                "it is blocked, and a key could answer its dialog".into()
            }
            (Activity::LoggedOut(_), _) => "it needs a login".into(),
            (Activity::Silent, _) | (_, Input::Absent) => {
                "its screen is not one that we know".into()
            }
            _ if !self.member.inbox.lock().unsaved.is_empty() => {
                "its place in the chat cannot be saved; is the disk full?".into()
            }
            _ if self.prompt() == Prompt::Draft && self.bells.is_empty() => {
                "its input box holds a person's draft".into()
            }
            _ if self.courier.failures() > 0 => {
                format!("{} wakes in a row did not make it take its mail", self.courier.failures())
            }
            _ if !brake.delay().is_zero() => {
                format!("it has only been replying, so it is slowed by {:?}", brake.delay())
            }
            _ if self
                .member
                .inbox
                .lock()
                .chats
                .values()
                .any(|mail| mail.unread > 0 && mail.urgency < Urgency::Now) =>
            {
                "what is unread does not mention it, and comes with its next wake".into()
            }
            _ => return None,
        })
    }

    pub(super) fn retry_unsaved_moves(&mut self, inbox: &Inbox, ctx: &mut Context<Self>) {
        if inbox.unsaved.is_empty() || std::mem::replace(&mut self.is_retrying, true) {
            return;
        }
        let (lane, member) = (self.commons.mail_lane.clone(), Arc::clone(&self.member));
        let retry = async move {
            tokio::time::sleep(Look::RETRY).await;
            lane.run(move || member.retry_moves()).await
        };
        ctx.spawn(retry.into_actor(self).map(|(), this, ctx| {
            this.is_retrying = false;
            this.step(None, ctx);
        }));
    }

    /// A person's post releases the brake.
    pub(super) fn heed_people(&self, inbox: &Inbox) {
        if inbox.all().any(|mail| mail.has_person) {
            self.release_brake();
        }
    }

    pub(super) fn release_brake(&self) {
        let (record, name) = (&self.commons.record, &self.member.name);
        if record.agent(name, |agent| agent.brake != Default::default()) {
            let was_held = self.commons.hold(&self.member) == Some(Hold::Brake);
            record.change_agent(name, |agent| agent.brake.release());
            if was_held {
                self.member.reconsider();
            }
        }
    }
}

/// Oldest first within each bus.
pub(super) fn untold<'a>(
    inbox: &'a Inbox,
    reader: &'a str,
    position: &'a BusPosition,
) -> impl Iterator<Item = &'a BusEvent> {
    let pending = inbox.buses.values().flat_map(|events| events.iter());
    // A worker's comings and goings are told in the chat, and only to whom they concern.
    let is_news =
        |event: &BusEvent| !(event.kind.starts_with("worker-") && is_worker_name(&event.source));
    pending.filter(move |event| event.source != reader && position.is_new(event) && is_news(event))
}

fn urgency_of(event: &BusEvent) -> Urgency {
    match event.priority {
        Priority::Critical | Priority::High => Urgency::Now,
        Priority::Normal | Priority::Low => Urgency::Batched,
    }
}
