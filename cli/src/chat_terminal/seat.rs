//! The terminal's state, and its loop: look at what has changed, draw, wait.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nbs_actors::events::Event;
use nbs_actors::home::Home;
use nbs_actors::status::{State, TeamStatus};
use nbs_runtime::linux::DirWatch;
use nbs_store::chat::{Chat, Handle, MAX_TEXT};

use super::entry::{Lens, Note, Typesetter, mentions, today};
use super::orders::{self, Report};
use super::slash::{self, Names};
use super::transcript::Transcript;
use super::view::Scene;
use crate::client::Team;
use crate::failure::Failure;
use crate::tui::editor::{Ask, Editor};
use crate::tui::history::History;
use crate::tui::jobs::Jobs;
use crate::tui::watch::TeamWatch;
use crate::tui::{Console, Input};

const HISTORY: &str = "chat-history";

pub struct Seat {
    pub(super) console: Console,
    pub(super) chat: Chat,
    pub(super) handle: Handle,
    pub(super) team: Option<(Team, TeamWatch)>,
    pub(super) transcript: Transcript,
    pub(super) editor: Editor,
    pub(super) history: History,
    pub(super) jobs: Jobs<Report>,
    pub(super) pending: Option<Pending>,
    pub(super) is_leaving: bool,
    /// `--no-restart` waits for the team to be up.
    owes_no_restart: bool,
    changes: DirWatch,
    setter: Typesetter,
    names: Names,
    /// Why the chat could not be read when it was last tried.
    fault: Option<String>,
    /// The height of the transcript in the last frame.
    page: isize,
}

/// What will happen, unless the user says otherwise.
pub enum Pending {
    Shutdown(Instant),
    /// It needs a yes.
    Restart {
        goal: Option<String>,
    },
    /// It needs a yes, as a command is still under way.
    Leave,
}

impl Seat {
    pub fn take(
        console: Console,
        home: &Home,
        chat: Chat,
        handle: Handle,
        team: Option<Team>,
    ) -> Result<Self, Failure> {
        let _ = nbs_runtime::site::create_private_dir(home.path());
        let history = History(home.path().join(HISTORY));
        let team = team.map(|team| TeamWatch::passive(&team).map(|watch| (team, watch)));
        let mut seat = Self {
            changes: DirWatch::new(&chat.directory()?)?,
            transcript: Transcript::open(chat.clone())?,
            editor: Editor::with_history(history.load()),
            team: team.transpose()?,
            jobs: Jobs::new()?,
            setter: Typesetter::new(),
            names: Names::default(),
            pending: None,
            is_leaving: false,
            owes_no_restart: false,
            fault: None,
            page: 0,
            console,
            chat,
            handle,
            history,
        };
        seat.learn_names();
        Ok(seat)
    }

    pub fn turn_off_restarts(&mut self) {
        self.owes_no_restart = true;
        if self.status().is_none() {
            self.say("Automatic restarts will be turned off once the team is up.");
        }
    }

    /// However it ends, a draft goes to the history, where Up finds it the next time.
    pub fn stay(mut self) -> Result<(), Failure> {
        let outcome = self.serve();
        self.editor.unsent().for_each(|draft| _ = self.history.append(draft));
        outcome
    }

    fn serve(&mut self) -> Result<(), Failure> {
        while !self.is_leaving {
            self.hear_team()?;
            self.hear_chat()?;
            self.count_down();
            self.draw()?;

            let mut sources =
                vec![self.changes.as_fd(), self.jobs.as_fd(), self.setter.highlighter.as_fd()];
            sources.extend(self.team.as_ref().map(|(_, watch)| watch.as_fd()));
            let deadline = self.jobs.deadline().into_iter().chain(self.next_tick()).min();
            for input in self.console.wait(&sources, deadline)? {
                match input {
                    _ if self.is_leaving => {}
                    Input::Key(key) => self.press(key).unwrap_or_else(|it| self.report(Err(it))),
                    Input::Paste(text) => self.paste(&text),
                    Input::Quit => return self.cancel_shutdown(),
                }
            }
        }
        Ok(())
    }

    pub(super) fn status(&self) -> Option<&TeamStatus> {
        self.team.as_ref()?.1.status()
    }

    pub(super) fn say(&mut self, text: &str) {
        self.report(Ok(text.into()));
    }

    pub(super) fn report(&mut self, report: Report) {
        self.transcript.note(match report {
            Ok(text) => Note::Said(text),
            Err(failure) => Note::Trouble(format!("error: {}", failure.message())),
        });
    }

    pub(super) fn hear_chat(&mut self) -> Result<(), Failure> {
        self.changes.clear();
        // The directory may have been made anew.
        let _ = self.chat.directory().map(|dir| self.changes.add(&dir));
        let news = self.transcript.catch_up();
        self.fault = news.as_ref().err().map(ToString::to_string);
        let news = news.unwrap_or_default();
        let own = self.handle.as_str();
        // The runtime's alerts are addressed to the operator, who may sit here under another name.
        let called = [Some(own), self.status().map(|status| status.operator.as_str())];
        let mut from_others = news.iter().filter(|post| post.sender != own);
        if from_others.any(|post| called.iter().flatten().any(|name| mentions(post, name))) {
            self.console.ring()?;
        }
        if !news.is_empty() {
            self.learn_names();
        }
        Ok(())
    }

