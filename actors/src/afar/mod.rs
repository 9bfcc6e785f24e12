//! Agents on other machines.
//!
//! Such an agent is the one member of an *outpost*: a team of its own, under that machine's
//! runtime, with a chat that mirrors ours. Here a link actor stands in for its agent and sidecar.
//! It runs `nbs link` there through `ssh`, says how things should be, and hears how they are.
//! Nothing depends on one connection: each begins with the whole of the orders.

mod contact;
mod dial;
mod link;
mod messages;
mod post;

pub(crate) use dial::relay;
pub use dial::ssh_to;
pub(crate) use link::{Link, Refresh};
pub use messages::*;
