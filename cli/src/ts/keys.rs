//! Keys by name, and the bytes that an xterm sends for them.

const NAMES: &str = "name a key: one character, Enter, Tab, Escape, Space, Backspace, Delete, \
    Insert, Up, Down, Left, Right, Home, End, PageUp, PageDown or F1 to F12, after any of Ctrl-, \
    Alt- and Shift-; `nbs-ts send --no-enter` types text";

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;

/// The numbers in the sequences of F5 to F12.
const FUNCTION_KEYS: [u8; 8] = [15, 17, 18, 19, 20, 21, 23, 24];

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Fixed(String),
    /// The last letter of a sequence that depends on the terminal's cursor mode.
    Cursor(char),
}

impl Key {
    pub fn parse(name: &str) -> Result<Self, &'static str> {
        let (mut modifiers, mut name) = (0, name);
        while let Some((prefix, rest)) = name.split_once(['-', '+']).filter(|it| !it.0.is_empty()) {
            modifiers |= match prefix.to_ascii_lowercase().as_str() {
                "ctrl" | "c" => CTRL,
                "alt" | "m" => ALT,
                "shift" | "s" => SHIFT,
                _ => return Err(NAMES),
            };
            name = rest;
        }
        let modified = |number: u8, last| format!("\x1b[{number};{}{last}", modifiers + 1);
        let lettered =
            |last, alone| if modifiers == 0 { alone } else { Self::Fixed(modified(1, last)) };
        let cursor = |last| lettered(last, Self::Cursor(last));
        let numbered = |number| match modifiers {
            0 => Self::Fixed(format!("\x1b[{number}~")),
            _ => Self::Fixed(modified(number, '~')),
        };
        let lowered = name.to_ascii_lowercase();
        let function = lowered.strip_prefix('f').and_then(|number| number.parse::<u8>().ok());
        Ok(match (lowered.as_str(), function) {
            (_, Some(number @ 1..=4)) => {
                let last = char::from(b'O' + number);
                lettered(last, Self::Fixed(format!("\x1bO{last}")))
            }
            (_, Some(number @ 5..=12)) => numbered(FUNCTION_KEYS[usize::from(number - 5)]),
            ("up", _) => cursor('A'),
            ("down", _) => cursor('B'),
            ("right", _) => cursor('C'),
            ("left", _) => cursor('D'),
            ("home", _) => cursor('H'),
            ("end", _) => cursor('F'),
            ("insert", _) => numbered(2),
            ("delete", _) => numbered(3),
            ("pageup" | "pgup", _) => numbered(5),
            ("pagedown" | "pgdn", _) => numbered(6),
            ("tab", _) if modifiers == SHIFT => Self::Fixed("\x1b[Z".into()),
            ("tab", _) => character('\t', modifiers)?,
            ("enter" | "return", _) => character('\r', modifiers)?,
            ("escape" | "esc", _) => character('\x1b', modifiers)?,
            ("space", _) => character(' ', modifiers)?,
            ("backspace", _) => character('\x7f', modifiers)?,
            _ => character(name.parse().or(Err(NAMES))?, modifiers)?,
        })
    }

    pub fn sequence(&self, has_application_cursor: bool) -> String {
        match self {
            Self::Fixed(sequence) => sequence.clone(),
            Self::Cursor(last) if has_application_cursor => format!("\x1bO{last}"),
            Self::Cursor(last) => format!("\x1b[{last}"),
        }
    }
}

fn character(key: char, modifiers: u8) -> Result<Key, &'static str> {
    let key = match (modifiers & !ALT, key.to_ascii_uppercase()) {
        (0, _) => key,
        (SHIFT, capital @ 'A'..='Z') => capital,
        (CTRL, capital @ (' ' | '@'..='_')) => char::from(capital as u8 & 0x1f),
        _ => return Err("a terminal has no code for this combination"),
    };
    Ok(Key::Fixed(if modifiers & ALT == 0 { key.into() } else { format!("\x1b{key}") }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_xterms_sequences() {
        for (name, sequence) in [
            ("Ctrl-C", "\x03"),
            ("C-Space", "\0"),
            ("ctrl+alt+x", "\x1b\x18"),
            ("Alt--", "\x1b-"),
            ("G", "G"),
            ("f", "f"),
            ("é", "é"),
            ("Up", "\x1b[A"),
            ("Ctrl-Left", "\x1b[1;5D"),
            ("Shift-Tab", "\x1b[Z"),
            ("Shift-Delete", "\x1b[3;2~"),
            ("F1", "\x1bOP"),
            ("F12", "\x1b[24~"),
        ] {
            assert_eq!(Key::parse(name).unwrap().sequence(false), sequence, "{name}");
        }
        assert_eq!(Key::parse("Up").unwrap().sequence(true), "\x1bOA");
        for name in ["", "hello", "F13", "Ctrl-", "Ctrl-é", "Super-x"] {
            assert!(Key::parse(name).is_err(), "{name}");
        }
    }
}
