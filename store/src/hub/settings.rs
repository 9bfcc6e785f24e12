//! A file of `key=value` lines. Comments and keys that we do not know are kept as they are.

use std::path::PathBuf;

use crate::file::{self, Doing};
use crate::text;

/// The spellings of one key, the present one first.
pub type Key<'a> = &'a [&'a str];

pub struct Settings {
    pub path: PathBuf,
    lines: Vec<String>,
}

impl Settings {
    /// A file that is not there is empty.
    pub fn load(path: PathBuf) -> Result<Self, file::Error> {
        let lines = text::lines(&file::read_text(&path)?).map(String::from).collect();
        Ok(Self { path, lines })
    }

    pub fn save(&self) -> Result<(), file::Error> {
        file::replace(&self.path, (self.lines.join("\n") + "\n").as_bytes())
            .doing("write", &self.path)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines.iter().filter_map(|line| pair(line))
    }

    pub fn get(&self, key: Key) -> Option<&str> {
        key.iter().find_map(|name| Some(self.pairs().find(|(own, _)| own == name)?.1))
    }

    /// Keeps the file's spelling, so that whatever wrote it can still read it.
    pub fn set(&mut self, key: Key, value: impl ToString) {
        let (value, is_known) = (value.to_string(), self.get(key).is_some());
        for line in &mut self.lines {
            if let Some((name, _)) = pair(line).filter(|(name, _)| key.contains(name)) {
                *line = format!("{name}={value}");
            }
        }
        if !is_known {
            self.add(key[0], &value);
        }
    }

    /// For a key that may have many values.
    pub fn add(&mut self, name: &str, value: &str) {
        self.lines.push(format!("{name}={value}"));
    }
}

fn pair(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}
