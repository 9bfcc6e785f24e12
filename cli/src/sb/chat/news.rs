//! What goes on outside the session: its agent's letters, and what the other sessions do.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::ZonedDateTime;
use nbs_store::identity::{AgentId, Letter, Status};

use super::delegation::is_task;
use super::repl::{Repl, Shown};
use super::transcript;
use crate::hook::solo::unclaimed;
use crate::sb::mission::Mission;
use crate::sb::mission::watch::{News, follow};
use crate::sb::presence::Sighting;
use crate::sb::rows::{self, plain, quiet};
use crate::tui::mailbox::Mailbox;

const MAX_RECENT: usize = 20;
const RETRY: Duration = Duration::from_secs(5);

pub struct Lookout {
    /// `None` after a failure, until the next refresh.
    surveys: Option<Mailbox<News>>,
    last: Option<Arc<Mission>>,
    /// The letters that have been shown.
    announced: HashSet<i64>,
    /// What has been said of why a letter waits.
    excuses: HashSet<String>,
    /// The latest activity, each with its time.
    pub recent: Vec<String>,
    pub shows_events: bool,
    pub shows_sessions: bool,
    /// Some has come that may be due a turn.
    pub has_mail: bool,
    poll: Option<Duration>,
    pub next_poll: Option<Instant>,
}

impl Lookout {
    pub fn new(poll: Option<Duration>) -> Self {
        Self {
            surveys: None,
            last: None,
            announced: HashSet::new(),
            excuses: HashSet::new(),
            recent: Vec::new(),
            shows_events: true,
            shows_sessions: false,
            has_mail: false,
            poll,
            next_poll: None,
        }
    }

    pub fn source(&self) -> Option<&Mailbox<News>> {
        self.surveys.as_ref()
    }

    pub fn take_mail_alert(&mut self) -> bool {
        std::mem::take(&mut self.has_mail)
    }
}

impl Repl {
    /// A server's store may be out of reach for a while, which is said once.
    pub fn hear_news(&mut self) {
        let heard = match self.lookout.surveys.as_ref().and_then(|surveys| surveys.take().last()) {
            Some(survey) => survey.and_then(|mission| self.take_in(mission)),
            None if self.lookout.next_poll.is_some_and(|at| at <= Instant::now()) => self.refresh(),
            None => Ok(()),
        };
        if let Err(error) = heard {
            self.lookout.next_poll = Some(Instant::now() + RETRY);
            if self.lookout.surveys.take().is_some() {
                self.show(Shown::News(format!("No letters come until this passes: {error:#}")));
            }
        }
    }

    /// Looks now, and follows what changes from now on.
    pub fn refresh(&mut self) -> anyhow::Result<()> {
        let mission = Mission::survey(&self.census, None)?;
        // A survey that the last thread has under way may be older than ours.
        self.lookout.surveys = Some(follow(self.census.reopen()?, None)?);
        self.lookout.next_poll = self.lookout.poll.map(|period| Instant::now() + period);
        self.take_in(mission.into())
    }

    /// What no turn has had. A session that is bound to a thread leaves other threads alone.
    pub fn waiting_mail(&self) -> anyhow::Result<Vec<Letter>> {
        let (store, agent, bound) = (&self.census.store, &self.found.agent, &self.settings.thread);
        let mut letters =
            unclaimed(store, agent, &self.id, store.undelivered(agent, &self.id)?, false)?;
        letters.retain(|it| bound.is_none() || it.thread.is_none() || it.thread == *bound);
        Ok(letters)
    }

    /// It is said once, though each survey comes upon the letter again.
    pub fn excuse(&mut self, letter: &Letter, why: &str) {
        let news = format!("Letter #{} waits: {why}.", letter.id);
        if self.lookout.excuses.insert(news.clone()) {
            self.show(Shown::News(news));
        }
    }

