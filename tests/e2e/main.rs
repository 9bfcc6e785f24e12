//! End-to-end tests through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod bus;
mod chat;
mod notices;
