//! The commands: each parses, calls and prints.
//!
//! One program answers to every tool name, by the name it is called under or by its first
//! argument: `nbs chat send` is `nbs-chat send`.

mod bootstrap;
mod bus;
mod chat;
mod chat_terminal;
mod claim;
mod client;
mod consent;
mod dashboard;
mod doctor;
mod failure;
mod guest;
mod help;
mod honest;
mod hook;
mod hub;
mod json;
mod link;
mod logs;
mod markdown;
mod mcp;
mod output;
mod progress;
mod project;
mod remote;
mod sb;
mod scribe;
mod serve;
mod service;
mod session_end;
mod setup;
mod style;
mod task;
mod team;
mod tools;
mod ts;
mod tui;
mod upgrade;
mod viewer;
mod workers;

use std::process::ExitCode;

/// Runs the tool that the command line names.
pub fn main() -> ExitCode {
    match tools::run(std::env::args_os().collect()) {
        Ok(code) => code,
        Err(failure) => failure.report(),
    }
}
