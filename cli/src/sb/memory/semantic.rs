//! Remembering and recalling, with embeddings if they are on. Neither depends on Ollama: what it
//! could not do comes back as a warning.

use nbs_store::identity::{Entry, Memory, Query, Result, Store};

use super::ollama::{BRIEF, Ollama};
use super::settings::Settings;

type Warning = Option<String>;

pub fn remember(store: &Store, entry: &Entry) -> Result<(i64, Warning)> {
    let id = store.remember(entry)?;
    let embedded = with_ollama(|ollama| {
        let vectors = ollama.embed(&[passage(entry)], BRIEF)?;
        Ok(store.save_vectors(&Vec::from_iter([id].into_iter().zip(vectors)))?)
    });
    let warn = |error| format!("it has no embedding until `sb memory backfill`: {error:#}");
    Ok((id, embedded.err().map(warn)))
}

pub fn recall(store: &Store, query: &Query) -> Result<(Vec<Memory>, Warning)> {
    query.check()?;
    let (meaning, warning) = match query.text.trim() {
        "" => (None, None),
        text => match with_ollama(|ollama| ollama.embed_query(text)) {
            Ok(meaning) => (meaning, None),
            Err(error) => (None, Some(format!("searched by text alone: {error:#}"))),
        },
    };
    Ok((store.recall(query, meaning.as_ref())?, warning))
}

pub fn receipt(id: i64, entry: &Entry) -> String {
    match &entry.agent_id {
        Some(agent) => format!("Remembered as memory {id}, private to {agent}."),
        None => format!("Remembered as memory {id}, shared by all agents."),
    }
}

/// What is embedded. The summary is first, since Ollama cuts what a model has no room for.
pub fn passage(Entry { summary, content, .. }: &Entry) -> String {
    summary.as_ref().map_or_else(|| content.clone(), |summary| format!("{summary}\n{content}"))
}

fn with_ollama<T>(work: impl FnOnce(&Ollama) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    let settings = Settings::load()?;
    settings.are_on()?.then(|| work(&settings.ollama()?)).transpose()
}
