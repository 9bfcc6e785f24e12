//! The actors of a team, its spec and the control protocol.

pub mod spec;
