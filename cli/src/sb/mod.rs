//! `sb`: agents with a lasting identity. Each of its commands is a tool of its own.

pub mod agent;
pub mod hooks;
pub mod init;
pub mod launch;
pub mod memory;
pub mod mission;
pub mod permissions;
mod presence;
mod rows;
pub mod session;
pub mod settings;
pub mod studio;

/// The original's commands that we do not have.
pub const ABSENT: [&str; 4] = ["auth", "workspace", "chat", "alpha"];

/// The tool that `sb` followed by this word stands for.
pub fn tool_for(word: &str) -> Option<&'static str> {
    Some(match word {
        "awaken" => "nbs-awaken",
        "agent" => "nbs-agent",
        "mission" => "nbs-mission",
        "session" => "nbs-session",
        "doctor" => "nbs-doctor",
        "memory" => "nbs-memory",
        "init" => "nbs-init",
        "studio" | "ws" => "nbs-studio",
        "hooks" => "nbs-hooks",
        "permissions" => "nbs-permissions",
        _ => return None,
    })
}
