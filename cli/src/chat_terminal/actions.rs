//! What Enter does: a post, or a command.

use std::time::{Duration, Instant};
use std::{fs, process};

use anyhow::{Context, anyhow};
use nbs_store::bus::{Draft, Priority};
use nbs_store::chat::MAX_TEXT;
use nbs_store::file;

use super::entry::Lens;
use super::orders::{self, Report};
use super::seat::{Pending, Seat};
use super::slash::{self, Entered, Slash, Verb};
use crate::chat::{post, run_editor};
use crate::client::Team;
use crate::dashboard::{self, Exit};
use crate::failure::Failure;
use crate::team::attach::Attach;

const SHUTDOWN_NOTICE: Duration = Duration::from_secs(10);
const MAX_PAYLOAD: usize = 2047;

impl Seat {
    pub(super) fn submit(&mut self) -> Result<(), Failure> {
        let text = self.editor.text().to_owned();
        self.transcript.follow();
        if text.trim().is_empty() {
            return Ok(());
        }
        // Until it is accepted, a failure leaves the draft to be mended.
        let entered = slash::parse(&text)?;
        if let Entered::Message(message) = entered {
            self.post(message)?;
        }
        let _ = self.history.append(&self.editor.accept());
        match entered {
            Entered::Command(slash, operand) => self.obey(slash, operand),
            Entered::Message(_) if self.status().is_some_and(|status| status.paused) => {
                self.order("Resuming", orders::unpause)
            }
            Entered::Message(_) => Ok(()),
        }
    }

    pub(super) fn post(&mut self, text: &str) -> Result<(), Failure> {
        let posted = post(&self.chat, &self.handle, text.as_bytes())?;
        if let Some((team, _)) = &self.team {
            let payload = format!("{}: {text}", self.handle);
            // The message is stored, so a broken bus is no reason to fail.
            let _ = team.id.bus().publish_unsynced(&Draft {
                source: "nbs-chat-terminal",
                kind: "human-input",
                priority: Priority::High,
                payload: &payload[..payload.floor_char_boundary(MAX_PAYLOAD)],
            });
        }
        self.hear_chat()?;
        posted.warning.iter().for_each(|warning| self.say(warning));
        Ok(())
    }

    pub(super) fn propose_restart(&mut self, goal: Option<String>) -> Result<(), Failure> {
        if self.team()?.dir().is_up() {
            self.pending = Some(Pending::Restart { goal });
            return Ok(());
        }
        self.restart(true, goal)
    }

    pub(super) fn restart(
        &mut self,
        has_digest: bool,
        goal: Option<String>,
    ) -> Result<(), Failure> {
        let label = if has_digest { "Restarting the team, from a digest" } else { "Restarting" };
        self.order(label, move |team| orders::restart(team, has_digest, goal))
    }

    pub(super) fn cancel_shutdown(&mut self) -> Result<(), Failure> {
        match self.pending.take() {
            Some(Pending::Shutdown(_)) => self.post("@team The shutdown is cancelled. Carry on."),
            _ => Ok(()),
        }
    }

    /// The countdown runs only while this screen does.
    fn ensure_no_countdown(&self) -> Result<(), Failure> {
        if let Some(Pending::Shutdown(_)) = self.pending {
            let help = "help: wait for it, or cancel it with Esc";
            return Err(anyhow!("the team is about to be shut down\n{help}").into());
        }
        Ok(())
    }

    pub(super) fn leave(&mut self) -> Result<(), Failure> {
        self.ensure_no_countdown()?;
        match self.jobs.progress() {
            Some(_) => self.pending = Some(Pending::Leave),
            None => self.is_leaving = true,
        }
        Ok(())
    }

