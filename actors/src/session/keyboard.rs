//! Input to a session. All of it passes through here, so we know when a person is typing.

use std::time::{Duration, Instant};

use actix::prelude::*;
use nbs_runtime::holder::{Command, Input, Typed};
use tokio::sync::oneshot;

use super::{Screen, Session};

/// A person who has pressed a key this recently is still typing.
const TYPING_PAUSE: Duration = Duration::from_secs(2);

/// Types for the runtime, unless that could disturb a person.
#[derive(Message)]
#[rtype(result = "Result<(), Refused>")]
pub(crate) struct Type {
    pub bytes: Vec<u8>,
    /// Must hold of the screen, which must not change before the bytes are written. Without
    /// one, a person's line must be finished.
    pub check: Option<Check>,
}

type Check = Box<dyn FnOnce(&Screen) -> bool + Send>;

#[derive(Message)]
#[rtype(result = "Result<(), Refused>")]
pub(crate) struct PersonTypes(pub Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refused {
    Person,
    ScreenChanged,
    NotReading,
    LineTooLong,
    NotRunning,
}

#[derive(Default)]
pub(super) struct Person {
    last_key: Option<Instant>,
    pub has_draft: bool,
}

/// Whoever waits for the holder's word on one input.
pub(super) type Unanswered = oneshot::Sender<Typed>;

impl Person {
    /// Takes the holder's word, unless keys have overtaken it.
    pub fn recall_draft(&mut self, has_draft: bool) {
        if self.last_key.is_none() {
            self.has_draft = has_draft;
        }
    }
}

impl Session {
    pub(super) fn answer_queries(&mut self, answers: Vec<u8>) {
        if !answers.is_empty() {
            drop(self.write(self.input(answers)));
        }
    }

    pub(super) fn typed(&mut self, typed: Typed) {
        if let Some(waiter) = self.unanswered.pop_front() {
            let _ = waiter.send(typed);
        }
    }

    fn input(&self, bytes: Vec<u8>) -> Input {
        let leaves_draft = self.person.has_draft;
        Input { bytes, if_log_ends_at: None, if_lines_fit: false, leaves_draft }
    }

    fn write(&mut self, input: Input) -> ResponseFuture<Result<(), Refused>> {
        let (waiter, answer) = oneshot::channel();
        if self.link.send(&Command::Input(input)) {
            self.unanswered.push_back(waiter);
        }
        Box::pin(async {
            match answer.await {
                Ok(Typed::Yes) => Ok(()),
                Ok(Typed::ScreenChanged) => Err(Refused::ScreenChanged),
                Ok(Typed::Backlog) => Err(Refused::NotReading),
                Ok(Typed::LineTooLong) => Err(Refused::LineTooLong),
                Ok(Typed::NotRunning) | Err(_) => Err(Refused::NotRunning),
            }
        })
    }

    /// The end of the log that was checked, if there was a check.
    fn permit(&self, check: Option<Check>) -> Result<Option<u64>, Refused> {
        let is_typing = self.person.last_key.is_some_and(|at| at.elapsed() < TYPING_PAUSE);
        let Some(check) = check else {
            return if is_typing || self.person.has_draft {
                Err(Refused::Person)
            } else {
                Ok(None)
            };
        };
        match &self.follower {
            _ if is_typing => Err(Refused::Person),
            Some(seen) if seen.screen.update_deadline().is_none() && check(&seen.screen) => {
                Ok(Some(seen.offset()))
            }
            _ => Err(Refused::ScreenChanged),
        }
    }
}

impl Handler<Type> for Session {
    type Result = ResponseFuture<Result<(), Refused>>;

    fn handle(&mut self, Type { bytes, check }: Type, _: &mut Context<Self>) -> Self::Result {
        let bytes =
            self.follower.as_ref().map_or(&*bytes, |seen| seen.screen.as_typed(&bytes)).into();
        match self.permit(check) {
            Ok(if_log_ends_at) => {
                self.write(Input { if_log_ends_at, if_lines_fit: true, ..self.input(bytes) })
            }
            Err(refused) => Box::pin(std::future::ready(Err(refused))),
        }
    }
}

impl Handler<PersonTypes> for Session {
    type Result = ResponseFuture<Result<(), Refused>>;

    fn handle(&mut self, PersonTypes(keys): PersonTypes, _: &mut Context<Self>) -> Self::Result {
        // Enter, Ctrl-C and Ctrl-U end a line.
        let has_draft = !matches!(keys.last(), Some(b'\r' | b'\n' | 0x03 | 0x15));
        self.person = Person { last_key: Some(Instant::now()), has_draft };
        self.write(self.input(keys))
    }
}
