//! A turn from its start to its end. Its letters are read only if it ends well.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{env, mem};

use anyhow::{Context as _, anyhow};
use jiff::Timestamp;
use nbs_actors::identity::{Cue, Persona, briefing};
use nbs_actors::solo::Launch;
use nbs_actors::status::Tokens;
use nbs_actors::stream::{self, OwnTools, Step};
use nbs_runtime::holder::Environment;
use nbs_store::identity::{Letter, Opener, Status};

use super::context::{Context, excerpt, room_after, tokens_in};
use super::delegation::{self, Mandate};
use super::gate::{GATE, Gate};
use super::post::Post;
use super::repl::{Repl, Shown};
use super::run::Run;
use super::settings::Mode;
use super::skills::Skills;
use super::transcript::Event;
use crate::sb::launch;

/// Of a tool's input or result, for later turns.
const MAX_EXCERPT: usize = 4000;

pub struct Turn {
    run: Run,
    pub gate: Gate,
    pub began: Instant,
    /// If it is for a delegated task.
    pub mandate: Option<Mandate>,
    /// When the CLI's own tools, which we cannot refuse one by one, stop being delegated.
    expiry: Option<Instant>,
    /// The part of the reply that is not in the transcript yet.
    reply: String,
    has_spoken: bool,
    outcome: Option<Result<Tokens, String>>,
}

impl Turn {
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.run.sources().chain([self.gate.as_fd()])
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.expiry
    }

    /// With the backend's name.
    pub fn reply_so_far(&self) -> Option<(&str, &str)> {
        (!self.reply.is_empty()).then(|| (self.run.cli.name(), self.reply.as_str()))
    }

    fn take_reply(&mut self) -> Option<Event> {
        let (backend, text) = (self.run.cli.name().into(), mem::take(&mut self.reply));
        (!text.is_empty()).then_some(Event::Assistant { backend, text })
    }
}

impl Repl {
    /// With no message it is for mail, and starts only if some is due.
    pub fn start_turn(&mut self, message: Option<String>) -> anyhow::Result<()> {
        let mail = self.waiting_mail()?;
        if message.is_none() && !self.may_start_for(&mail)? {
            return Ok(());
        }
        self.launch(message, mail).inspect_err(|_| drop(self.settle(false)))
    }

    /// Who the agent is, and its active skills. It is made anew for each turn.
    pub fn briefing(&mut self) -> anyhow::Result<String> {
        let (found, policy) = (&self.found, self.policy.load()?);
        let (studio, role) = (found.studio_id.as_deref(), found.role.as_deref());
        let persona = Persona { agent: &found.agent, session: Some(&self.id), studio, role };
        let mut text = briefing(&self.census.store, &persona, Cue::Start)?;
        if let Some(thread) = &self.settings.thread {
            text += &format!(
                "\nThis session works on the thread {thread:?}: give that as threadKey.\n"
            );
        }
        let skills = Skills::discover(&found.dir);
        for name in self.settings.skills.clone() {
            match skills.read(&name, &policy) {
                Ok(guidance) => {
                    let file = skills.0[&name].file.display();
                    text += &format!("\n# Skill: {name}\n\nFrom {file}:\n\n{guidance}\n");
                }
                Err(error) => self.show(Shown::News(format!("A skill is left out: {error:#}"))),
            }
        }
        Ok(text)
    }

    pub fn hear_turn(&mut self) -> anyhow::Result<()> {
        let Some(turn) = &mut self.turn else { return Ok(()) };
        let (has_exited, steps) = (turn.run.has_exited(), turn.run.steps());
        if let Err(error) = steps.into_iter().try_for_each(|step| self.take_step(step)) {
            return self.end_turn(Err(format!("{error:#}")));
        }
        let Some(turn) = &mut self.turn else { return Ok(()) };
        if has_exited {
            let outcome = turn.outcome.take().unwrap_or_else(|| Err(turn.run.fault()));
            return self.end_turn(outcome);
        }
        if turn.expiry.is_some_and(|expiry| expiry <= Instant::now()) {
            return self.end_turn(Err("the task's delegation has expired".into()));
        }
        self.hear_gate();
        Ok(())
    }

    /// Ends the turn, and drops the messages that were waiting for it.
    pub fn interrupt(&mut self) -> anyhow::Result<()> {
        self.queue.clear();
        self.end_turn(Err("the turn was interrupted".into()))
    }

