//! The tools that work on another machine, through ssh or through a session that is logged in.

mod build;
mod call;
mod chat;
mod claude;
mod edit;
mod frame;
mod git;
mod job;
mod path;
mod read;
mod report;
mod run;
mod session;
mod show;
mod staging;

pub use build::Build;
pub use call::{Call, Reply};
pub use chat::Chat;
pub use claude::{Claude, nbs_claude_on};
pub use edit::Edit;
pub use git::Git;
pub use path::command;
pub use read::Read;
pub use report::{Diff, Status};
pub use run::Once;
pub use session::Login;
