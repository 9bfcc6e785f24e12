//! `sb`: agents with a lasting identity. Each of its commands is a tool of its own.

pub mod hooks;
pub mod init;
pub mod launch;
pub mod memory;
pub mod permissions;
pub mod settings;
pub mod studio;

/// The tool that `sb` followed by this word stands for.
pub fn tool_for(word: &str) -> Option<&'static str> {
    Some(match word {
        "awaken" => "nbs-awaken",
        "doctor" => "nbs-doctor",
        "memory" => "nbs-memory",
        "init" => "nbs-init",
        "studio" | "ws" => "nbs-studio",
        "hooks" => "nbs-hooks",
        "permissions" => "nbs-permissions",
        _ => return None,
    })
}
