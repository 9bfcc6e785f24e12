//! Writing files so that a crash leaves either the old content or the new.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// An I/O error with the action and the file that it came from.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}", path.display())]
pub struct Error {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

/// Atomically gives `path` this content and mode 0600, and syncs the file and its directory.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    with_temp(path, |temp| replace_through(temp, path, bytes))
}

/// Like [`replace`], for a file that may be lost with the power.
pub fn replace_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    with_temp(path, |temp| stage(temp, bytes).and_then(|_| fs::rename(temp, path)))
}

/// Like [`replace_unsynced`], but a file that is right already needs no room on the disk.
pub fn ensure_content(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    match fs::read(path) {
        Ok(present) if present == bytes.as_ref() => Ok(()),
        _ => replace_unsynced(path, bytes.as_ref()),
    }
}

fn with_temp(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let call = CALLS.fetch_add(1, Ordering::Relaxed);
    let temp = with_suffix(path, format!(".{}-{call}.tmp", std::process::id()));
    write(&temp).inspect_err(|_| drop(fs::remove_file(&temp)))
}

/// Like [`replace`], for a caller that has the name `temp` to itself.
pub(crate) fn replace_through(temp: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(temp, bytes)?.sync_data()?;
    fs::rename(temp, path)?;
    sync_directory_of(path)
}

/// Writes a file that is to be renamed into place. A failure, such as a full disk, leaves nothing.
pub(crate) fn stage(temp: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = private().truncate(true).open(temp)?;
    file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(temp)))?;
    Ok(file)
}

/// Opens for writing, and creates with mode 0600.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600);
    options
}

/// Makes a directory, and any missing above it, with mode 0700. Whoever could write in a store's
/// directory could replace its files, whatever their modes.
pub fn create_dirs(dir: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub(crate) fn sync_directory_of(path: &Path) -> io::Result<()> {
    File::open(directory_of(path))?.sync_all()
}

pub(crate) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn with_suffix(path: &Path, suffix: impl AsRef<OsStr>) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// A small text file, which reads as empty if it is not there.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = if_present(fs::read(path)).doing("read", path)?;
    Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}

/// The names in a directory that are UTF-8. One that is not there has none.
pub(crate) fn names_in(dir: &Path) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(dir)).doing("list", dir)?.into_iter().flatten() {
        names.extend(entry.doing("list", dir)?.file_name().into_string());
    }
    Ok(names)
}

pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    if_present(fs::remove_file(path)).map(drop).doing("remove", path)
}

/// A file that is not there gives `None`, and no error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error { action, path: path.to_owned(), source })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn replace_leaves_one_private_file() -> io::Result<()> {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join("state");
        fs::write(&path, "a longer, older text")?;
        replace(&path, b"new")?;
        assert_eq!(fs::read(&path)?, b"new");
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&dir)?.count(), 1);
        Ok(())
    }
}
