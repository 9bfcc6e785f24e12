//! Sessions as they are now. The store knows what each last reported; its host knows the rest.

use std::collections::HashMap;
use std::env;
use std::path::Path;

use anyhow::{Context, bail};
use jiff::SignedDuration;
use nbs_actors::home::{Home, TeamId};
use nbs_actors::identity::Whereabouts;
use nbs_actors::status::{State, TeamStatus};
use nbs_runtime::linux::Held;
use nbs_store::identity::{self, AgentId, Host, Session, SessionState, Store};
use serde::Serialize;

use super::{chat, launch};
use crate::client::Team;
use crate::failure::{Failure, INVALID};

pub const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 failure, 2 no such agent, session or message, 4 invalid arguments";
const NOT_FOUND: u8 = 2;
/// How long after its last report a session on another machine is taken to be running.
const PRESUMED_LIVE: SignedDuration = SignedDuration::from_hours(12);

pub struct Census {
    pub home: Home,
    /// Of the store, through any later login or change of workspace.
    pub whereabouts: Whereabouts,
    pub store: Store,
}

#[derive(Serialize)]
pub struct Sighting {
    #[serde(flatten)]
    pub session: Session,
    /// `Stopped` once it has ended. A team's agent has the state that the team gives it.
    pub status: State,
    /// The command that leads to it, if one does.
    pub attach: Option<String>,
    /// It is one of `sb chat`, and has its transcript here.
    pub is_chat: bool,
    /// The process whose end would be news: its CLI, or its team's runtime.
    #[serde(skip)]
    pub keeper: Option<Held>,
    #[serde(skip)]
    pub setting: Setting,
}

/// Where a session is run. Mail is heard soonest in the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Team,
    PausedTeam,
    Terminal,
    Elsewhere,
    DownTeam,
}

/// What each team has said, so that it is asked once. `None` if it gave no answer.
type Answers = HashMap<TeamId, Option<TeamStatus>>;
/// A session's state and its keeper, if its host has it.
type Life = Option<(State, Option<Held>)>;

impl Census {
    pub fn open() -> Result<Self, Failure> {
        let home = Home::from_environment()?;
        let whereabouts = home.whereabouts()?;
        Ok(Self { store: whereabouts.open()?, whereabouts, home })
    }

    /// The same store, for another thread.
    pub fn reopen(&self) -> anyhow::Result<Self> {
        let (home, whereabouts) = (self.home.clone(), self.whereabouts.clone());
        Ok(Self { store: whereabouts.open()?, whereabouts, home })
    }

    /// The live ones first, and then the most recently active.
    pub fn sessions(&self, agent: Option<&AgentId>) -> identity::Result<Vec<Sighting>> {
        let (recorded, mut answers) = (self.store.sessions(agent, u32::MAX)?, Answers::new());
        let mut seen: Vec<_> = recorded.into_iter().map(|it| self.look(it, &mut answers)).collect();
        seen.sort_by_key(|it| (!it.is_live(), std::cmp::Reverse(it.session.active_at)));
        Ok(seen)
    }

    pub fn live_sessions(&self, agent: Option<&AgentId>) -> identity::Result<Vec<Sighting>> {
        Ok(self.sessions(agent)?.into_iter().take_while(Sighting::is_live).collect())
    }

    /// By the start of its id.
    pub fn session(&self, prefix: &str) -> identity::Result<Sighting> {
        Ok(self.look(self.store.session(prefix)?, &mut Answers::new()))
    }

    /// By default, the one that `sb` would start here.
    pub fn agent(&self, named: Option<AgentId>) -> Result<AgentId, Failure> {
        match named {
            Some(agent) => Ok(self.known(agent)?),
            None => Ok(nbs_actors::studio::resolve(None, None, &env::current_dir()?)?.agent),
        }
    }

    /// A misspelt name would otherwise seem to have nothing to show.
    pub fn known(&self, agent: AgentId) -> identity::Result<AgentId> {
        match self.store.agents()?.iter().any(|known| known.id == agent) {
            true => Ok(agent),
            false => Err(identity::Error::NotFound(format!(
                "there is no agent `{agent}`\nhelp: `sb agent list` shows those that are known"
            ))),
        }
    }

    /// Whether a hook waits in its CLI to start a turn for mail.
    pub fn has_bell(&self, seen: &Sighting) -> bool {
        let Host::Process { pid, birth } = &seen.session.host else { return false };
        launch::dir_of(&self.home, *pid, birth).join(launch::BELL_LOCK).exists()
    }

    fn look(&self, mut session: Session, answers: &mut Answers) -> Sighting {
        let reported =
            if session.state == SessionState::Idle { State::Idle } else { State::Working };
        let (setting, life) = match (&session.host, session.state) {
            (Host::Team { root, team, member }, _) => {
                self.ask_team(TeamId { root: root.clone(), name: team.clone() }, member, answers)
            }
            (Host::Process { .. }, SessionState::Ended) => (Setting::Terminal, None),
            (Host::Process { pid, birth }, _) => {
                let held = Held::if_born(*pid, birth);
                if held.is_none() && self.store.is_remote() {
                    // Other machines cannot see this for themselves.
                    let _ = self.store.update_session(&session.id, Some(SessionState::Ended), None);
                }
                (Setting::Terminal, held.map(|held| (reported, Some(held))))
            }
            (Host::Elsewhere { .. }, _) => {
                let is_live = session.has_reported_within(PRESUMED_LIVE);
                (Setting::Elsewhere, is_live.then_some((reported, None)))
            }
        };
        let (status, keeper) = life.unwrap_or((State::Stopped, None));
        if status == State::Stopped {
            session.state = SessionState::Ended;
        }
        let is_chat = chat::transcript::path_of(&self.home, &session.id).exists();
        let mut seen = Sighting { session, status, attach: None, is_chat, keeper, setting };
        seen.attach = seen.way_in().ok();
        seen
    }

