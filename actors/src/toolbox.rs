//! A directory for a PATH, with the program under each of its names, and one shell library.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nbs_runtime::site::create_private_dir;

pub const LIBRARY_NAME: &str = "nbs-launch-agent";
const LIBRARY: &str = include_str!("nbs-launch-agent.sh");
/// The files that `cargo install` makes.
const PROGRAM_NAMES: [&str; 2] = ["nbs", "nbs-team"];

/// Returns the paths that were in the way, and that `may_replace` said to leave.
pub fn fill<'a>(
    dir: &Path,
    program: &Path,
    names: impl Iterator<Item = &'a str>,
    may_replace: fn(&Path) -> bool,
) -> anyhow::Result<Vec<PathBuf>> {
    create_private_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let (mut left, new) = (Vec::new(), dir.join(format!(".new-{}", std::process::id())));
    let mut put = |path: PathBuf, make: &dyn Fn(&Path) -> std::io::Result<()>| {
        if path.symlink_metadata().is_ok() && !may_replace(&path) {
            left.push(path);
            return Ok(());
        }
        // By rename, since agents may be calling it.
        let _ = fs::remove_file(&new);
        (make(&new).and_then(|()| fs::rename(&new, &path)))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    for link in names.chain(["nbs"]).map(|name| dir.join(name)) {
        // The program may be installed in this very directory.
        let is_right = match fs::read_link(&link) {
            Ok(target) => target == program,
            Err(_) => is_installed_with(program, &link),
        };
        if !is_right {
            put(link, &|new| symlink(program, new))?;
        }
    }
    let library = dir.join(LIBRARY_NAME);
    if !fs::read(&library).is_ok_and(|text| text == LIBRARY.as_bytes()) {
        put(library, &|new| fs::write(new, LIBRARY))?;
    }
    Ok(left)
}

/// Whether some version of [`fill`] made this.
pub fn is_ours(path: &Path) -> bool {
    match fs::read_link(path) {
        Ok(target) => is_program_name(&target),
        Err(_) if path.ends_with(LIBRARY_NAME) && path.is_file() => {
            fs::read_to_string(path).is_ok_and(|text| text.lines().next() == LIBRARY.lines().next())
        }
        Err(_) => false,
    }
}

/// Whether `path` leads to `program`, or to the twin that `cargo install` puts beside it.
pub fn is_installed_with(program: &Path, path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|file| {
        file == program || (file.parent() == program.parent() && is_program_name(&file))
    })
}

fn is_program_name(path: &Path) -> bool {
    PROGRAM_NAMES.iter().any(|name| path.ends_with(name))
}
