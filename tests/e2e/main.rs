//! End-to-end tests through the real binary.

mod scripts;
#[path = "../support/mod.rs"]
mod support;

mod attach;
mod bus;
mod chaos;
mod chat;
mod commands;
mod hygiene;
mod legacy;
mod mcp;
mod notices;
mod ownership;
#[cfg(debug_assertions)]
mod panics;
mod posting;
mod recovery;
mod socket;
mod supervision;
mod up;
