//! Colour, for an output that is a terminal and wants it.

use std::fmt::Display;
use std::io::IsTerminal;

use clap::builder::styling::{AnsiColor, Style};
use nbs_actors::status::State;

#[derive(Clone, Copy)]
pub struct Palette {
    pub is_on: bool,
}

impl Palette {
    pub fn of(output: &impl IsTerminal) -> Self {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { is_on: !is_declined && output.is_terminal() }
    }

    pub fn bold(self, text: impl Display) -> String {
        self.paint(Style::new().bold(), text)
    }

    pub fn dim(self, text: impl Display) -> String {
        self.paint(Style::new().dimmed(), text)
    }

    pub fn state(self, state: State, text: impl Display) -> String {
        let colour = match state {
            State::Idle | State::Working | State::Running => AnsiColor::Green,
            State::Starting | State::Waiting | State::Unknown => AnsiColor::Yellow,
            State::Blocked | State::Failed => AnsiColor::Red,
            State::Stopped => return self.dim(text),
        };
        self.paint(colour.on_default(), text)
    }

    fn paint(self, style: Style, text: impl Display) -> String {
        if self.is_on { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}
