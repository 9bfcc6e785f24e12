//! OTP's supervisor.
//!
//! [`Tree`] holds the rules and does no I/O, so it can govern anything that starts and stops.
//! [`Supervisor`] applies it to actors. Beyond OTP, a child may have a [`Budget`] with backoff and
//! a cool-off, and children with no order between them start and stop in parallel.

mod actor;
mod child;
mod policy;
mod shape;
mod slot;
#[cfg(test)]
mod tests;
mod tree;

pub use actor::{AddChildren, RemoveChild, RestartChild, Supervisor};
pub use child::Child;
pub use policy::{Backoff, Budget, Exhausted, Exit, Intensity, Policy, Restart, Strategy};
pub use shape::{Group, Leaf, Node};
pub use slot::Slot;
pub use tree::{Effect, Event, Goal, Phase, Tree};
