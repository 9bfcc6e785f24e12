//! Gemini's transcripts: a header, then messages and edits to the list of them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::backend::Logged;
use crate::status::Tokens;

/// A user's message that starts so does not make a conversation.
const NOT_PROMPTS: [&str; 4] = ["<session_context>", "<hook_context>", "/", "?"];

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Line {
    /// It replaces an earlier one with its id.
    Message(Message),
    Header {
        session_id: String,
    },
    /// Removes that message and all later ones.
    Rewind {
        #[serde(rename = "$rewindTo")]
        id: String,
    },
    Patch {
        #[serde(rename = "$patch")]
        patch: Patch,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Patch {
    remove_ids: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    r#type: String,
    #[serde(default)]
    content: Value,
    #[serde(default)]
    tool_calls: Vec<ToolCall>,
    tokens: Option<Usage>,
}

#[derive(Deserialize)]
struct ToolCall {
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    /// Those that were cached included.
    input: u64,
    cached: u64,
    tool: u64,
    output: u64,
    thoughts: u64,
}

pub fn usage(line: &[u8]) -> Option<Logged> {
    let Message { id, tokens, .. } = serde_json::from_slice(line).ok()?;
    let Usage { input, cached, tool, output, thoughts } = tokens?;
    let tokens =
        Tokens { input: input.saturating_sub(cached) + tool, cached, output: output + thoughts };
    Some(Logged::Usage { id, tokens })
}

/// The subagents' transcripts are in a directory with the conversation's id for its name.
pub fn with_subagents(named: &Path) -> Vec<PathBuf> {
    let subagents = id_of(named).into_iter().flat_map(|id| entries(named.with_file_name(id)));
    subagents.chain([named.into()]).collect()
}

pub fn is_in_tool(transcript: &Path) -> bool {
    let spoken = lines(transcript).filter_map(|line| match line {
        Line::Message(message) if matches!(&*message.r#type, "user" | "gemini") => Some(message),
        _ => None,
    });
    let is_running = |call: &ToolCall| !matches!(&*call.status, "success" | "error" | "cancelled");
    spoken.last().is_some_and(|message| message.tool_calls.iter().any(is_running))
}

/// `None` if the conversation has no transcript.
pub fn can_resume(projects: &Path, id: &str) -> Option<bool> {
    let suffix = format!("-{}.jsonl", id.get(..8)?);
    let transcripts = entries(projects.into()).flat_map(|project| entries(project.join("chats")));
    let own = transcripts.filter(|path| {
        path.to_string_lossy().ends_with(&suffix) && id_of(path).is_some_and(|its| its == id)
    });
    own.map(|path| has_conversation(lines(&path))).max()
}

fn has_conversation(lines: impl Iterator<Item = Line>) -> bool {
    let mut kept: Vec<(String, bool)> = Vec::new();
    for line in lines {
        match line {
            Line::Message(message) => kept.push((message.id.clone(), message.is_conversation())),
            Line::Rewind { id } => {
                kept.truncate(kept.iter().position(|(its, _)| *its == id).unwrap_or(0));
            }
            Line::Patch { patch } => kept.retain(|(id, _)| !patch.remove_ids.contains(id)),
            Line::Header { .. } => {}
        }
    }
    kept.iter().any(|(_, is_conversation)| *is_conversation)
}

impl Message {
    fn is_conversation(&self) -> bool {
        let text = self.content.as_str().or(self.content[0]["text"].as_str());
        match (self.r#type.as_str(), text.unwrap_or_default().trim()) {
            ("gemini", text) => !text.is_empty() || !self.tool_calls.is_empty(),
            ("user", text) if !text.is_empty() => {
                !NOT_PROMPTS.iter().any(|start| text.starts_with(start))
            }
            _ => false,
        }
    }
}

fn id_of(transcript: &Path) -> Option<String> {
    match lines(transcript).next()? {
        Line::Header { session_id } => Some(session_id),
        _ => None,
    }
}

fn lines(transcript: &Path) -> impl Iterator<Item = Line> + use<> {
    let lines =
        File::open(transcript).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok())
}

fn entries(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conversation_is_what_removals_leave() {
        let context = r#"{"id":"a","type":"user","content":[{"text":"<session_context>"}]}"#;
        let prompt = r#"{"id":"b","type":"user","content":[{"text":"go"}]}"#;
        for (lines, expected) in [
            (&[context][..], false),
            (&[context, prompt], true),
            (&[context, prompt, r#"{"$rewindTo":"b"}"#], false),
            (&[context, prompt, r#"{"$patch":{"removeIds":["b"]}}"#], false),
            (&[context, prompt, r#"{"$patch":{"removeIds":["a"]}}"#], true),
        ] {
            let parsed = lines.iter().map(|line| serde_json::from_str(line).unwrap());
            assert_eq!(has_conversation(parsed), expected, "{lines:?}");
        }
    }

    #[test]
    fn cached_input_is_counted_apart_and_thoughts_as_output() {
        let line = br#"{"id":"a","type":"gemini","tokens":{"input":100,"output":10,"cached":40,"thoughts":5}}"#;
        let tokens = Tokens { input: 60, cached: 40, output: 15 };
        assert_eq!(usage(line), Some(Logged::Usage { id: "a".into(), tokens }));
    }
}
