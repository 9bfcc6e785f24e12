//! What follows from an assistant's turns: mail confirmed or given again, outages, stalls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_store::identity::SessionState;

use super::minder::{Change, Remedy};
use super::{Outlook, Sidecar, meter};
use crate::backend::{Activity, Input, Reading};
use crate::clock;
use crate::protocol::Memory;
use crate::team::Receipt;
use crate::team::record::{Note, Outage};

const FIRST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_mins(15);
const FAILURES_BEFORE_REPORT: u32 = 5;
/// A CLI writes its transcript a moment after it reports.
const TRANSCRIPT_LAG: Duration = Duration::from_millis(500);

impl Sidecar {
    pub(super) fn follow_turn(&mut self, activity: &Activity, ctx: &mut Context<Self>) {
        let Some(change) = self.minder.see(activity, clock::now()) else { return };
        let (record, name) = (&self.commons.record, &self.member.name);
        if change == Change::FoundFailed && record.agent(name, |agent| agent.outage.is_some()) {
            return;
        }
        record.change_agent(name, |agent| {
            agent.is_mid_turn = change == Change::Began;
            if change == Change::Began {
                agent.limited_until = None;
            } else {
                agent.delegations = 0;
            }
            if change == Change::Ended {
                agent.outage = None;
                agent
                    .conversation
                    .iter_mut()
                    .for_each(|conversation| conversation.is_established = true);
            }
        });
        let state =
            if change == Change::Began { SessionState::Running } else { SessionState::Idle };
        self.commons.mark_session(&self.member, state);
        match change {
            Change::Began => return,
            // Mail that was offered to a turn counts as received only once that turn has ended.
            Change::Ended => self.settle_mail(Receipt::Taken),
            Change::Abandoned => self.settle_mail(Receipt::Lost),
            Change::Failed | Change::FoundFailed => self.begin_outage(activity),
        }
        ctx.run_later(TRANSCRIPT_LAG, |this, _| drop(meter::settle(&this.commons, &this.member)));
    }

    /// Applies any remedy that is due, and says when to look again.
    pub(super) fn mind(&mut self, now: Instant, ctx: &mut Context<Self>) -> Option<Instant> {
        let Outlook { reading, backend, .. } = self.outlook.as_ref()?;
        let Reading { activity, input } = reading.clone()?;
        let (outage, transcript) = self.commons.record.agent(&self.member.name, |agent| {
            (agent.outage, agent.conversation.as_ref().and_then(|it| it.transcript.clone()))
        });
        match (activity, input) {
            // Without a transcript there is no telling progress from a spinner.
            (Activity::Working, _) => {
                let (transcript, timeout) = (transcript?, self.member.spec().care.stall_timeout);
                if self.minder.stalls_at(timeout)? <= now {
                    if backend.is_in_tool(&transcript) {
                        self.minder.used_a_tool(now);
                    }
                    let age = transcript
                        .metadata()
                        .and_then(|file| file.modified())
                        .ok()
                        .and_then(|at| at.elapsed().ok());
                    age.and_then(|age| Instant::now().checked_sub(age))
                        .into_iter()
                        .for_each(|at| self.minder.progressed(at));
                }
                if self.minder.stalls_at(timeout)? <= now {
                    self.treat_stall(timeout, now, ctx);
                }
                self.minder.stalls_at(timeout)
            }
            // The error left a dialog up. We answer none, so it is started again instead.
            (_, Input::BehindLimit) if self.commons.hold(&self.member).is_none() => {
                let retry_at = outage?.retry_at;
                if retry_at <= clock::wall() {
                    self.kick();
                }
                self.outlook.is_some().then(|| clock::instant_of(retry_at))
            }
            _ => None,
        }
    }

    fn treat_stall(&mut self, timeout: Duration, now: Instant, ctx: &mut Context<Self>) {
        let name = self.member.name.clone();
        match self.minder.remedy(now) {
            Remedy::Interrupt => {
                self.commons.record.change_agent(&name, |agent| agent.owed = Some(Note::Stalled));
                self.commons.journal.record(crate::events::Event::Stalled { agent: name });
                self.courier.demand_interrupt();
                ctx.notify(super::Reconsider);
            }
            Remedy::Kick => {
                let timeout = jiff::SignedDuration::try_from(timeout).unwrap_or_default();
                self.commons.alert(Some(&name), format!("{name} made no progress for {timeout:#}, even after an interrupt, and is being kicked"));
                self.kick();
            }
        }
    }

    fn kick(&mut self) {
        let (commons, member) = (Arc::clone(&self.commons), Arc::clone(&self.member));
        // Nothing more is done for this incarnation.
        self.outlook = None;
        actix_rt::spawn(async move {
            commons
                .kick(&member, Memory::Keep)
                .await
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        });
    }

    /// The transcript may yet give a later time, at which a limit resets.
    fn begin_outage(&self, activity: &Activity) {
        let stated = match (activity, &self.outlook) {
            (Activity::Failed(failure), Some(outlook)) => {
                outlook.backend.stated_reset(failure, clock::wall())
            }
            _ => None,
        };
        let (name, stagger) = (&self.member.name, self.commons.stagger(&self.member));
        let failures = self.commons.record.change_agent(name, |agent| {
            let earlier = agent.outage.map_or(0, |outage| outage.failures);
            let wait = FIRST_RETRY.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_RETRY);
            let retry_at = (clock::wall() + wait).max(stated.unwrap_or_default()) + stagger;
            let retry_at = retry_at.max(agent.limited_until.unwrap_or_default());
            agent.outage = Some(Outage { failures: earlier + 1, retry_at });
            agent.owed = Some(Note::Recovered);
            earlier + 1
        });
        // Each retry would otherwise add another copy. It stays unconfirmed, in case of a crash.
        let is_kept =
            self.outlook.as_ref().is_some_and(|outlook| outlook.backend.keeps_failed_turns());
        if !(is_kept && matches!(activity, Activity::Failed(_))) {
            self.settle_mail(Receipt::Lost);
        }
        self.member.reconsider();
        if failures == FAILURES_BEFORE_REPORT {
            self.commons.alert(Some(name), format!("{name} has had {failures} API errors in a row, and keeps trying; `nbs-team status` shows the last"));
        }
    }

    fn settle_mail(&self, receipt: Receipt) {
        let (commons, member) = (Arc::clone(&self.commons), Arc::clone(&self.member));
        self.commons.mail_lane.detach(move || commons.settle_mail(&member, receipt));
    }
}
