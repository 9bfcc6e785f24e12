//! The team spec: what a user's TOML file means once it is checked and its defaults are filled in.

mod model;

pub use model::*;
