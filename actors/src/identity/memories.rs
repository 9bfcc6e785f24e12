//! Memories as a model is shown them: quoted, and within a bound.

use std::collections::HashSet;

use nbs_store::identity::{AgentId, Entry, Memory, Query, Result, Salience, Store};

use super::Cue;
use crate::sidecar::envelope::quote;

/// In bytes, as are the others, for the critical and high memories together.
const MAX_SALIENT: usize = 8000;
const MAX_CRITICAL: usize = 1000;
const MAX_OTHER: usize = 200;

/// The critical and high memories by topic, and then the newest of the rest.
pub fn digest(store: &Store, agent: &AgentId, cue: Cue) -> Result<String> {
    let newest = |salience, is_trusted_only| {
        let limit = Query::MAX_LIMIT;
        store.recall(&Query { salience, is_trusted_only, limit, ..Query::by(Some(agent)) }, None)
    };
    let (mut salient, mut seen) = (Vec::new(), HashSet::new());
    // What members share gets the room that is left, or they could crowd out all else.
    for is_trusted_only in [true, false] {
        for salience in [Salience::Critical, Salience::High] {
            salient.extend(newest(Some(salience), is_trusted_only)?);
        }
    }
    salient.retain(|memory| seen.insert(memory.id));
    let (mut text, shown) = by_topic(&salient);
    if shown.len() < salient.len() {
        text += "[nbs] More of high salience did not fit: `recall` finds them.\n";
    }
    let count = match cue {
        Cue::Start => 5,
        Cue::Compaction => 10,
    };
    let rest = newest(None, false)?.into_iter().filter(|memory| !shown.contains(&memory.id));
    let rest: String = rest.take(count).map(|memory| brief(&memory)).collect();
    if !rest.is_empty() {
        text += &format!("[nbs] The newest:\n{rest}");
    }
    Ok(if text.is_empty() { text } else { format!("\n## Your memories\n\n{text}") })
}

/// With all of its fields, as far as `limit` bytes go.
pub fn memory_in_full(memory: &Memory, limit: usize) -> String {
    let Entry { content, summary, topics, metadata, .. } = &memory.entry;
    let fields = [
        ("Topics", (!topics.is_empty()).then(|| topics.join(", "))),
        ("Summary", summary.clone()),
        ("Metadata", metadata.as_ref().map(|it| serde_json::json!(it).to_string())),
    ];
    let fields = fields.into_iter().filter_map(|(name, it)| Some(format!("\n{name}: {}", it?)));
    show(memory, &fields.fold(content.trim_end().to_owned(), |text, it| text + &it), limit)
}

/// As many as fit, the first first, with their ids.
fn by_topic(memories: &[Memory]) -> (String, Vec<i64>) {
    let mut groups: Vec<(&Option<String>, String)> = Vec::new();
    let (mut room, mut shown) = (MAX_SALIENT, Vec::new());
    for memory in memories {
        let key = &memory.entry.topic_key;
        let group = groups.iter().position(|(other, _)| *other == key);
        let heading =
            if group.is_none() { heading(&memory.entry, memories) } else { String::new() };
        let item = heading + &brief(memory);
        let Some(left) = room.checked_sub(item.len()) else { break };
        match group {
            Some(index) => groups[index].1 += &item,
            None => groups.push((key, item)),
        }
        room = left;
        shown.push(memory.id);
    }
    (groups.into_iter().map(|(_, text)| text).collect(), shown)
}

/// For the group that starts with `first`.
fn heading(first: &Entry, memories: &[Memory]) -> String {
    let Some(name) = &first.topic_key else { return "[nbs] With no topic:\n".into() };
    let summaries = memories
        .iter()
        .map(|it| &it.entry)
        .filter(|it| it.topic_key == first.topic_key && it.topic_summary.is_some());
    let source = summaries.max_by_key(|it| (it.created_at, &it.topic_summary)).unwrap_or(first);
    let text = source.topic_summary.as_ref().map_or(name.clone(), |it| format!("{name}: {it}"));
    format!("[nbs] On the topic{}:\n{}", byline(source), quote(text.as_bytes(), MAX_OTHER).0)
}

fn byline(entry: &Entry) -> String {
    entry.author.as_ref().map_or(String::new(), |it| format!(", by {it}"))
}

/// Its content if that fits, and otherwise its summary, if it has one.
fn brief(memory: &Memory) -> String {
    let Entry { content, summary, salience, .. } = &memory.entry;
    let limit = if *salience == Salience::Critical { MAX_CRITICAL } else { MAX_OTHER };
    show(memory, summary.as_ref().filter(|_| content.len() > limit).unwrap_or(content), limit)
}

fn show(Memory { id, entry }: &Memory, text: &str, limit: usize) -> String {
    let (body, is_cut) = quote(text.as_bytes(), limit);
    let scope = if entry.agent_id.is_some() { "private" } else { "shared" };
    let author = byline(entry);
    let date = entry.created_at.unwrap_or_default().strftime("%F");
    let cut = if is_cut { ", cut short" } else { "" };
    format!("[nbs] Memory {id} ({}, {scope}{author}, {date}{cut}):\n{body}", entry.salience)
}
