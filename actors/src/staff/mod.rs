//! Workers and oracles: guests that are hired for one job, and leave when it is done.
//!
//! They are members like any other, so they are restarted, adopted and shown like any other.
//! What sets them apart is an [`Assignment`](crate::spec::Assignment), which the steward minds.

mod dossier;
mod hire;
mod judge;
mod parting;
mod schedule;
mod steward;

pub use dossier::Dossier;
pub(crate) use hire::set_model;
pub use hire::{Hire, Job, WorkerJob};
pub use parting::{Parting, digest_path};
pub(crate) use steward::{Review, Steward};
