//! `honest-get`.

use std::iter;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nbs_store::honest::{Node, Value};
use serde::{Serialize, Serializer};

use super::console::{complain, conclude, parse, print, read};
use super::{EXIT_CODES, USAGE};
use crate::failure::Outcome;
use crate::tools::Run;

/// Print values from an Honest document, one to a line
#[derive(Parser)]
#[command(name = "honest-get", version, after_help = EXIT_CODES)]
pub struct Get {
    /// An Honest file, or - for standard input
    file: PathBuf,
    /// The variable to look in
    variable: String,
    /// As in `items.2.name` or `items 2 name`. After a scalar, the next word starts a new path.
    /// `.` is the variable itself
    #[arg(required = true, value_name = "PATH")]
    words: Vec<String>,
    /// Print each value as JSON, records and sequences included
    #[arg(long)]
    json: bool,
}

struct Json<'d>(Node<'d>);

impl Run for Get {
    const USAGE: u8 = USAGE;

    fn run(self) -> Outcome {
        conclude(|| self.print_values())
    }
}

impl Get {
    fn print_values(&self) -> Result<()> {
        let (source, name) = (read(&self.file)?, &self.variable);
        let document = parse(&source)?;
        let variable = document.variable(name).with_context(|| {
            format!("there is no variable {name:?}\nhelp: `honest-parse -v` lists them")
        })?;
        let mut missing = Vec::new();
        for (path, found) in follow(variable, &self.words) {
            let line = match found {
                _ if self.json => serde_json::to_string(&found.map(Json))?,
                Some(node) => {
                    if !node.value.is_scalar() {
                        complain([format!("warning: {path:?} is not a scalar: --json shows it")]);
                    }
                    node.to_string()
                }
                None => String::new(),
            };
            print(&(line + "\n"))?;
            missing.extend(found.is_none().then(|| format!("{path:?}")));
        }
        ensure!(
            missing.is_empty(),
            "`{name}` has no {}\nhelp: `honest-fmt` shows what it has",
            missing.join(", ")
        );
        Ok(())
    }
}

/// Each path that the words make, and what is there. A path ends at a scalar or a missing field.
fn follow<'d>(
    variable: Node<'d>,
    words: &[String],
) -> impl Iterator<Item = (String, Option<Node<'d>>)> {
    let mut words = words.iter();
    iter::from_fn(move || {
        let mut path = words.next()?.clone();
        let mut found = variable.get(&path);
        while let Some(node) = found.filter(|node| !node.value.is_scalar())
            && let Some(word) = words.next()
        {
            path = format!("{path}.{word}");
            found = node.get(word);
        }
        Some((path, found))
    })
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(node) = self;
        match node.value {
            Value::Boolean(boolean) => boolean.serialize(to),
            Value::Integer(integer) => integer.serialize(to),
            Value::Real(real) => real.serialize(to),
            Value::Char(character) => character.serialize(to),
            Value::String(text) => text.serialize(to),
            Value::Member(member) => member.serialize(to),
            Value::Record(_) => {
                to.collect_map(node.fields().map(|(name, node)| (name, Self(node))))
            }
            Value::Sequence(_) => to.collect_seq(node.elements().map(Self)),
        }
    }
}
