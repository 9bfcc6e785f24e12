//! `sb document`: a workspace's shared documents, and those that say who its agents are.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{Parser, Subcommand};
use nbs_store::identity::{self, AgentId, Document, DocumentKind, Store};
use nbs_store::text::printable;

use super::agent::sender;
use super::presence::{Census, coded};
use super::rows::{self, plain, quiet};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
use crate::tui::text::age;

/// Well past what the store takes.
const MAX_INPUT: u64 = 1 << 20;

/// Keep the documents that a workspace's people and agents share
#[derive(Parser)]
#[command(name = "nbs-document", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 2 no such document, 4 invalid arguments")]
pub struct Command {
    /// Instead, those that every agent is given at each start: self, soul, values, process, user
    /// and heartbeat
    #[arg(long, global = true)]
    identity: bool,
    /// Instead, this agent's own identity documents
    #[arg(short, long, global = true)]
    agent: Option<AgentId>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the documents
    List {
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Print a document
    Show {
        /// As `list` gives it
        name: String,
    },
    /// Make or replace a document
    Save {
        /// Letters, digits and ._-/:
        name: String,
        /// Its text [default: standard input]
        file: Option<PathBuf>,
    },
    /// Delete a document
    Remove {
        /// As `list` gives it
        name: String,
    },
}

impl Run for Command {
    fn run(self) -> Outcome {
        let census = Census::open()?;
        let done = match self.identity || self.agent.is_some() {
            true => self.action.on_identity(&census, self.agent),
            false => self.action.on_shared(&census.store),
        };
        done.map(|()| ExitCode::SUCCESS).map_err(coded)
    }
}

impl Action {
    fn on_shared(self, store: &Store) -> Result<(), Failure> {
        match self {
            Self::List { json: true } => rows::print_json(store.papers()?)?,
            Self::List { .. } => {
                let table = store.papers()?.into_iter().map(|it| {
                    let saved = format!("{}, {}", it.author, age(it.updated_at));
                    vec![plain(it.name), size(it.bytes as usize), quiet(saved)]
                });
                list(table.collect())?;
            }
            Self::Show { name } => show(&store.paper(&name)?.text)?,
            Self::Save { name, file } => {
                store.save_paper(&name, &read(file.as_deref())?, &sender()?)?;
            }
            Self::Remove { name } => store.remove_paper(&name)?,
        }
        Ok(())
    }

    /// With no agent, on those that all share.
    fn on_identity(self, census: &Census, agent: Option<AgentId>) -> Result<(), Failure> {
        let agent = agent.map(|agent| census.known(agent)).transpose()?;
        let mut documents = census.store.documents(agent.as_ref())?;
        documents.retain(|document| document.is_shared == agent.is_none());
        let save = |kind, text: &str| match sender()?.agent() {
            Some(own) if Some(own) != agent.as_ref() => Err(Failure::new(
                INVALID,
                anyhow!("`{own}` may write only its own identity\nhelp: ask your user to"),
            )),
            _ => Ok(census.store.save_document(agent.as_ref(), kind, text)?),
        };
        match self {
            Self::List { json: true } => rows::print_json(documents)?,
            Self::List { .. } => {
                let row = |it: &Document| vec![plain(it.kind.as_str()), size(it.text.len())];
                list(documents.iter().map(row).collect())?;
            }
            Self::Show { name } => show(&find(&documents, name.parse()?)?.text)?,
            Self::Save { name, file } => save(name.parse()?, &read(file.as_deref())?)?,
            Self::Remove { name } => save(find(&documents, name.parse()?)?.kind, "")?,
        }
        Ok(())
    }
}

fn find(documents: &[Document], kind: DocumentKind) -> identity::Result<&Document> {
    documents.iter().find(|document| document.kind == kind).ok_or_else(|| {
        identity::Error::NotFound(format!(
            "there is no document `{kind}`\nhelp: `list` shows those that there are"
        ))
    })
}

fn list(table: Vec<Vec<rows::Cell>>) -> io::Result<()> {
    rows::print(if table.is_empty() { vec!["No documents.".into()] } else { rows::columns(table) })
}

fn size(bytes: usize) -> rows::Cell {
    plain(format!("{bytes} bytes"))
}

/// A pipe gets it as it is, so that it can be edited and saved again.
fn show(text: &str) -> io::Result<()> {
    match io::IsTerminal::is_terminal(&io::stdout()) {
        true => writeln!(io::stdout(), "{}", printable(text.trim_end().as_bytes())),
        false => io::stdout().write_all(text.as_bytes()),
    }
}

fn read(file: Option<&Path>) -> Result<String, Failure> {
    let read = || {
        let input: Box<dyn Read> = match file.filter(|path| *path != "-") {
            Some(path) => Box::new(
                File::open(path).with_context(|| format!("cannot open {}", path.display()))?,
            ),
            None => Box::new(io::stdin()),
        };
        let mut bytes = Vec::new();
        input.take(MAX_INPUT).read_to_end(&mut bytes).context("cannot read the document")?;
        anyhow::ensure!(
            bytes.len() < MAX_INPUT as usize,
            "the document is too long\nhelp: shorten it"
        );
        String::from_utf8(bytes).ok().context("the document is not UTF-8\nhelp: give it as text")
    };
    read().map_err(|error| Failure::new(INVALID, error))
}
