//! Text from other people, made safe to show.

use std::borrow::Cow;
use std::fmt::Write;

/// Decodes as lossy UTF-8 and spells out control characters other than newline and tab, as in
/// `\x1b`, so that no terminal acts on them.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    let is_live = |c: char| c.is_control() && c != '\n' && c != '\t';
    let text = String::from_utf8_lossy(bytes);
    if !text.contains(is_live) {
        return text;
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_live(c) {
            let _ = write!(safe, "\\x{:02x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// The lines of a file that an editor may have saved with CRLF or a byte order mark.
pub(crate) fn lines(text: &str) -> std::str::Lines<'_> {
    text.trim_start_matches('\u{feff}').lines()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable(b"\x1b[2J\r\x07\x7f"), r"\x1b[2J\x0d\x07\x7f");
        assert_eq!(printable("\u{9b}31m".as_bytes()), r"\x9b31m");
        assert_eq!(printable(b"\x9b31m"), "\u{fffd}31m");
    }

    #[test]
    fn ordinary_text_is_borrowed() {
        assert!(matches!(printable("naïve\t日本語\n".as_bytes()), Cow::Borrowed(_)));
    }
}
