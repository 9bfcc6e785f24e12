//! What holds a team's work, and how its operator is told of trouble.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nbs_store::bus::Event as BusEvent;
use nbs_store::chat::{Chat, Handle};

use super::record::Conversation;
use super::{Commons, Member};
use crate::events::Event;
use crate::mail::{Move, defused};
use crate::status::Tokens;

/// After an outage, assistants come back this far apart, so that they do not trip the limit anew.
const STAGGER: Duration = Duration::from_secs(15);
const STAGGERED_PLACES: usize = 20;
/// A newcomer to a long chat is given this much of it, and no model calls for the rest.
const NEWCOMER_BACKLOG: u64 = 20;
const ATTENTION_TIMEOUT: Duration = Duration::from_secs(60);

/// Why an agent is given no mail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Paused,
    TeamBudget,
    Budget,
    Brake,
}

/// What became of the mail that a turn was given.
#[derive(Clone, Copy, PartialEq)]
pub enum Receipt {
    Taken,
    /// It must be given again.
    Lost,
}

/// Within a turn, this many tokens earn an event.
const TOLD_EVERY: u64 = 50_000;

impl Commons {
    pub fn hold(&self, member: &Member) -> Option<Hold> {
        let (spec, is_paused) = (member.spec(), self.record.read(|record| record.paused));
        let (spent, brake) = self.record.agent(&member.name, |agent| (agent.spent, agent.brake));
        let holds = [
            (spec.care.token_budget.is_some_and(|budget| spent >= budget), Hold::Budget),
            (is_paused, Hold::Paused),
            (self.is_over_budget(), Hold::TeamBudget),
            (brake.is_holding(), Hold::Brake),
        ];
        let applies =
            |hold: Hold| hold == Hold::Paused || spec.process.program.assistant().is_some();
        holds.into_iter().find_map(|(is_on, hold)| (is_on && applies(hold)).then_some(hold))
    }

    pub fn is_over_budget(&self) -> bool {
        self.spec()
            .token_budget
            .is_some_and(|budget| self.record.read(|record| record.spent >= budget))
    }

    /// Counts against the team's budget.
    pub fn charge(&self, name: &str, used: Tokens) {
        let untold = self.record.change_agent(name, |agent| {
            agent.untold = agent.untold + used;
            agent.untold
        });
        if untold.charged() >= TOLD_EVERY {
            self.tell_of_tokens(name);
        }
        let was_over = self.is_over_budget();
        self.record.change(|record| record.spent += used.charged());
        if self.is_over_budget() && !was_over {
            self.alert(None, "the team has used its token budget, and is paused; `nbs-team resume` grants it as much again".into());
            self.members().iter().for_each(|member| member.reconsider());
        }
    }

    /// Puts the tokens that an agent has used in the event stream, unless they are there.
    pub fn tell_of_tokens(&self, name: &str) {
        if self.record.agent(name, |agent| agent.untold != Tokens::default()) {
            let tokens = self.record.change_agent(name, |agent| std::mem::take(&mut agent.untold));
            self.journal.record(Event::Used { agent: name.into(), tokens });
        }
    }

    /// `sender` has posted after real work, which releases its readers' brakes.
    pub fn encourage(&self, sender: &str, readers: impl IntoIterator<Item = Arc<Member>>) {
        readers.into_iter().for_each(|reader| reader.encourage());
        self.note_work_by(sender);
        if self.spec().outpost.is_some() {
            self.journal.record(Event::Worked { agent: sender.into() });
        }
    }

    /// The operator's `resume`: each budget that is used up is granted again, and every brake and
    /// wait for the API ends.
    pub fn lift_holds(&self) {
        let is_over_budget = self.is_over_budget();
        let members: Vec<_> =
            self.members().into_iter().map(|member| (self.hold(&member), member)).collect();
        self.record.change(|record| {
            if is_over_budget {
                record.spent = 0;
            }
            for (hold, member) in &members {
                let agent = record.agents.entry(member.name.clone()).or_default();
                agent.outage.iter_mut().for_each(|outage| outage.retry_at = crate::clock::wall());
                agent.brake.release();
                agent.afar.lifts += u64::from(member.place.is_some());
                if *hold == Some(Hold::Budget) {
                    agent.spent = 0;
                }
            }
        });
    }