    /// No runtime is started for this.
    fn ask_team(&self, id: TeamId, member: &str, answers: &mut Answers) -> (Setting, Life) {
        let team = Team { home: self.home.clone(), id };
        if !team.dir().is_up() {
            return (Setting::DownTeam, None);
        }
        let answer = answers.entry(team.id.clone());
        let Some(status) = answer.or_insert_with(|| team.status_if_running().ok()) else {
            return (Setting::Team, Some((State::Unknown, None)));
        };
        let has_identity = team.spec_of(member).is_some_and(|spec| {
            spec.process.program.assistant().is_some_and(|assistant| assistant.has_studio)
        });
        let agent = status.agents.iter().find(|agent| has_identity && agent.name == member);
        let setting = if status.paused { Setting::PausedTeam } else { Setting::Team };
        (setting, agent.map(|agent| (agent.state, Held::open(status.runtime_pid))))
    }
}

impl Sighting {
    pub fn is_live(&self) -> bool {
        self.status != State::Stopped
    }

    pub fn short_id(&self) -> &str {
        self.session.id.get(..8).unwrap_or(&self.session.id)
    }

    pub fn state_word(&self) -> String {
        match self.session.state {
            _ if !self.is_live() => SessionState::Ended.to_string(),
            state @ SessionState::Compacting => state.to_string(),
            _ => self.status.to_string(),
        }
    }

    /// A line of shell that takes a person to the session.
    pub fn way_in(&self) -> anyhow::Result<String> {
        match &self.session.host {
            Host::Process { pid, .. } if self.is_live() && !self.is_chat => bail!(
                "session {0} is open in a terminal of its own, as pid {pid}\n\
                 help: go there, or leave it and run `sb session resume {0}`",
                self.short_id()
            ),
            _ => self.resumption(),
        }
    }

    /// A line of shell that takes up its conversation again.
    pub fn resumption(&self) -> anyhow::Result<String> {
        let Session { agent, backend, directory, conversation, .. } = &self.session;
        if self.setting == Setting::Elsewhere {
            let (id, place) = (self.short_id(), super::rows::host(self));
            bail!("session {id} ran {place}\nhelp: run `sb session resume {id}` there");
        }
        // These are a store's words, and no quoting keeps one from being taken for a flag.
        let mut words = Vec::from_iter([backend, directory].into_iter().chain(conversation));
        if let Host::Team { team, member, .. } = &self.session.host {
            words.extend([team, member]);
        }
        if let Some(flag) = words.iter().find(|word| word.starts_with('-')) {
            let id = self.short_id();
            bail!(
                "session {id} has {flag:?} in place of a name\nhelp: `sb -a {agent}` starts another"
            );
        }
        if let Host::Team { root, team, member } = &self.session.host {
            // Only its team has the conversation's settings, and perhaps its files.
            return Ok(match (self.setting, self.status) {
                (Setting::DownTeam, _) => team_command(&["up"], root, team),
                (_, State::Stopped | State::Failed) => team_command(&["start", member], root, team),
                _ => team_command(&["attach", member], root, team),
            });
        }
        if self.is_chat {
            return Ok(chat::attach_hint(agent, &self.session.id, directory));
        }
        let conversation = conversation.as_ref().with_context(|| {
            let id = self.short_id();
            format!("session {id} has no conversation to resume\nhelp: `sb -a {agent}` starts one")
        })?;
        let resume = if backend == "codex" { "resume" } else { "--resume" };
        Ok(line_in(directory, &["sb", "-a", agent.as_str(), "-b", backend, resume, conversation]))
    }
}

pub fn line_in(directory: &str, words: &[&str]) -> String {
    format!("{} && {}", shell_line(["cd", directory]), shell_line(words.iter().copied()))
}

pub fn team_command(words: &[&str], root: &Path, team: &str) -> String {
    let place = ["--root", &root.to_string_lossy(), "--team", team];
    shell_line([&["nbs-team"], words, &place].concat())
}

/// It has no control characters, so it is the same line on a terminal, in a paste and to `eval`.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quote = |word: &str| match shlex::try_quote(word) {
        Ok(quoted) if !word.contains(char::is_control) => quoted.into_owned(),
        _ => {
            let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._- ".contains(&byte) {
                true => char::from(byte).to_string(),
                false => format!("\\{byte:03o}"),
            };
            format!("$'{}'", word.bytes().map(spell).collect::<String>())
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// With the exit code that the store's refusal calls for.
pub fn coded(failure: Failure) -> Failure {
    match failure.cause() {
        Some(identity::Error::NotFound(_)) => failure.with_code(NOT_FOUND),
        Some(identity::Error::Invalid(_)) => failure.with_code(INVALID),
        _ => failure,
    }
}
