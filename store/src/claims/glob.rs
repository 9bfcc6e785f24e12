//! Whether two globs can match the same path, which glob libraries do not tell.
//!
//! A path is a glob with no wildcard, so this does the matching too.

use std::ops::RangeInclusive;
use std::path::Path;

const MAX_CHOICES: usize = 100;

/// Names, with `**` as the star among them.
pub struct Glob(Vec<Piece<Name>>);

/// Characters, with `*` as the star among them.
type Name = Vec<Piece<Class>>;

enum Piece<T> {
    /// Any number of anything.
    Star,
    One(T),
}

struct Class {
    ranges: Vec<RangeInclusive<char>>,
    is_negated: bool,
}

impl Glob {
    /// `glob`, below a path in which nothing is special.
    pub fn new(literal: &Path, glob: &str) -> Self {
        let plain = literal.iter().map(|name| {
            Piece::One(name.to_string_lossy().chars().map(Class::just).map(Piece::One).collect())
        });
        let wild = glob.split_terminator('/').map(|name| match name {
            "**" => Piece::Star,
            name => Piece::One(parse_name(name)),
        });
        let mut pieces: Vec<_> = plain.chain(wild).collect();
        // `dir/**` is what is in `dir`, and no file of that name.
        if matches!(pieces.last(), Some(Piece::Star)) {
            pieces.push(Piece::One(vec![Piece::Star]));
        }
        Self(pieces)
    }

    pub fn meets(&self, other: &Self) -> bool {
        meet(&self.0, &other.0, |a, b| meet(a, b, Class::meets))
    }
}

impl Class {
    fn just(c: char) -> Self {
        Self { ranges: std::iter::once(c..=c).collect(), is_negated: false }
    }

    /// From after a `[`. Also returns what follows the `]`.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let negated = text.strip_prefix(['!', '^']);
        let body = negated.unwrap_or(text);
        // A `]` that comes first is a member.
        let (end, _) = body.char_indices().skip(1).find(|(_, c)| *c == ']')?;
        let members: Vec<char> = body[..end].chars().collect();
        let (mut rest, mut ranges) = (&members[..], Vec::new());
        while let [low, '-', high, after @ ..] | [low @ high, after @ ..] = rest {
            ranges.push(*low..=*high);
            rest = after;
        }
        Some((Self { ranges, is_negated: negated.is_some() }, &body[end + 1..]))
    }

    fn has(&self, c: char) -> bool {
        self.ranges.iter().any(|range| range.contains(&c)) != self.is_negated
    }

    /// The least character in both would be where a range begins, or just after one ends.
    fn meets(&self, other: &Self) -> bool {
        let ranges = self.ranges.iter().chain(&other.ranges);
        let edges = ranges.flat_map(|it| (*it.end()..=char::MAX).take(2).chain([*it.start()]));
        edges.chain(['\0']).any(|c| self.has(c) && other.has(c))
    }
}

pub fn is_plain(name: &str) -> bool {
    !name.contains(['*', '?', '[', '\\'])
}

/// Spells out each choice of `{a,b}`. As in a shell, braces with no comma are just text.
pub fn expand(text: &str) -> Result<Vec<String>, &'static str> {
    let (mut choices, mut index) = (vec![text.to_owned()], 0);
    while let Some(text) = choices.get(index).cloned() {
        let innermost = text.rmatch_indices('{').find_map(|(open, _)| {
            let (inside, after) = text[open + 1..].split_once('}')?;
            inside.contains(',').then_some((&text[..open], inside, after))
        });
        match innermost {
            Some((before, inside, after)) => {
                let each = inside.split(',').map(|choice| format!("{before}{choice}{after}"));
                choices.splice(index..=index, each);
            }
            None => index += 1,
        }
        if choices.len() > MAX_CHOICES {
            return Err("its braces give over 100 choices");
        }
    }
    Ok(choices)
}

fn parse_name(name: &str) -> Name {
    let (mut chars, mut pieces) = (name.chars(), Vec::new());
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '*' => Piece::Star,
            '?' => Piece::One(Class { ranges: Vec::new(), is_negated: true }),
            '\\' => Piece::One(Class::just(chars.next().unwrap_or(c))),
            '[' if let Some((class, rest)) = Class::parse(chars.as_str()) => {
                chars = rest.chars();
                Piece::One(class)
            }
            c => Piece::One(Class::just(c)),
        });
    }
    pieces
}

/// Walks both at once. `reached[i][j]` is whether one text can take them to `a[i]` and `b[j]`.
fn meet<T>(a: &[Piece<T>], b: &[Piece<T>], agree: impl Fn(&T, &T) -> bool) -> bool {
    let mut reached = vec![vec![false; b.len() + 2]; a.len() + 2];
    reached[0][0] = true;
    for (i, j) in (0..=a.len()).flat_map(|i| (0..=b.len()).map(move |j| (i, j))) {
        match (a.get(i), b.get(j)) {
            _ if !reached[i][j] => {}
            // The star ends here, or takes in the other's piece.
            (Some(Piece::Star), _) | (_, Some(Piece::Star)) => {
                (reached[i + 1][j], reached[i][j + 1]) = (true, true);
            }
            (Some(Piece::One(x)), Some(Piece::One(y))) => reached[i + 1][j + 1] |= agree(x, y),
            _ => {}
        }
    }
    reached[a.len()][b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_meet_only_if_some_path_matches_both() {
        let glob = |text| Glob::new(Path::new(""), text);
        for (a, b, expected) in [
            ("*.rs", "main.*", true),
            ("*.rs", "*.md", false),
            ("*.rs", "a/b.rs", false),
            ("**/*.rs", "b.rs", true),
            ("**/*.rs", "docs/**", true),
            ("**/*.rs", "**/*.md", false),
            ("*", "docs/**", false),
            ("a/**/z", "**/m/*", true),
            ("?", "日", true),
            ("?", "??", false),
            ("[a-m]*", "[n-z]*", false),
            ("[a-m]*", "[!a-l]x", true),
            ("[a-m]", "[!a-m]", false),
            ("[]x]", "]", true),
            (r"\[id\]", "i", false),
            (r"\[id", "[id", true),
        ] {
            assert_eq!(glob(a).meets(&glob(b)), expected, "{a} and {b}");
            assert_eq!(glob(b).meets(&glob(a)), expected, "{b} and {a}");
        }
    }

    #[test]
    fn braces_give_choices_within_a_limit() {
        assert_eq!(expand("{x}/{a,b}.rs").unwrap(), ["{x}/a.rs", "{x}/b.rs"]);
        assert!(expand(&"{a,b}".repeat(100)).is_err());
    }
}
