//! Our rules for Gemini's policy engine. They share a tier with the user's, where the higher
//! priority wins: our allows have the lowest, and our denies the highest.

use toml::toml;

use crate::backend::AUTO_DENIED;
use crate::backend::harmless::{HARMLESS_COMMANDS, MCP_SERVER};
use crate::spec::Permissions;

pub fn of(permissions: Permissions) -> String {
    let mut rules = vec![our_server()];
    match permissions {
        Permissions::Ask => rules.push(toml! {
            toolName = "run_shell_command"
            commandPrefix = (HARMLESS_COMMANDS.to_vec())
            decision = "allow"
            priority = 0
        }),
        Permissions::Auto => rules.extend([
            toml! {
                toolName = "run_shell_command"
                commandPrefix = (AUTO_DENIED.to_vec())
                decision = "deny"
                priority = 999
                denyMessage = "This reaches beyond the project. Ask the operator in the chat."
            },
            // Without a pattern, it still asks about such commands as `rm -rf`.
            toml! {
                toolName = "run_shell_command"
                commandRegex = "."
                decision = "allow"
                priority = 0
                allowRedirection = true
                allowCommandSubstitution = true
            },
        ]),
        Permissions::Dangerous => {}
    }
    toml! { rule = rules }.to_string()
}

pub fn of_solo() -> String {
    toml! { rule = (vec![our_server()]) }.to_string()
}

/// Gemini does not offer a tool that is always denied.
pub fn of_no_tools() -> String {
    let mut ours = our_server();
    ours["priority"] = 999.into();
    let others = toml! {
        toolName = "*"
        decision = "deny"
        priority = 998
    };
    toml! { rule = (vec![ours, others]) }.to_string()
}

fn our_server() -> toml::Table {
    toml! {
        toolName = "*"
        mcpName = MCP_SERVER
        decision = "allow"
        priority = 0
    }
}
