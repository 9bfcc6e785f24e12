//! Tests that run the real agent CLIs against a mock model, with no network and no login.
//!
//! ```text
//! npm install --prefix tests/clis
//! cargo test --test real -- --ignored
//! ```

mod claude;
mod codex;
mod each;
mod endurance;
mod gemini;
mod guests;
mod harness;
mod init;
mod installed;
mod mcp;
mod mock;
mod puppet;
mod repl;
mod sandbox;
mod solo;
mod staff;
#[path = "../support/mod.rs"]
mod support;
