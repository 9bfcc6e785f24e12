//! Noticing when a team needs its operator: an agent that stays blocked, or a team gone quiet.

use std::time::{Duration, Instant};

use super::Team;
use super::record::{Lull, Note};
use crate::events::Event;
use crate::mail::{SIDECAR_HANDLE, Urgency};
use crate::sidecar::envelope::IDLE_NUDGE;
use crate::spec::{Duty, LEADER};
use crate::status::State;

/// A dialog takes a moment to draw, and one that a person answers at once needs no post.
const BLOCKED_PATIENCE: Duration = Duration::from_secs(1);

impl Team {
    /// Does what is due, and says when to look again.
    pub(super) fn keep_vigil(&mut self, now: Instant) -> Option<Instant> {
        // An outpost announces its own.
        let blocked =
            self.rows.values().filter(|row| row.member.place.is_none()).filter_map(|row| {
                let (Some((State::Blocked, reason)), name) = (&row.announced, &row.member.name)
                else {
                    return None;
                };
                if self.commons.record.agent(name, |agent| agent.announced_blockage == *reason) {
                    return None;
                }
                let at = row.since + BLOCKED_PATIENCE;
                if at <= now {
                    self.commons
                        .record
                        .change_agent(name, |agent| agent.announced_blockage = reason.clone());
                    self.commons.alert(
                        Some(name),
                        format!("{name} is blocked: {}", reason.as_deref().unwrap_or_default()),
                    );
                }
                Some(at).filter(|at| *at > now)
            });
        blocked.min().into_iter().chain(self.watch_for_lull(now)).min()
    }

    /// A team with a goal that falls idle is nudged once. If it does so again, its operator is told.
    fn watch_for_lull(&mut self, now: Instant) -> Option<Instant> {
        let (is_paused, lull) = self.commons.record.read(|record| (record.paused, record.lull));
        if self.spec.goal.is_none()
            || self.spec.outpost.is_some()
            || is_paused
            || lull == Lull::Reported
            || self.commons.is_over_budget()
        {
            return None;
        }
        let assistants = self.spec.agents.iter().filter(|agent| {
            agent.process.program.assistant().is_some() && agent.duty() != Some(&Duty::Oracle)
        });
        let (mut first, mut quiet_since) = (None, self.quiet_since);
        for row in assistants.filter_map(|agent| self.rows.get(&agent.name)) {
            let has_mail =
                || row.member.inbox.lock().chats.values().any(|mail| mail.urgency == Urgency::Now);
            match row.announced.as_ref()?.0 {
                State::Idle if !has_mail() && row.member.name == LEADER => {
                    first = Some(&row.member)
                }
                State::Idle if !has_mail() => _ = first.get_or_insert(&row.member),
                State::Stopped | State::Failed => {}
                _ => return None,
            }
            quiet_since = quiet_since.max(row.since);
        }
        let (first, at) = (first?, quiet_since + self.spec.nudge_after);
        if at > now {
            return Some(at);
        }
        if self.commons.id.session_end_file().exists() {
            return None;
        }
        if lull == Lull::None {
            self.commons.record.change(|record| record.lull = Lull::Nudged);
            match first.place {
                None => self
                    .commons
                    .record
                    .change_agent(&first.name, |agent| agent.owed = Some(Note::Idle)),
                Some(_) => self.commons.post(
                    self.commons.id.chat(),
                    SIDECAR_HANDLE.parse().ok()?,
                    format!("@{} {}", first.name, IDLE_NUDGE.trim_end()),
                ),
            }
            self.commons.journal.record(Event::Nudged { agent: first.name.clone() });
            first.reconsider();
            self.quiet_since = now;
            return Some(now + self.spec.nudge_after);
        }
        self.commons.record.change(|record| record.lull = Lull::Reported);
        self.commons.alert(
            None,
            "the whole team is idle, even after a nudge, and its goal has not been ended".into(),
        );
        None
    }
}
