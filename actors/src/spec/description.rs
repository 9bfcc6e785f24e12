//! A CLI that the spec describes in a `[[backend]]` table.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::Permissions;

/// The lists are arguments. One that is `None` is for something that the CLI cannot do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    /// The program and the arguments that it always gets; never empty.
    pub command: Vec<String>,
    pub start: Vec<String>,
    pub resume: Option<Vec<String>>,
    pub prompt: Option<Vec<String>>,
    pub model: Option<Vec<String>>,
    pub briefing: Option<Vec<String>>,
    pub ask: Vec<String>,
    pub auto: Option<Vec<String>>,
    pub dangerous: Option<Vec<String>>,
    /// The whole of the cursor's row, when the input is empty.
    pub idle: Pattern,
    /// Anywhere on the screen, as is `blocked`.
    pub busy: Pattern,
    pub blocked: Option<Pattern>,
}

/// A compiled regex, which is compared and saved as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub Regex);

impl Description {
    pub const ID: &str = "{id}";
    pub const PROMPT: &str = "{prompt}";
    pub const MODEL: &str = "{model}";
    pub const FILE: &str = "{file}";
    pub const PLACEHOLDERS: [&str; 4] = [Self::ID, Self::PROMPT, Self::MODEL, Self::FILE];

    pub fn mode(&self, permissions: Permissions) -> Option<&[String]> {
        match permissions {
            Permissions::Ask => Some(&self.ask),
            Permissions::Auto => self.auto.as_deref(),
            Permissions::Dangerous => self.dangerous.as_deref(),
        }
    }

    /// All its text.
    pub(super) fn strings(&self) -> impl Iterator<Item = &str> {
        let Self { command, start, resume, prompt, model, briefing, ask, auto, dangerous, .. } =
            self;
        let optional = [resume, prompt, model, briefing, auto, dangerous].into_iter().flatten();
        let words = [command, start, ask].into_iter().chain(optional).flatten();
        let patterns = [&self.idle, &self.busy].into_iter().chain(&self.blocked);
        words.map(String::as_str).chain(patterns.map(|pattern| pattern.0.as_str()))
    }
}

impl Pattern {
    /// Matches only the whole of a text.
    pub fn whole(source: &str) -> Result<Self, regex_lite::Error> {
        // Alone first, or `a)(b` would pass.
        Regex::new(source)?;
        format!(r"\A(?:{source})\z").try_into()
    }

    /// Matches anywhere, with `^` and `$` at the ends of each line.
    pub fn within_lines(source: &str) -> Result<Self, regex_lite::Error> {
        format!("(?m){source}").try_into()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex_lite::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Regex::new(&source).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}
