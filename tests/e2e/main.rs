//! End-to-end tests through the real binary.

mod bus;
mod chat;
