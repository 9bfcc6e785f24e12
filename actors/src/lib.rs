//! The actors of a team, its spec and the control protocol.
//!
//! ```text
//! root (one_for_one)
//! ├─ control server
//! ├─ loose session (rest_for_one)    session, keeper
//! └─ team (one_for_one)
//!    ├─ chat, bus, inbox, registry
//!    ├─ steward                  reaps workers and oracles, and starts oracles
//!    ├─ team                     supervises the members' processes, by the spec
//!    └─ member (rest_for_one)    session, agent, sidecar; or, on another machine, session, link
//! ```
//!
//! Any actor may be restarted at any time. Each catches up when it starts, from the files, from
//! its holder or from the actors before it, and no process notices.

pub mod afar;
mod agent;
mod backend;
mod clock;
pub mod events;
pub mod home;
pub mod identity;
pub mod login;
pub mod loose;
mod mail;
pub mod protocol;
pub mod runtime;
mod service;
pub mod session;
mod sidecar;
pub mod spec;
pub mod staff;
pub mod status;
pub mod studio;
mod team;
pub mod toolbox;
mod work;

pub use backend::{solo, stream};
pub use mail::Sender;
pub use sidecar::envelope::{Envelope, quote};

pub use mail::SIDECAR_HANDLE;
