//! The conversations that a launch could resume.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use nbs_actors::home::Home;
use nbs_actors::studio::Resolved;
use nbs_store::identity::{Host, Session};
use nbs_store::text::printable;
use serde_json::json;

use crate::failure::Outcome;
use crate::sb::chat::transcript;

/// Those of this agent and backend in this directory, the latest first.
pub fn print(found: &Resolved, cwd: &Path, as_json: bool) -> Outcome {
    let (agent, backend) = (&found.agent, found.backend.name());
    let home = Home::from_environment()?;
    let mut sessions = home.identities()?.sessions(Some(agent), u32::MAX)?;
    sessions.sort_by_key(|session| std::cmp::Reverse(session.active_at));
    let mut seen = HashSet::new();
    sessions.retain(|session| {
        matches!(session.host, Host::Process { .. })
            && !transcript::path_of(&home, &session.id).exists()
            && session.backend == backend
            && Path::new(&session.directory) == cwd
            && session.conversation.clone().is_some_and(|id| seen.insert(id))
    });

    let mut out = io::stdout().lock();
    if as_json {
        let describe = |Session { id, conversation, active_at, note, .. }: &Session| json!({"session": id, "conversation": conversation, "active_at": active_at, "note": note});
        let candidates: Vec<_> = sessions.iter().map(describe).collect();
        let all = json!({"agent": agent, "backend": backend, "candidates": candidates});
        crate::json::write_line(&mut out, &all)?;
        return Ok(ExitCode::SUCCESS);
    }
    if sessions.is_empty() {
        writeln!(out, "{agent} has no {backend} conversation to resume here.")?;
    }
    for Session { conversation, active_at, note, .. } in sessions {
        let [conversation, note] = [conversation, note].map(Option::unwrap_or_default);
        let line = format!("{conversation}  {active_at:.0}  {note}").replace('\n', " ");
        writeln!(out, "{}", printable(line.trim_end().as_bytes()))?;
    }
    Ok(ExitCode::SUCCESS)
}
