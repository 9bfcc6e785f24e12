//! Pieces of messages: the user's text made safe to print, and "did you mean".

use std::path::Path;

/// No name is longer, so longer text is cut short and gets no suggestion.
const MAX_QUOTED_CHARS: usize = 70;

pub fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '"' | '\'' | '\\' => safe.push(c),
            _ => safe.extend(c.escape_debug()),
        }
    }
    safe
}

pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("`{}...`", escaped(&text[..end])),
        None => format!("`{}`", escaped(text)),
    }
}

pub fn path(path: &Path) -> String {
    format!("`{}`", escaped(&path.to_string_lossy()))
}

pub fn list<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
}

/// Names the candidate that `word` is a slip for, if there is one.
pub fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    if word.len() > MAX_QUOTED_CHARS {
        return None;
    }
    let word = word.to_lowercase();
    let (_, nearest) = candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= word.len().max(candidate.len()).max(3) / 3)
        .min()?;
    Some(format!("did you mean {}?", quoted(nearest)))
}

/// The nearest of `choices`, or else all of them.
pub fn suggest(word: &str, choices: &[&str]) -> String {
    did_you_mean(word, choices.iter().copied())
        .unwrap_or_else(|| format!("expected one of {}", list(choices.iter().copied())))
}

/// `a -> b -> a`, with the middle of a long cycle left out.
pub fn cycle(names: &[&str]) -> String {
    let shown = match names {
        [start @ .., last] if start.len() > 8 => &[&start[..7], &["...", last]].concat(),
        _ => names,
    };
    [shown, &names[..1]].concat().join(" -> ")
}
