//! OTP supervision for actix, and processes that outlive their supervisor.

pub mod supervisor;
