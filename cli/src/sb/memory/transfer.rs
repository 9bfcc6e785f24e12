//! `sb memory export` and `import`: a memory to a line, as JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nbs_store::file;
use nbs_store::identity::{AgentId, Entry, Store};
use serde_json::{Map, Value};

use crate::failure::{Failure, INVALID};

const PAGE: u32 = 1000;
const MAX_BATCH: usize = 512 << 10;
/// Room for the largest memory with every character escaped.
const MAX_LINE: u64 = 1 << 20;

/// With an agent, only what it can see. A file is made, and never replaced.
pub fn export(store: &Store, agent: Option<&AgentId>, path: Option<&Path>) -> Result<()> {
    let Some(path) = path else { return write(store, agent, io::stdout().lock()) };
    let new = file::private().create_new(true).open(path);
    let new = new.with_context(|| format!("cannot create {}", path.display()))?;
    let written = write(store, agent, &new).and_then(|()| Ok(new.sync_all()?));
    written.inspect_err(|_| drop(std::fs::remove_file(path)))
}

/// With an agent, only what it could have remembered.
pub fn import(store: &Store, agent: Option<&AgentId>, path: Option<&Path>) -> Result<(), Failure> {
    let entries = match path {
        Some(path) => (File::open(path).map_err(anyhow::Error::from))
            .and_then(|it| read(BufReader::new(it), agent))
            .with_context(|| format!("cannot import {}", path.display())),
        None => read(io::stdin().lock(), agent),
    };
    let entries = entries.map_err(|error| Failure::new(INVALID, error))?;
    let new = match store.is_remote() {
        true => batches(&entries).map(|it| store.import_memories(it)).sum::<Result<_, _>>()?,
        false => store.import_memories(&entries)?,
    };
    Ok(writeln!(io::stdout(), "Imported {new}; {} were here already.", entries.len() - new)?)
}

/// A server takes only so much at once.
fn batches(entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    let mut bytes = 0;
    entries.chunk_by(move |_, next| {
        bytes += serde_json::json!(next).to_string().len();
        let fits = bytes < MAX_BATCH;
        bytes = if fits { bytes } else { 0 };
        fits
    })
}

fn write(store: &Store, agent: Option<&AgentId>, out: impl Write) -> Result<()> {
    let (mut out, mut last) = (BufWriter::new(out), 0);
    loop {
        let page = store.memories_after(last, PAGE)?;
        let Some(newest) = page.last() else { return Ok(out.flush()?) };
        last = newest.id;
        for memory in page.iter().filter(|memory| is_open_to(agent, &memory.entry)) {
            writeln!(out, "{}", serde_json::to_string(&memory.entry)?)?;
        }
    }
}

fn read(mut input: impl BufRead, agent: Option<&AgentId>) -> Result<Vec<Entry>> {
    let (mut entries, mut line) = (Vec::new(), Vec::new());
    for number in 1.. {
        line.clear();
        if input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let entry = parse(&line, agent);
        entries.extend(entry.with_context(|| format!("line {number} is refused, so all are"))?);
    }
    Ok(entries)
}

fn parse(line: &[u8], agent: Option<&AgentId>) -> Result<Option<Entry>> {
    ensure!((line.len() as u64) < MAX_LINE, "it is longer than any memory");
    let line = str::from_utf8(line)?.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    let mut fields: Map<String, Value> = serde_json::from_str(line)?;
    // As `recall --json` gives. It means nothing in another store.
    fields.remove("id");
    let mut entry: Entry = serde_json::from_value(fields.into())?;
    entry.check()?;
    ensure!(is_open_to(agent, &entry), "it is another agent's\nhelp: import it as the user");
    entry.author = agent.cloned().or(entry.author);
    Ok(Some(entry))
}

fn is_open_to(agent: Option<&AgentId>, entry: &Entry) -> bool {
    agent.zip(entry.agent_id.as_ref()).is_none_or(|(agent, owner)| agent == owner)
}
