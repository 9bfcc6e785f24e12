//! `nbs-ts-helper`, which keeps the runtime up, and `nbs-ts-sysctl`, which has systemd run that.

mod doctor;
mod helper;
mod revival;
mod sysctl;
mod systemd;
mod unit;

pub use helper::Helper;
pub use sysctl::Sysctl;