    pub fn stagger(&self, member: &Member) -> Duration {
        let spec = self.spec();
        let assistants =
            spec.agents.iter().filter(|agent| agent.process.program.assistant().is_some());
        STAGGER
            * (assistants.take_while(|agent| agent.name != member.name).count() % STAGGERED_PLACES)
                as u32
    }

    /// Tells the operator, in the chat and through `on_attention`.
    pub fn alert(&self, agent: Option<&str>, text: String) {
        let spec = self.spec();
        self.post(
            self.id.chat(),
            Handle::sidecar_error(),
            format!("@{} {}", spec.operator, defused(&text)),
        );
        self.summon(agent, text);
    }

    /// For what the chat has been told already.
    pub fn summon(&self, agent: Option<&str>, text: String) {
        let spec = self.spec();
        self.journal
            .record(Event::Attention { agent: agent.map(String::from), text: text.clone() });

        let environment = self.environment.lock().clone();
        let (Some([program, args @ ..]), Some(environment)) =
            (spec.on_attention.as_deref(), environment)
        else {
            return;
        };
        let mut command = std::process::Command::new(program);
        command
            .args(args)
            .current_dir(&self.id.root)
            .env_clear()
            .envs(environment.iter())
            .envs(self.variables());
        command.env("NBS_AGENT", agent.unwrap_or_default()).env("NBS_REASON", text);
        let lane =
            self.attention_lane.get_or_init(|| nbs_runtime::lane::Lane::new("attention").ok());
        let demand = self.daemon.demand();
        lane.as_ref().unwrap_or(&self.disk_lane).detach(move || {
            match nbs_runtime::errand::run(command, ATTENTION_TIMEOUT) {
                Ok(status) if status.success() => {}
                outcome => tracing::warn!("on_attention failed: {outcome:?}"),
            }
            drop(demand);
        });
    }

    pub fn post(&self, chat: Chat, sender: Handle, text: String) {
        self.mail_lane.detach(move || {
            if let Err(error) = chat.send(&sender, text.as_bytes()) {
                tracing::error!("cannot post `{text}`: {error}");
            }
        });
    }

    pub fn set_conversation(&self, agent: &str, id: Option<String>) {
        self.record
            .change_agent(agent, |agent| agent.conversation = id.clone().map(Conversation::new));
        id.into_iter()
            .for_each(|id| self.journal.record(Event::Conversation { agent: agent.into(), id }));
    }

    /// Blocks. One that has run before has no position only if the chat is new, and is owed all of it.
    pub fn seat_newcomer(&self, member: &Member) {
        if self.record.agent(&member.name, |agent| agent.started == 0) {
            member
                .join(&self.id.chat(), NEWCOMER_BACKLOG)
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    /// Blocks. Applies to every chat and bus that the member listens to.
    pub fn settle_mail(&self, member: &Member, receipt: Receipt) {
        self.record.change_agent(&member.name, |agent| {
            if let (Some(confirmed), Receipt::Lost) = (agent.bus_confirmed.take(), receipt) {
                agent.bus = confirmed;
            }
        });
        let chats: Vec<_> = member.inbox.lock().chats.keys().cloned().collect();
        let inbox = member.identity().map(|_| member.store_dir.clone());
        chats.iter().chain(&inbox).for_each(|place| member.move_in(place, Move::Settle(receipt)));
    }

    pub fn pass_bus_events<'a>(&self, agent: &str, events: impl IntoIterator<Item = &'a BusEvent>) {
        let mut events = events.into_iter().peekable();
        if events.peek().is_some() {
            self.record.change_agent(agent, |agent| events.for_each(|event| agent.bus.pass(event)));
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Paused => "the team is paused",
            Self::TeamBudget => "the team has used its token budget",
            Self::Budget => "it has used its token budget",
            Self::Brake => "it has done nothing but reply in the chat, again and again",
        })
    }
}
