//! `sb`: agents with a lasting identity. Each of its commands is a tool of its own.

pub mod memory;

/// The tool that `sb` followed by this word stands for.
pub fn tool_for(word: &str) -> Option<&'static str> {
    Some(match word {
        "doctor" => "nbs-doctor",
        "memory" => "nbs-memory",
        _ => return None,
    })
}
