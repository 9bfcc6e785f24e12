//! The tools that work on another machine, through ssh or through a session that is logged in.

mod call;
mod chat;
mod claude;
mod edit;
mod frame;
mod git;
mod path;
mod read;
mod run;
mod show;
mod staging;

pub use chat::Chat;
pub use claude::{Claude, nbs_claude_on};
pub use edit::Edit;
pub use git::Git;
pub use read::Read;
pub use run::Once;

const TIMED_OUT: u8 = 3;
