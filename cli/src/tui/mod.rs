//! What the full-screen tools share: the terminal, the colours, and text that is safe to draw.

mod console;
pub mod editor;
pub mod history;
pub mod jobs;
pub mod mailbox;
pub mod text;
pub mod theme;
pub mod watch;

pub use console::{Console, Input};