    /// What is written there comes back as the draft, for a last look.
    pub(super) fn compose(&mut self) -> Result<(), Failure> {
        self.ensure_no_countdown()?;
        let path = self.history.0.with_file_name(format!("draft-{}.md", process::id()));
        file::replace(&path, self.editor.text().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        let edited = self.console.lend(|| run_editor(&path))?;
        if edited.as_ref().is_ok_and(|text| text.len() > MAX_TEXT) {
            let help = format!("help: it is kept in {}; post that path", path.display());
            return Err(anyhow!("the message is over {MAX_TEXT} bytes\n{help}").into());
        }
        let _ = fs::remove_file(&path);
        self.editor.set_text(String::from_utf8_lossy(&edited?).trim_end());
        Ok(())
    }

    /// Does it off the screen's thread, with a spinner, and then shows its report.
    pub(super) fn order(
        &mut self,
        label: &str,
        work: impl FnOnce(&Team) -> Report + Send + 'static,
    ) -> Result<(), Failure> {
        let team = self.team()?;
        self.jobs.start(label, move || work(&team));
        Ok(())
    }

    fn obey(&mut self, slash: &'static Slash, operand: &str) -> Result<(), Failure> {
        let (word, operand) = (&slash.name[1..], operand.to_owned());
        match slash.verb {
            Verb::Help => self.transcript.note(slash::help()),
            Verb::Exit => self.leave()?,
            Verb::Edit => self.compose()?,
            Verb::Search => self.transcript.refocus(|it| it.text = Some(operand.to_lowercase())),
            Verb::Filter => self.transcript.refocus(|lens| lens.sender = Some(operand)),
            Verb::Unfilter => self.transcript.refocus(|lens| {
                *lens = Lens { mention: lens.mention.take(), ..Lens::default() };
            }),
            Verb::Mention => self.transcript.refocus(|lens| lens.mention = Some(operand)),
            Verb::Unmention => self.transcript.refocus(|lens| lens.mention = None),
            Verb::Redraw => {
                self.transcript.refocus(|_| ());
                self.console.forget()?;
            }
            Verb::Health => self.order("Checking the team", orders::health)?,
            Verb::Tasks => self.order("Reading the tasks", orders::tasks)?,
            Verb::Dashboard => {
                self.ensure_no_countdown()?;
                let team = self.team()?;
                self.is_leaving = matches!(dashboard::show(&mut self.console, &team)?, Exit::Quit);
            }
            Verb::Attach => {
                self.ensure_no_countdown()?;
                let team = self.team()?;
                self.console.lend(|| Attach::to(&operand).visit(&team))??;
            }
            Verb::Approve | Verb::Deny | Verb::Kick => {
                let doing = if slash.verb == Verb::Kick { "Restarting" } else { "Answering" };
                self.order(&format!("{doing} {operand}"), move |team| {
                    orders::nbs_team(team, &[word, "--", &operand])
                })?;
            }
            Verb::Pause => {
                let notice = "@team The team is paused. Stop, and wait to be resumed.";
                self.order_and_tell("Pausing", orders::pause, notice)?;
            }
            Verb::Resume if self.pending.is_some() => self.cancel_shutdown()?,
            Verb::Resume => {
                self.order_and_tell("Resuming", orders::resume, "@team The team is resumed.")?;
            }
            Verb::Shutdown if self.pending.is_some() => {}
            Verb::Shutdown => {
                self.team()?.ensure_up()?;
                let seconds = SHUTDOWN_NOTICE.as_secs();
                self.post(&format!("@team The team shuts down in {seconds} s. Save your work."))?;
                self.pending = Some(Pending::Shutdown(Instant::now() + SHUTDOWN_NOTICE));
            }
            Verb::Restart => self.restart(operand.is_empty(), None)?,
            Verb::Digest => self.order("Writing a digest", orders::digest)?,
            Verb::Oracle => {
                self.order(&format!("Starting {word}"), move |team| orders::consult(team, word))?;
            }
        }
        Ok(())
    }

    /// The chat is told only of what has happened.
    fn order_and_tell(
        &mut self,
        label: &str,
        work: fn(&Team) -> Report,
        notice: &'static str,
    ) -> Result<(), Failure> {
        let (chat, handle) = (self.chat.clone(), self.handle.clone());
        self.order(label, move |team| {
            let report = work(team)?;
            post(&chat, &handle, notice.as_bytes())?;
            Ok(report)
        })
    }

    fn team(&self) -> anyhow::Result<Team> {
        self.team.as_ref().map(|(team, _)| team.clone()).ok_or_else(orders::no_team)
    }
}
