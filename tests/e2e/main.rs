//! End-to-end tests through the real binary.

mod scripts;
#[path = "../support/mod.rs"]
mod support;
#[cfg(debug_assertions)]
mod tasks;
mod toy;

mod access;
mod attach;
mod bootstrap;
mod bus;
mod chaos;
mod chat;
mod chat_terminal;
mod commands;
mod damage;
mod dashboard;
#[cfg(debug_assertions)]
mod described;
mod doctor;
mod documents;
mod guests;
mod help;
mod honest;
mod hub;
mod hygiene;
mod inbox;
mod init;
mod launch;
mod legacy;
mod logs;
mod machines;
mod mcp;
mod mcp_http;
mod memory;
mod mission;
mod notices;
mod oracles;
#[cfg(debug_assertions)]
mod oversight;
mod ownership;
#[cfg(debug_assertions)]
mod panics;
mod posting;
mod progress;
mod recovery;
mod remote;
mod repl;
mod report;
mod scribe;
mod serve;
mod service;
mod session_end;
mod setup;
mod shortage;
mod socket;
mod ssh;
mod stores;
mod studios;
mod supervision;
mod ts;
mod up;
mod viewer;
#[cfg(debug_assertions)]
mod waking;
mod web;
mod workers;
