//! Keeping an assistant's conversation through restarts. A fresh start is the last resort.

use nbs_runtime::holder::{Ending, Life};

use super::Agent;
use crate::backend::{Conversation, Past};
use crate::team::record::{self, Note};
use crate::team::{Commons, Member, Receipt};

const MAX_FAILED_RESUMES: u32 = 3;

/// What the record says before a launch.
pub struct Memory {
    conversation: Option<record::Conversation>,
    is_given_up: bool,
}

pub enum Attempt {
    Resume,
    /// The old conversation is dropped only once the new one works, since the trouble may lie
    /// elsewhere.
    LastResort {
        old: String,
        new: Option<String>,
    },
}

impl Memory {
    pub fn of(commons: &Commons, member: &Member) -> Self {
        commons.record.agent(&member.name, |agent| Self {
            conversation: agent.conversation.clone(),
            is_given_up: agent.failed_resumes >= MAX_FAILED_RESUMES,
        })
    }

    pub fn past(&self) -> Option<Past<'_>> {
        let conversation = self.conversation.as_ref().filter(|_| !self.is_given_up)?;
        Some(Past { id: &conversation.id, is_established: conversation.is_established })
    }

    /// Blocks. Records the plan, and makes unread the mail that the last incarnation did not finish.
    pub fn take_up(
        self,
        planned: Conversation,
        commons: &Commons,
        member: &Member,
    ) -> Option<Attempt> {
        let attempt = match (planned, self.conversation) {
            (Conversation::Resumed, _) => Some(Attempt::Resume),
            (Conversation::New(new), Some(old)) if self.is_given_up => {
                Some(Attempt::LastResort { old: old.id, new })
            }
            (Conversation::New(new), _) => {
                commons.set_conversation(&member.name, new);
                None
            }
        };
        let is_resuming = matches!(attempt, Some(Attempt::Resume));
        let has_work_to_hear_of = !is_resuming && commons.holdings_of(&member.name).is_some();
        commons.record.change_agent(&member.name, |agent| {
            let was_cut_short = std::mem::take(&mut agent.is_mid_turn).then_some(Note::Restarted);
            agent.owed = was_cut_short.or(agent.owed).filter(|_| attempt.is_some());
            // A new conversation has no other way to know what it holds.
            if has_work_to_hear_of {
                agent.owed = Some(Note::Restarted);
            }
            agent.delegations = 0;
        });
        commons.seat_newcomer(member);
        commons.settle_mail(member, Receipt::Lost);
        attempt
    }
}

impl Agent {
    /// Acts once the last launch is ready, or has refused to start.
    pub(super) fn judge_attempt(&mut self) {
        let (Some(status), is_ready) = (self.life.status(), self.life.was_ready()) else { return };
        // One that was killed says nothing about its conversation.
        let is_decided = is_ready || matches!(status.life, Life::Ended(Ending::Code(1..)));
        let Some((_, attempt)) =
            self.attempt.take_if(|(launched, _)| *launched == status.incarnation && is_decided)
        else {
            return;
        };
        let (commons, name) = (&self.commons, &self.member.name);
        let has_failed = matches!(attempt, Attempt::Resume) && !is_ready;
        commons.record.change_agent(name, |agent| {
            agent.failed_resumes = if has_failed { agent.failed_resumes + 1 } else { 0 }
        });
        if let (Attempt::LastResort { old, new }, true) = (attempt, is_ready) {
            if commons
                .record
                .agent(name, |agent| agent.conversation.as_ref().is_some_and(|it| it.id == old))
            {
                commons.set_conversation(name, new);
            }
            commons.alert(
                Some(name),
                format!("{name} could not resume conversation {old}, and has begun a new one"),
            );
        }
    }
}