    fn launch(&mut self, message: Option<String>, mail: Vec<Letter>) -> anyhow::Result<()> {
        let opener = if message.is_some() { Opener::Person } else { Opener::Mail };
        let mut opening = Vec::from_iter(message.map(|text| Event::User { text }));
        let (cli, briefing) = (self.settings.backend.clone(), self.briefing()?);
        let room = room_after(&opening, &briefing, self.settings.budget)?;
        let Post { text, letters, mandate } = self.claim_post(mail, opener, room)?;
        if !letters.is_empty() {
            opening.insert(0, Event::Mail { text });
        } else if opener == Opener::Mail {
            return Ok(());
        }
        let prompt = Context::of(self.transcript.entries()).prompt(
            &opening,
            &briefing,
            self.settings.budget,
        )?;
        let mode = match &mandate {
            None => self.settings.mode,
            Some(it)
                if self.settings.mode != Mode::Off
                    && it.covers(delegation::OWN_TOOLS, Timestamp::now()) =>
            {
                Mode::Backend
            }
            Some(_) => Mode::Off,
        };
        let expiry = match &mandate {
            Some(Mandate::Valid(claims)) if mode != Mode::Off => {
                let left = Duration::try_from(Timestamp::now().duration_until(claims.expiry()));
                Some(Instant::now() + left.unwrap_or_default())
            }
            _ => None,
        };
        let (command, gate) = (self.command(&briefing, mode)?, Gate::open(&self.dir)?);

        if opener == Opener::Mail {
            self.census.store.wake(&self.id)?;
        }
        self.census.store.begin_turn(&self.id, &self.id, opener)?;
        self.cost.briefing = tokens_in(&briefing);
        let run = Run::start(cli.clone(), &command, stream::disarmed(&cli, &prompt.text).into())
            .with_context(|| format!("cannot run {}", cli.name()))?;
        opening.into_iter().try_for_each(|event| self.record(event))?;
        self.cost.last_turn =
            Some(self.cost.briefing + Context::of(self.transcript.entries()).tokens());
        if prompt.left_out > 0 {
            let count = prompt.left_out;
            let news = format!(
                "Over budget: the oldest {count} entries are left out. /eject keeps a checkpoint."
            );
            self.show(Shown::News(news));
        }
        let (began, reply) = (Instant::now(), String::new());
        self.turn = Some(Turn {
            run,
            gate,
            began,
            mandate,
            expiry,
            reply,
            has_spoken: false,
            outcome: None,
        });
        Ok(())
    }

    fn command(&self, briefing: &str, mode: Mode) -> anyhow::Result<std::process::Command> {
        let (cli, program) = (&self.settings.backend, env::current_exe()?);
        let file = launch::locate(cli).map_err(|failure| anyhow!(failure.message()))?;
        let exports = [&self.tools.exports[..], &[(GATE, self.dir.clone().into())]].concat();
        let own = shlex::try_quote(&program.to_string_lossy())?.into_owned();
        let guard = format!("exec {own} repl --guard-edits {}", cli.name());
        let turn = stream::Turn {
            launch: Launch {
                dir: &self.dir,
                program: &program,
                cwd: &env::current_dir()?,
                environment: &Environment::from_iter(env::vars_os()),
                exports: &exports,
                briefing,
                model: self.settings.model.as_deref(),
                is_dangerous: mode == Mode::Privileged,
            },
            tools: if mode == Mode::Off { OwnTools::None } else { OwnTools::Usual },
            guard: (!self.policy.load()?.write_paths.0.is_empty()).then_some(&guard),
        };
        Ok(launch::command(&file, cli, turn.plan(cli)?, &exports))
    }

    fn take_step(&mut self, step: Step) -> anyhow::Result<()> {
        let Some(turn) = &mut self.turn else { return Ok(()) };
        let event = match step {
            Step::Whole(_) if turn.has_spoken => return Ok(()),
            Step::Text(text) | Step::Whole(text) => {
                turn.has_spoken = true;
                turn.reply += &text;
                self.show(Shown::Piece(text));
                return Ok(());
            }
            Step::Break => None,
            Step::Call { tool, input } => {
                Some(Event::Call { tool, input: excerpt(&input.to_string(), MAX_EXCERPT) })
            }
            Step::Result(text) => Some(Event::Result { text: excerpt(&text, MAX_EXCERPT) }),
            Step::Done(tokens) => {
                turn.outcome = Some(Ok(tokens));
                None
            }
            Step::Failed(why) => {
                turn.outcome = Some(Err(format!("{} failed: {why}", turn.run.cli.name())));
                None
            }
        };
        turn.take_reply().into_iter().chain(event).try_for_each(|event| self.record(event))
    }

    fn end_turn(&mut self, outcome: Result<Tokens, String>) -> anyhow::Result<()> {
        // Its processes end first, so that none acts after the record says that it is over.
        let last_words = |mut turn: Turn| (turn.take_reply(), turn.run.cli.clone());
        let Some((reply, cli)) = self.turn.take().map(last_words) else { return Ok(()) };
        self.withdraw_questions();
        let has_ended_well = outcome.is_ok();
        let end = outcome.map_or_else(|why| Event::Cut { why }, |tokens| Event::Done { tokens });
        let recorded = reply.into_iter().chain([end]).try_for_each(|event| self.record(event));
        self.settle(has_ended_well && recorded.is_ok()).and(recorded)?;
        // The store could not be told during the turn, which would have freed its letters.
        if cli != self.settings.backend { self.register() } else { Ok(()) }
    }

    fn settle(&mut self, has_ended_well: bool) -> anyhow::Result<()> {
        let (store, agent) = (&self.census.store, &self.found.agent);
        match has_ended_well {
            true => store.confirm(agent, &self.id)?,
            false => store.rewind(agent, &self.id)?,
        }
        store.end_turn(&self.id, !has_ended_well)?;
        self.lookout.has_mail =
            has_ended_well && !store.inbox(agent, Some(Status::Unread), 1)?.is_empty();
        Ok(())
    }
}
