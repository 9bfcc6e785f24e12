//! An entry of the transcript as a person reads it, on any front.

use super::transcript::Event;
use crate::sb::rows::gist;

pub const USER: &str = "you";

pub enum Wording<'a> {
    /// Markdown, from the user or a backend.
    Speech {
        speaker: &'a str,
        text: &'a str,
    },
    Remark(String),
    Trouble(String),
}

pub fn of(event: &Event) -> Option<Wording<'_>> {
    use Wording::*;
    Some(match event {
        Event::User { text } => Speech { speaker: USER, text },
        Event::Assistant { backend, text } => Speech { speaker: backend, text },
        Event::Mail { text } => Remark(text.clone()),
        Event::Call { tool, input } => Remark(format!("→ {tool} {}", gist(input))),
        Event::Result { text } => Remark(format!("← {}", gist(text))),
        Event::Cut { why } => Trouble(format!("error: {why}")),
        Event::Bookmark { label } => Remark(format!("Bookmark {label}")),
        Event::Eject { label } => Remark(format!("Ejected all before {label}")),
        Event::Settings(_) | Event::Done { .. } => return None,
    })
}