    pub fn unread(&self) -> anyhow::Result<Vec<Letter>> {
        let mut letters =
            self.census.store.inbox(&self.found.agent, Some(Status::Unread), u32::MAX)?;
        letters.reverse();
        Ok(letters)
    }

    /// The live ones.
    pub fn sessions_table(&self) -> String {
        let row = |seen: &Sighting| {
            let thread =
                transcript::thread_of(&transcript::path_of(&self.census.home, &seen.session.id));
            vec![
                plain(seen.short_id()),
                plain(seen.session.agent.as_str()),
                plain(seen.state_word()),
                plain(&seen.session.backend),
                plain(thread.as_deref().unwrap_or("-")),
                plain(if seen.session.id == self.id { "(this one)" } else { "" }),
            ]
        };
        let heading = ["SESSION", "AGENT", "STATE", "BACKEND", "THREAD"].map(quiet).into();
        let live = self.lookout.last.iter().flat_map(|mission| mission.sessions());
        rows::text(rows::columns([heading].into_iter().chain(live.map(row)).collect()))
    }

    fn take_in(&mut self, mission: Arc<Mission>) -> anyhow::Result<()> {
        if let Some(earlier) = self.lookout.last.replace(mission.clone()) {
            let states = |it: &Mission| -> HashSet<_> {
                let others = it.sessions().filter(|seen| seen.session.id != self.id);
                others.map(|seen| (seen.session.id.clone(), seen.state_word())).collect()
            };
            if self.lookout.shows_sessions && states(&earlier) != states(&mission) {
                self.show(Shown::News(self.sessions_table()));
            }
            for line in self.activity(&earlier, &mission) {
                let recent = &mut self.lookout.recent;
                recent.push(format!("{} {line}", ZonedDateTime::now().strftime("%H:%M")));
                recent.drain(..recent.len().saturating_sub(MAX_RECENT));
                if self.lookout.shows_events {
                    self.show(Shown::News(line));
                }
            }
        }
        let unread = self.unread()?;
        let known =
            std::mem::replace(&mut self.lookout.announced, unread.iter().map(|it| it.id).collect());
        for letter in unread.iter().filter(|letter| !known.contains(&letter.id)) {
            self.show(Shown::News(format!("Letter {}", summary(letter, &self.found.agent))));
        }
        self.lookout.has_mail = !unread.is_empty();
        Ok(())
    }

    fn activity(&self, earlier: &Mission, now: &Mission) -> Vec<String> {
        let (mut lines, is_other) = (Vec::new(), |seen: &&Sighting| seen.session.id != self.id);
        let title = |it: &Sighting| format!("{}'s session {}", it.session.agent, it.short_id());
        for seen in now.sessions().filter(is_other) {
            let before = earlier.sessions().find(|it| it.session.id == seen.session.id);
            if before.is_none() {
                lines.push(format!("{} began, on {}", title(seen), seen.session.backend));
            }
            if let Some(note) = &seen.session.note
                && before.is_none_or(|it| it.session.note != seen.session.note)
            {
                lines.push(format!("{}: {}", title(seen), rows::gist(note)));
            }
        }
        let has_ended =
            |seen: &&Sighting| now.sessions().all(|it| it.session.id != seen.session.id);
        let ended = earlier.sessions().filter(is_other).filter(has_ended);
        lines.extend(ended.map(|seen| format!("{} ended", title(seen))));
        for post in now.agents.iter().filter(|post| post.agent.id != self.found.agent) {
            let before = earlier.agents.iter().find(|it| it.agent.id == post.agent.id);
            if post.agent.unread > before.map_or(0, |it| it.agent.unread) {
                lines.push(format!("{} has new mail: {} unread", post.agent.id, post.agent.unread));
            }
        }
        lines
    }
}

pub fn summary(letter: &Letter, reader: &AgentId) -> String {
    let mark = if is_task(letter, reader) { "  delegated" } else { "" };
    let gist = rows::gist(letter.subject.as_ref().unwrap_or(&letter.content));
    format!("{}{mark}: {gist}", rows::heading(letter))
}
