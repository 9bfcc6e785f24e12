//! The files that a team shares: chat, bus, tasks, claims, decision log and Honest documents.
//!
//! Files are the truth, and this crate is the one piece of code that writes them. It is plain
//! blocking code that behaves the same with or without a runtime.

pub mod accounts;
pub mod bus;
pub mod chat;
pub mod claims;
mod clock;
mod database;
pub mod file;
pub mod honest;
pub mod hub;
pub mod identity;
mod lock;
pub mod scribe;
pub mod tasks;
pub mod text;
pub mod workers;
