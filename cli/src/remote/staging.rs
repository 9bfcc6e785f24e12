//! The local copy of a far file, and the record of what that file was when they last agreed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nbs_runtime::ssh::Host;
use nbs_store::file::{create_dirs, if_present, replace};
use sha2::{Digest, Sha256};

use super::path::FarPath;

pub struct Staged {
    pub copy: PathBuf,
    record: PathBuf,
}

impl Staged {
    /// Refuses a path that would lead out of `dir`.
    pub fn new(dir: &Path, host: &Host, path: &FarPath) -> Result<Self> {
        let mut copy = dir.to_owned();
        for part in [&*host.to_string()].into_iter().chain(path.parts()) {
            ensure!(
                !matches!(part, "" | ".."),
                "{path} is not the plain path of a file\nhelp: give its whole path, with no `..`"
            );
            copy.push(part);
            ensure!(!copy.is_symlink(), "{copy:?} is a symbolic link\nhelp: remove it");
        }
        // No host begins with a dot.
        let record =
            dir.join(".pulled").join(digest(format!("{host}:{}", path.as_str()).as_bytes()));
        Ok(Self { copy, record })
    }

    pub fn content(&self) -> Result<Option<Vec<u8>>> {
        if_present(fs::read(&self.copy)).with_context(|| format!("cannot read {:?}", self.copy))
    }

    /// The digest of the far file, as of the last pull or push.
    pub fn base(&self) -> Result<Option<String>> {
        let base = if_present(fs::read_to_string(&self.record));
        base.with_context(|| format!("cannot read {:?}", self.record))
    }

    pub fn set_content(&self, content: &[u8]) -> Result<()> {
        write(&self.copy, content)
    }

    pub fn set_base(&self, content: &[u8]) -> Result<()> {
        write(&self.record, digest(content).as_bytes())
    }

    /// Records that the far file is not there.
    pub fn forget_base(&self) -> Result<()> {
        let removed = if_present(fs::remove_file(&self.record));
        removed.map(drop).with_context(|| format!("cannot remove {:?}", self.record))
    }

    /// Moves the copy to a name that is free, and returns that.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let mut names = (1..).map(|n| self.copy.with_added_extension(format!("~{n}~")));
        let name =
            names.find(|name| fs::symlink_metadata(name).is_err()).context("no name is free")?;
        fs::rename(&self.copy, &name).with_context(|| format!("cannot make {name:?}"))?;
        Ok(name)
    }
}

/// As `sha256sum` prints it.
pub fn digest(content: &[u8]) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    let parents = path.parent().map_or(Ok(()), create_dirs);
    parents.and_then(|()| replace(path, content)).with_context(|| format!("cannot write {path:?}"))
}
