//! Tasks and claims, tied to supervision: they last as long as their holder is meant to run.
//!
//! Nothing is remembered here. The files are compared with how the members stand, so a new runtime
//! makes up for whatever happened while there was none.

mod clerk;
mod overview;
mod settle;

pub(crate) use clerk::{Clerk, Moved, Remind};
pub(crate) use overview::Overview;
pub(crate) use settle::Departure;
