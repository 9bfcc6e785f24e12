//! Telling a CLI's own flags from the words of a prompt.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The part of a command line that is not for `sb`.
#[derive(Default)]
pub struct Words {
    /// As `sb`'s own flags divide them. No flag takes its value from the next run.
    pub runs: Vec<Vec<OsString>>,
    /// What follows `--`.
    pub verbatim: Vec<OsString>,
    /// Standard input is a pipe or a file.
    pub is_piped: bool,
}

pub struct Grammar {
    /// The flags that take no value, between spaces. Any other takes the next word that is no flag.
    pub switches: &'static str,
    /// First words that make all the others the CLI's own.
    pub commands: &'static [&'static str],
}

pub struct Forwarded {
    /// One of [`Grammar::commands`], with its operands.
    pub command: Vec<OsString>,
    pub flags: Vec<(OsString, Option<OsString>)>,
    pub verbatim: Vec<OsString>,
    pub prompt: Option<Prompt>,
}

/// That of a run with one turn.
pub enum Prompt {
    Text(OsString),
    /// The CLI reads it, so it may have any length.
    Piped,
}

impl Words {
    pub(super) fn sort(self, grammar: &Grammar) -> Forwarded {
        let (mut flags, mut plain) = (Vec::new(), Vec::new());
        for run in self.runs {
            let mut run = run.into_iter().peekable();
            while let Some(word) = run.next() {
                if !is_flag(&word) {
                    plain.push(word);
                    continue;
                }
                let is_whole = word.as_bytes().contains(&b'=')
                    || grammar.switches.split_whitespace().any(|switch| word == switch);
                flags.push((word, run.next_if(|next| !is_whole && !is_flag(next))));
            }
        }
        let (command, prompt) = match plain.first() {
            Some(first) if grammar.commands.iter().any(|name| first == name) => (plain, None),
            Some(_) => (Vec::new(), Some(Prompt::Text(plain.join(OsStr::new(" "))))),
            None => (plain, (self.is_piped && self.verbatim.is_empty()).then_some(Prompt::Piped)),
        };
        Forwarded { command, flags, verbatim: self.verbatim, prompt }
    }
}

impl Forwarded {
    pub fn has(&self, names: &[&str]) -> bool {
        let mut words = self.flags.iter().map(|(flag, _)| flag).chain(&self.verbatim);
        words.any(|word| names.iter().any(|name| word == name))
    }

    /// Removes a flag that would replace one of ours, and returns its last value.
    pub fn take(&mut self, name: &str) -> Option<OsString> {
        let joined = |flag: &OsStr| {
            let value = flag.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
            Some(OsStr::from_bytes(value).to_owned())
        };
        let is_it = |(flag, value): &mut (OsString, Option<_>)| {
            (flag == name && value.is_some()) || joined(flag).is_some()
        };
        let (flag, value) = self.flags.extract_if(.., is_it).last()?;
        value.or_else(|| joined(&flag))
    }

    /// The command, our flags, and then the user's, which therefore win.
    pub fn around(&self, ours: impl IntoIterator<Item = String>) -> Vec<OsString> {
        let flags = self.flags.iter().flat_map(|(flag, value)| [flag].into_iter().chain(value));
        let theirs = flags.chain(&self.verbatim).cloned();
        let ours = ours.into_iter().map(OsString::from);
        self.command.iter().cloned().chain(ours).chain(theirs).collect()
    }
}

/// A sentence that starts with a dash is none.
fn is_flag(word: &OsStr) -> bool {
    let name = word.as_bytes().split(|&byte| byte == b'=').next().unwrap_or_default();
    name.len() > 1 && name[0] == b'-' && !name.iter().any(u8::is_ascii_whitespace)
}
