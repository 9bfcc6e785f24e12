//! What a query looks for in a line: a text, or a POSIX extended regular expression.

use regex_lite::Regex;

use super::{Error, Result};

#[derive(Clone, Debug)]
pub enum Pattern {
    Literal(String),
    Regex(Regex),
}

impl Pattern {
    pub fn extended(expression: &str) -> Result<Self> {
        Regex::new(&translate(expression)).map(Self::Regex).map_err(Error::BadPattern)
    }

    pub fn is_in(&self, line: &str) -> bool {
        match self {
            Self::Literal(text) => line.contains(text),
            Self::Regex(regex) => regex.is_match(line),
        }
    }
}

/// The two syntaxes differ between brackets, where POSIX has no escapes, nesting or set operators.
fn translate(mut rest: &str) -> String {
    let mut translated = String::new();
    let mut is_in_brackets = false;
    while let Some(first) = rest.chars().next() {
        let length = match (is_in_brackets, first) {
            (false, '\\') => rest.chars().take(2).map(char::len_utf8).sum(),
            (false, '[') => {
                is_in_brackets = true;
                // A `]` that comes first is a member.
                let opening = ["[^]", "[]"].into_iter().find(|opening| rest.starts_with(opening));
                opening.map_or(1, str::len)
            }
            (true, ']') => {
                is_in_brackets = false;
                1
            }
            (true, '[') if rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            (true, '\\' | '[' | '&' | '~') => {
                translated.push('\\');
                1
            }
            _ => first.len_utf8(),
        };
        translated += &rest[..length];
        rest = &rest[length..];
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_mean_what_they_do_to_grep() -> Result<()> {
        for (expression, hit, miss) in [
            ("^(LL|LR)+[0-9]{2}$", "LLLR12", "(LL|LR)+1{2}"),
            (r"LL\(1\)\|\[", "LL(1)|[", "LL1"),
            ("[[:upper:][:digit:]]x?é", "7é", "aé"),
            (r"a[\d]", r"a\", "a1"),
            (r"a[]\]", "a]", "ab"),
            ("a[^][]", "ab", "a["),
            ("[a&&b~~]", "&", "c"),
            (r"\<is\>", "it is", "this"),
        ] {
            let pattern = Pattern::extended(expression)?;
            assert!(pattern.is_in(hit) && !pattern.is_in(miss), "{expression}");
        }
        assert!(["(", "[a", "a\\", "[[:", "a{2,1}"].iter().all(|e| Pattern::extended(e).is_err()));
        Ok(())
    }
}
