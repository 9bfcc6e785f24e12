//! OTP supervision for actix, and processes that outlive their supervisor.
//!
//! The two halves can be used apart:
//!
//! - [`supervisor`] is OTP's supervisor: a pure state machine, and an actor that runs other actors
//!   by it and restarts them after a panic.
//! - [`site`], [`guardian`], [`daemon`] and [`holder`] keep a daemon alive, and keep the programs
//!   that it runs alive and owned while it is not. [`control`] is that daemon's socket.

/// As `eprintln!`, which would panic on a full disk.
macro_rules! complain {
    ($($text:tt)*) => {
        _ = std::io::Write::write_all(&mut std::io::stderr(), (format!($($text)*) + "\n").as_bytes())
    };
}

pub mod alarm;
pub mod brood;
pub mod control;
pub mod daemon;
pub mod errand;
pub mod guardian;
pub mod holder;
pub mod incumbent;
pub mod lane;
pub mod linux;
pub mod log;
pub mod signals;
pub mod site;
pub mod ssh;
pub mod supervisor;
pub mod tunnel;
pub mod watch;
pub mod wire;
