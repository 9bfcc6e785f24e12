//! Putting a call to the policy, and to the person if the policy does not settle it.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use serde_json::Value;

use super::gate::{Asker, Request};
use super::policy::Ruling;
use super::repl::{Repl, Shown};
use super::transcript::Event;
use crate::chat_terminal::entry::Note;

/// A call that has not been allowed yet.
pub struct Question {
    pub tool: String,
    pub input: Value,
    pub caller: Caller,
}

pub enum Caller {
    Model(Asker),
    /// With `/pcp`.
    Person,
}

#[derive(Clone, Copy)]
pub enum Reply {
    Once,
    Session,
    Always,
    Never,
    No,
}

impl Repl {
    /// The one to answer next.
    pub fn question(&self) -> Option<&Question> {
        self.questions.as_ref()?.front()
    }

    pub fn hear_gate(&mut self) {
        while let Some((request, asker)) = self.turn.as_ref().and_then(|it| it.gate.next_request())
        {
            match request {
                Request::Call { tool, input } => {
                    self.consider(Question { tool, input, caller: Caller::Model(asker) })
                }
                Request::Edit(files) => self.tell_model(asker, self.may_edit(&files)),
            }
        }
    }

    pub fn consider(&mut self, question: Question) {
        let Some(question) = self.put_to_policy(question) else { return };
        let who = match question.caller {
            Caller::Model(_) => self.found.agent.as_str(),
            Caller::Person => "/pcp",
        };
        let news = format!("{who} asks to call {} with {:#}", question.tool, question.input);
        self.show(Shown::News(news));
        self.questions.get_or_insert_default().push_back(question);
    }

    pub fn answer(&mut self, reply: Reply) {
        let Some(question) = self.questions.as_mut().and_then(|it| it.pop_front()) else { return };
        let leave = self.take_reply(&question.tool, reply);
        self.conclude(question, leave);
        // The answer may settle those behind it too.
        let waiting = self.questions.as_mut().map(std::mem::take).into_iter().flatten();
        self.questions = Some(waiting.filter_map(|it| self.put_to_policy(it)).collect());
    }

    /// For a command that is the person's own leave for its call.
    pub fn call_unless_denied(&self, tool: &str, input: &Value) -> anyhow::Result<String> {
        self.policy.load()?.tolerate(tool)?;
        self.tools.call(tool, input)
    }

    /// Gives it back if the person must be asked.
    fn put_to_policy(&mut self, question: Question) -> Option<Question> {
        let tool = &question.tool;
        let turn = self.turn.as_ref().filter(|_| matches!(question.caller, Caller::Model(_)));
        let mandate = turn.and_then(|turn| turn.mandate.as_ref());
        let ruling =
            self.policy.load().map(|it| it.rule(tool, &self.settings, &mut self.grants, mandate));
        let leave = match (ruling, &self.questions) {
            (Ok(Ruling::Allow), _) => Ok(()),
            (Ok(Ruling::Ask), Some(_)) => return Some(question),
            (Ok(Ruling::Ask), None) => Err(anyhow!(
                "`{tool}` needs a grant, and there is no terminal to ask on\n\
                 help: /grant {tool}, /grant-session {tool} or /allow {tool}"
            )),
            (Ok(Ruling::Refuse(why)), _) => Err(anyhow!(why)),
            (Err(error), _) => Err(error),
        };
        self.conclude(question, leave);
        None
    }

    /// Those of a turn that is over.
    pub fn withdraw_questions(&mut self) {
        self.questions
            .iter_mut()
            .for_each(|all| all.retain(|it| matches!(it.caller, Caller::Person)));
    }

    fn take_reply(&mut self, tool: &str, reply: Reply) -> anyhow::Result<()> {
        // Another session may have denied it since the question was put.
        self.policy.load()?.tolerate(tool)?;
        match reply {
            Reply::Once => return Ok(()),
            Reply::Session => {
                self.settings.granted.insert(tool.into());
                return self.save_settings();
            }
            Reply::Always => return self.policy.change(|policy| policy.allow(tool)),
            Reply::Never => self.policy.change(|policy| policy.deny(tool))?,
            Reply::No => {}
        }
        bail!("the user did not allow `{tool}`")
    }

    fn conclude(&mut self, Question { tool, input, caller }: Question, leave: anyhow::Result<()>) {
        match caller {
            Caller::Model(asker) => self.tell_model(asker, leave),
            Caller::Person => self.attempt(|repl| {
                let text = leave.and_then(|()| repl.tools.call(&tool, &input))?;
                repl.show(Shown::Answer(Note::Said(text.clone())));
                // The model hears of it with the next turn.
                let call = Event::Call { tool, input: input.to_string() };
                [call, Event::Result { text }]
                    .into_iter()
                    .try_for_each(|it| repl.transcript.append(it.into()))
            }),
        }
    }

    /// It gets the cause, and the person the help too.
    fn tell_model(&mut self, asker: Asker, leave: anyhow::Result<()>) {
        asker.answer(&leave.map_err(|error| {
            let why = format!("Refused: {error:#}");
            self.show(Shown::News(why.clone()));
            why.split("\nhelp: ").next().unwrap_or_default().into()
        }));
    }

    fn may_edit(&self, files: &[PathBuf]) -> anyhow::Result<()> {
        let allowed = self.policy.load()?.write_paths;
        match files.iter().find(|file| !allowed.admit_file(file)) {
            Some(file) => {
                bail!("{} is not on the write allowlist\nhelp: /path-allow-write", file.display())
            }
            None => Ok(()),
        }
    }
}
