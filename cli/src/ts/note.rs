//! A small file in a session's directory, through which commands remember things for each other.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Locked until it is dropped.
pub struct Note<T> {
    pub value: T,
    file: File,
    path: PathBuf,
}

impl<T: Default + Serialize + DeserializeOwned> Note<T> {
    pub fn lock(path: PathBuf) -> anyhow::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).open(&path);
        let file = (file.and_then(|file| file.lock().map(|()| file)))
            .with_context(|| format!("cannot open {}", path.display()))?;
        // One write replaces the value, so the end of a longer one may follow it.
        let mut first = serde_json::Deserializer::from_reader(BufReader::new(&file));
        Ok(Self { value: T::deserialize(&mut first).unwrap_or_default(), file, path })
    }

    pub fn save(&mut self, value: T) -> anyhow::Result<()> {
        let line = serde_json::to_string(&value)? + "\n";
        self.value = value;
        (self.file.write_all_at(line.as_bytes(), 0))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
