//! What a claim covers, whichever way its path was spelt.

use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use super::glob::{self, Glob};

const MAX_PATTERN: usize = 1024;
/// As in the kernel.
const MAX_LINKS: u32 = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// It has no symlink or `..`, and is relative to the project if it is inside.
    base: PathBuf,
    /// What it covers below `base`. With none, it is `base` itself and all that comes to be in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    glob: Option<String>,
}

impl Scope {
    /// There is one for each choice that braces give.
    pub(super) fn parse(root: &Path, cwd: &Path, text: &str) -> Result<Vec<Self>, &'static str> {
        if text.is_empty() || text.len() > MAX_PATTERN {
            return Err("it must have 1 to 1024 bytes");
        }
        let choices = if cwd.join(text).exists() { vec![text.into()] } else { glob::expand(text)? };
        choices.iter().map(|choice| Self::parse_one(root, cwd, choice)).collect()
    }

    /// A link goes by two names: its target's and its own.
    pub(super) fn of_file(root: &Path, file: &Path) -> impl Iterator<Item = Self> {
        let own = file.parent().zip(file.file_name()).map(|(dir, name)| resolve(dir).join(name));
        [resolve(file)].into_iter().chain(own).map(|path| Self::new(root, &path, None))
    }

    /// Whether some file could be in both.
    pub(super) fn overlaps(&self, other: &Self, root: &Path) -> bool {
        let (own, others) = (root.join(&self.base), root.join(&other.base));
        let (outer, inner, between) = match (others.strip_prefix(&own), own.strip_prefix(&others)) {
            (Ok(between), _) if other.glob.is_some() || own != others => (self, other, between),
            (_, Ok(between)) => (other, self, between),
            _ => return false,
        };
        outer.glob.as_ref().is_none_or(|glob| {
            let inner = Glob::new(between, inner.glob.as_deref().unwrap_or_default());
            Glob::new(Path::new(""), glob).meets(&inner)
        })
    }

    fn parse_one(root: &Path, cwd: &Path, text: &str) -> Result<Self, &'static str> {
        let (mut base, mut parts) = (cwd.to_owned(), Path::new(text).iter().peekable());
        // A name such as `[id].tsx` is no glob if there is such a file.
        while let Some(part) =
            parts.next_if(|it| glob::is_plain(&it.to_string_lossy()) || base.join(it).exists())
        {
            base.push(part);
        }
        let rest: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
        if rest.iter().any(|part| part == "..") {
            return Err("`..` cannot follow a wildcard");
        }
        let glob = match (rest.join("/"), text.ends_with('/')) {
            (rest, is_dir) if rest.is_empty() => (is_dir || base.is_dir()).then(|| "**".into()),
            (rest, true) => Some(rest + "/**"),
            (rest, false) => Some(rest),
        };
        Ok(Self::new(root, &resolve(&base), glob))
    }

    fn new(root: &Path, path: &Path, glob: Option<String>) -> Self {
        Self { base: path.strip_prefix(root).unwrap_or(path).into(), glob }
    }
}

/// On one line, and safe for a terminal.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole = self.glob.as_ref().map_or_else(|| self.base.clone(), |it| self.base.join(it));
        let text = crate::text::printable(whole.as_os_str().as_encoded_bytes());
        f.pad(&text.replace('\n', r"\n"))
    }
}

/// As `fs::canonicalize`, for an absolute path that need not exist yet.
fn resolve(path: &Path) -> PathBuf {
    fn walk(mut at: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = at.pop(),
                name => match fs::read_link(at.join(name)) {
                    Ok(target) if *links_left > 0 => {
                        *links_left -= 1;
                        at = walk(at, &target, links_left);
                    }
                    _ => at.push(name),
                },
            }
        }
        at
    }
    walk(PathBuf::new(), path, &mut { MAX_LINKS })
}
