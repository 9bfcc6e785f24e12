//! OTP's supervisor.

mod policy;

pub use policy::*;