    fn hear_team(&mut self) -> Result<(), Failure> {
        self.jobs.finished().into_iter().for_each(|report| self.report(report));
        let Some((_, watch)) = &mut self.team else { return Ok(()) };
        let events = watch.refresh();
        if events.iter().any(|it| matches!(it.event, Event::State { state: State::Blocked, .. })) {
            self.console.ring()?;
        }
        let agents = self.status().into_iter().flat_map(|it| &it.agents).map(|agent| &agent.name);
        if !agents.eq(&self.names.agents) {
            self.learn_names();
        }
        if self.status().is_some() && std::mem::take(&mut self.owes_no_restart) {
            self.order("Turning off restarts", orders::turn_off_restarts)?;
        }
        Ok(())
    }

    fn learn_names(&mut self) {
        let agents = self.status().into_iter().flat_map(|status| &status.agents);
        let agents: Vec<String> = agents.map(|agent| agent.name.clone()).collect();
        let posters = self.chat.participants().unwrap_or_default().into_iter().map(|it| it.0);
        let mut known: HashSet<String> = agents.iter().cloned().collect();
        let others = self.chat.members().into_iter().chain(posters);
        let others = others.filter(|name| !name.starts_with('[') && known.insert(name.clone()));
        self.names = Names { others: others.collect(), agents };
    }

    fn count_down(&mut self) {
        let is_due =
            |it: &mut Pending| matches!(it, Pending::Shutdown(at) if *at <= Instant::now());
        if self.pending.take_if(is_due).is_some() {
            self.order("Shutting down", orders::shut_down)
                .unwrap_or_else(|it| self.report(Err(it)));
        }
    }

    /// When the countdown next shows another number.
    fn next_tick(&self) -> Option<Instant> {
        let Some(Pending::Shutdown(at)) = self.pending else { return None };
        Some(at - Duration::from_secs(at.saturating_duration_since(Instant::now()).as_secs()))
    }

    fn draw(&mut self) -> Result<(), Failure> {
        let today = today();
        if self.setter.highlighter.take_news() || self.setter.today != today {
            self.setter.today = today;
            self.transcript.restyle();
        }
        let mut scene = Scene {
            chat: &self.chat,
            handle: &self.handle,
            watch: self.team.as_ref().map(|(_, watch)| watch),
            transcript: &mut self.transcript,
            setter: &mut self.setter,
            editor: &mut self.editor,
            names: &self.names,
            pending: self.pending.as_ref(),
            progress: self.jobs.progress(),
            fault: self.fault.as_deref(),
        };
        Ok(self.console.draw(|frame| self.page = scene.draw(frame) as isize)?)
    }

    fn press(&mut self, key: KeyEvent) -> Result<(), Failure> {
        const CTRL: KeyModifiers = KeyModifiers::CONTROL;
        // Ctrl-Y puts back a draft that Ctrl-C has cut, and consents to nothing.
        let is_yes = matches!(key.code, KeyCode::Char('y' | 'Y'))
            && (key.modifiers - KeyModifiers::SHIFT).is_empty();
        let is_counting = matches!(self.pending, Some(Pending::Shutdown(_)));
        let page = (self.page - 2).max(1);
        match (self.pending.take_if(|_| !is_counting), key.modifiers, key.code) {
            (Some(Pending::Restart { goal }), ..) if is_yes => self.restart(true, goal)?,
            (Some(Pending::Restart { .. }), ..) => self.say("The team was not restarted."),
            (Some(_), ..) => self.is_leaving = is_yes,
            (_, _, KeyCode::Esc) | (_, CTRL, KeyCode::Char('c')) if is_counting => {
                self.cancel_shutdown()?
            }
            (_, _, KeyCode::Esc) if self.transcript.missed().is_some() => self.transcript.follow(),
            (_, _, KeyCode::Esc) => self.transcript.refocus(|lens| *lens = Lens::default()),
            (_, _, KeyCode::PageUp) => self.transcript.scroll_back(page),
            (_, _, KeyCode::PageDown) => self.transcript.scroll_back(-page),
            (_, KeyModifiers::SHIFT, KeyCode::Up) => self.transcript.scroll_back(1),
            (_, KeyModifiers::SHIFT, KeyCode::Down) => self.transcript.scroll_back(-1),
            (_, CTRL, KeyCode::Home) => self.transcript.go_to_start()?,
            (_, CTRL, KeyCode::End) => self.transcript.follow(),
            (_, CTRL, KeyCode::Char('o')) => self.compose()?,
            _ => match self.editor.press(key, |text| slash::completions(text, &self.names)) {
                Some(Ask::Submit) => self.submit()?,
                Some(Ask::Leave) => self.leave()?,
                None => {}
            },
        }
        Ok(())
    }

    fn paste(&mut self, text: &str) {
        if self.editor.text().len() + text.len() > MAX_TEXT {
            return self.report(Err(nbs_store::chat::Error::TooLong.into()));
        }
        self.editor.paste(text);
    }
}
