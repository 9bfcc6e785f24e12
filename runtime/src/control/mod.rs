//! The daemon's control socket.
//!
//! A client sends its protocol version and one request. The daemon says whether it accepts, and
//! the rest of the connection belongs to that request. Only the owner's processes are served.

mod client;
mod server;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use client::{Call, CallError, IfAbsent};
pub use server::{Caller, Server, Service};

pub trait Protocol: 'static {
    /// Client and daemon must have the same.
    const VERSION: u32;
    type Request: Serialize + DeserializeOwned;
    type Response: Serialize + DeserializeOwned;
}

/// The daemon's first message. Every version must be able to read it.
#[derive(Serialize, Deserialize)]
enum Greeting {
    Accepted,
    OtherVersion { version: u32, pid: u32 },
    Refused(String),
}
