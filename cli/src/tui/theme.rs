//! The colours. No background is set, and each colour is a middle tone that can be read on black
//! and on white, so the terminal's theme need not be known. Nothing is told by colour alone.

use nbs_actors::status::State;
use ratatui::style::{Color, Style};

pub const GREEN: Color = Color::Indexed(28);
pub const AMBER: Color = Color::Indexed(166);
pub const RED: Color = Color::Indexed(196);
pub const BLUE: Color = Color::Indexed(32);
pub const PURPLE: Color = Color::Indexed(134);
pub const TEAL: Color = Color::Indexed(30);
pub const GREY: Color = Color::Indexed(244);

pub const QUIET: Style = Style::new().fg(GREY);
pub const HEADING: Style = Style::new().bold();
pub const KEY: Style = Style::new().fg(BLUE).bold();
pub const TROUBLE: Style = Style::new().fg(RED);
pub const SELECTED: Style = Style::new().reversed();

const HANDLES: [u8; 12] = [32, 166, 28, 134, 30, 162, 136, 63, 64, 167, 67, 132];

/// The same for a handle in every tool and on every day.
pub fn handle(name: &str) -> Style {
    // FNV-1a, since the standard library's hashes may change.
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    Style::new().fg(Color::Indexed(HANDLES[hash as usize % HANDLES.len()])).bold()
}

pub fn state(state: State) -> Style {
    Style::new().fg(match state {
        State::Idle | State::Working | State::Running => GREEN,
        State::Starting | State::Waiting | State::Unknown => AMBER,
        State::Blocked | State::Failed => RED,
        State::Stopped => GREY,
    })
}

/// One column wide.
pub fn glyph(state: State) -> &'static str {
    match state {
        State::Working | State::Running => "●",
        State::Idle => "○",
        State::Starting | State::Waiting => "◌",
        State::Blocked => "!",
        State::Failed => "✗",
        State::Stopped => "■",
        State::Unknown => "?",
    }
}
