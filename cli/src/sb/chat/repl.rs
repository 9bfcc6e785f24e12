//! A session at work, whatever shows it. Its front hands it lines and answers, waits on its
//! sources, lets it advance, and takes what there is to show.

use std::collections::VecDeque;
use std::env;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use nbs_actors::studio::Resolved;
use nbs_store::identity::{NewSession, SessionState};

use super::context::tokens_in;
use super::delegation::Claims;
use super::leave::Question;
use super::news::Lookout;
use super::policy::{Grants, PolicyFile};
use super::settings::Settings;
use super::slash::{self, Entered};
use super::tools::Tools;
use super::transcript::{Entry, Event, Transcript, last_settings};
use super::turn::Turn;
use crate::chat_terminal::entry::Note;
use crate::sb::launch;
use crate::sb::presence::Census;

pub const MAX_MESSAGE: usize = nbs_store::chat::MAX_TEXT;

pub struct Repl {
    pub census: Census,
    pub found: Resolved,
    /// The session's.
    pub id: String,
    pub transcript: Transcript,
    pub settings: Settings,
    pub policy: PolicyFile,
    pub grants: Grants,
    pub tools: Tools,
    /// For what the CLIs are given in files.
    pub dir: PathBuf,
    pub lookout: Lookout,
    pub turn: Option<Turn>,
    /// Messages that wait for their turn.
    pub queue: VecDeque<String>,
    /// `None` if there is nobody to ask.
    pub questions: Option<VecDeque<Question>>,
    pub last_token: Option<(String, Claims)>,
    pub cost: Cost,
    pub is_leaving: bool,
    shown: Vec<Shown>,
}

/// The estimated tokens of the last briefing, and of the whole context as the last turn began.
#[derive(Default)]
pub struct Cost {
    pub briefing: usize,
    pub last_turn: Option<usize>,
}

pub enum Shown {
    Entry(Entry),
    /// More of the reply. An entry follows with all of it.
    Piece(String),
    /// What a command has to say.
    Answer(Note),
    /// What nobody asked for.
    News(String),
}

impl Repl {
    pub fn begin(
        census: Census,
        found: Resolved,
        (id, transcript): (String, Transcript),
        settings: Settings,
        policy: PolicyFile,
        poll: Option<Duration>,
    ) -> anyhow::Result<Self> {
        let dir = launch::make_dir(&census.home)?;
        // It tells a sender that mail starts a turn here.
        nbs_store::file::private().open(dir.join(launch::BELL_LOCK))?;
        let mut exports = launch::identity_exports(&found, Some(&id), &census.whereabouts);
        exports.extend(launch::place_exports(&census.home, &dir));
        let mut repl = Self {
            lookout: Lookout::new(poll),
            tools: Tools::new(exports),
            grants: Grants::default(),
            turn: None,
            queue: VecDeque::new(),
            questions: None,
            last_token: None,
            cost: Cost::default(),
            is_leaving: false,
            shown: Vec::new(),
            census,
            found,
            id,
            transcript,
            settings,
            policy,
            dir,
        };
        if repl.transcript.is_mid_turn() {
            repl.transcript.append(Event::Cut { why: "the turn was lost".into() }.into())?;
        }
        repl.census.store.rewind(&repl.found.agent, &repl.id)?;
        repl.save_settings()?;
        repl.register()?;
        repl.refresh()?;
        repl.cost.briefing = tokens_in(&repl.briefing()?);
        Ok(repl)
    }

    /// A command is carried out at once, even during a turn. A message waits for the turn's end.
    pub fn enter(&mut self, line: &str) -> anyhow::Result<()> {
        ensure!(line.len() <= MAX_MESSAGE, too_long());
        match slash::parse(line)? {
            Entered::Message(text) if text.trim().is_empty() => {}
            Entered::Message(text) => self.queue.push_back(text.into()),
            Entered::Command(slash, operands) => {
                let answer = (slash.action)(self, &operands)?;
                self.save_settings()?;
                if !answer.is_empty() {
                    self.show(Shown::Answer(Note::Said(answer)));
                }
            }
        }
        Ok(())
    }

    /// Deals with whatever has happened, and starts the next turn. It does not wait.
    pub fn advance(&mut self) {
        self.hear_news();
        self.attempt(Self::hear_turn);
        while self.is_at_rest()
            && let Some(message) = self.queue.pop_front()
        {
            self.attempt(|repl| repl.start_turn(Some(message)));
        }
        if self.is_at_rest() && self.lookout.take_mail_alert() {
            self.attempt(|repl| repl.start_turn(None));
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.turn.is_none() && self.question().is_none() && !self.is_leaving
    }

    pub fn sources(&self) -> Vec<BorrowedFd<'_>> {
        let news = self.lookout.source().map(AsFd::as_fd);
        self.turn.iter().flat_map(Turn::sources).chain(news).collect()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.turn.as_ref().and_then(Turn::deadline).into_iter().chain(self.lookout.next_poll).min()
    }

    /// The conversation can be attached to again.
    pub fn close(&mut self) {
        self.attempt(Self::interrupt);
        self.attempt(|repl| {
            Ok(repl.census.store.update_session(&repl.id, Some(SessionState::Ended), None)?)
        });
        let _ = std::fs::remove_dir_all(&self.dir);
    }

    /// A failure is shown, and the session goes on.
    pub fn attempt(&mut self, action: impl FnOnce(&mut Self) -> anyhow::Result<()>) {
        if let Err(error) = action(self) {
            self.show(Shown::Answer(Note::Trouble(format!("error: {error:#}"))));
        }
    }

    pub fn show(&mut self, shown: Shown) {
        self.shown.push(shown);
    }

    pub fn take_shown(&mut self) -> Vec<Shown> {
        std::mem::take(&mut self.shown)
    }

    pub fn record(&mut self, event: Event) -> anyhow::Result<()> {
        let entry = Entry::from(event);
        self.show(Shown::Entry(entry.clone()));
        self.transcript.append(entry)
    }

    pub fn save_settings(&mut self) -> anyhow::Result<()> {
        if last_settings(self.transcript.entries()) == Some(&self.settings) {
            return Ok(());
        }
        self.transcript.append(Event::Settings(self.settings.clone()).into())
    }

    /// Tells the store that this process has the session, on which backend, and that it is idle.
    pub fn register(&self) -> anyhow::Result<()> {
        let (directory, host) = (env::current_dir()?, launch::host(std::process::id())?);
        let (directory, backend) = (directory.to_string_lossy(), self.settings.backend.name());
        let session = launch::new_session(&self.found, &self.id, &directory, &host);
        Ok(self.census.store.begin_session(&NewSession { backend, ..session })?)
    }
}

pub fn too_long() -> anyhow::Error {
    anyhow!("the message is over {MAX_MESSAGE} bytes\nhelp: name a file that has it")
}
