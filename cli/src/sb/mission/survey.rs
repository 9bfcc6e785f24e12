//! What there is to say of each agent at one moment.

use std::cmp::Reverse;

use jiff::Timestamp;
use nbs_actors::status::State;
use nbs_store::identity::{self, Agent, AgentId, Letter, Status};
use serde::Serialize;

use crate::sb::presence::{Census, Sighting};
use crate::sb::rows::{self, Cell, Row, indented, quiet};
use crate::tui::text::age;
use crate::tui::theme;

/// Of each agent's unread letters.
const MAX_SHOWN: usize = 3;

#[derive(Serialize)]
pub struct Mission {
    /// Those that are running come first.
    pub agents: Vec<Post>,
    /// When an unread letter next expires, which rings no bell.
    #[serde(skip)]
    pub good_until: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Post {
    #[serde(flatten)]
    pub agent: Agent,
    pub active_at: Option<Timestamp>,
    /// The live ones.
    pub sessions: Vec<Sighting>,
    /// The most pressing of the unread.
    pub messages: Vec<Letter>,
}

impl Mission {
    pub fn survey(census: &Census, only: Option<&AgentId>) -> identity::Result<Self> {
        let (mut sessions, mut agents) = (census.sessions(only)?, census.store.agents()?);
        agents.retain(|agent| only.is_none_or(|only| *only == agent.id));
        let mut mission = Self { agents: Vec::new(), good_until: None };
        for agent in agents {
            let mut own: Vec<_> =
                sessions.extract_if(.., |it| it.session.agent == agent.id).collect();
            let active_at = own.iter().map(|seen| seen.session.active_at).max();
            own.retain(Sighting::is_live);
            let mut messages = census.store.inbox(&agent.id, Some(Status::Unread), agent.unread)?;
            let expiries = messages.iter().filter_map(|letter| letter.expires_at);
            mission.good_until = expiries.chain(mission.good_until).min();
            messages.sort_by_key(|letter| Reverse(letter.priority));
            messages.truncate(MAX_SHOWN);
            mission.agents.push(Post { agent, active_at, sessions: own, messages });
        }
        mission.agents.sort_by_key(|post| post.sessions.is_empty());
        Ok(mission)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Sighting> {
        self.agents.iter().flat_map(|post| &post.sessions)
    }

    pub fn totals(&self) -> String {
        let unread: u32 = self.agents.iter().map(|post| post.agent.unread).sum();
        format!("{} live · {unread} unread", self.sessions().count())
    }

    pub fn rows(&self) -> Vec<Row> {
        if self.agents.is_empty() {
            return vec!["No agents yet. `sb awaken` brings one to life.".into()];
        }
        let headings = rows::columns(self.agents.iter().map(Post::heading).collect());
        let posts = headings.into_iter().zip(&self.agents);
        posts.flat_map(|(heading, post)| [heading].into_iter().chain(post.details())).collect()
    }
}

impl Post {
    /// That of its latest live session.
    pub fn state(&self) -> Cell {
        let away = || quiet(format!("{} not running", theme::glyph(State::Stopped)));
        self.sessions.first().map_or_else(away, rows::state)
    }

    fn heading(&self) -> Vec<Cell> {
        let active = self.active_at.map(|time| format!("active {}", age(time)));
        let name = rows::name(self.agent.id.as_str());
        vec![name, self.state(), rows::unread(&self.agent), quiet(active.unwrap_or_default())]
    }

    fn details(&self) -> impl Iterator<Item = Row> {
        let letters = self.messages.iter().map(|letter| {
            let mut row = rows::heading(letter);
            row.extend([
                "  ".into(),
                rows::gist(letter.subject.as_ref().unwrap_or(&letter.content)),
            ]);
            indented(2, row)
        });
        rows::sessions(self.sessions.iter()).into_iter().chain(letters)
    }
}
