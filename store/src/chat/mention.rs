//! The grammar of `@handle`, `@handle!` and `@handle?`.

use std::collections::HashSet;

use super::Handle;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// Without the `@`. It is [`Mention::TEAM`] for `@team`.
    pub handle: String,
    pub kind: MentionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MentionKind {
    Plain,
    Interrupt,
    Query,
}

impl Mention {
    pub const TEAM: &str = "team";

    /// One mention per handle, in order. A handle's first mention decides its kind.
    pub fn all_in(text: &[u8]) -> Vec<Self> {
        let mut seen = HashSet::new();
        memchr::memchr_iter(b'@', text)
            .filter_map(|at| parse(&text[..at], &text[at + 1..]))
            .filter(|mention| seen.insert(mention.handle.clone()))
            .collect()
    }

    /// Where each `@handle` is, repeats included.
    pub fn places_in(text: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
        memchr::memchr_iter(b'@', text)
            .filter_map(|at| Some(at..at + 1 + parse(&text[..at], &text[at + 1..])?.handle.len()))
    }
}

fn parse(before: &[u8], after: &[u8]) -> Option<Mention> {
    let in_handle = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let is_email = before.last().is_some_and(|byte| in_handle(byte) || b".+".contains(byte));
    let (handle, rest) = after.split_at(after.iter().take_while(|byte| in_handle(byte)).count());
    if is_email || !(1..=Handle::MAX_LEN).contains(&handle.len()) {
        return None;
    }
    // Shells make people escape `!`, and the backslash often survives.
    let kind = match rest.strip_prefix(b"\\").unwrap_or(rest).first() {
        Some(b'!') => MentionKind::Interrupt,
        Some(b'?') => MentionKind::Query,
        _ => MentionKind::Plain,
    };
    Some(Mention { handle: String::from_utf8_lossy(handle).into_owned(), kind })
}

#[cfg(test)]
mod tests {
    use super::MentionKind::*;
    use super::*;

    #[test]
    fn grammar() {
        let cases: &[(&str, &[(&str, MentionKind)])] = &[
            ("@bo", &[("bo", Plain)]),
            ("(@bob), @bo.", &[("bob", Plain), ("bo", Plain)]),
            (
                r"@a! @b\! @c? @d\?",
                &[("a", Interrupt), ("b", Interrupt), ("c", Query), ("d", Query)],
            ),
            ("@bo then @bo!", &[("bo", Plain)]),
            ("é@team!\n@w_1-x", &[("team", Interrupt), ("w_1-x", Plain)]),
            ("ci@example.com! a+@b x.@y @ @!", &[]),
        ];
        for (text, expected) in cases {
            let found = Mention::all_in(text.as_bytes());
            let found: Vec<_> = found.iter().map(|m| (m.handle.as_str(), m.kind)).collect();
            assert_eq!(found, *expected, "{text}");
        }
    }
}
