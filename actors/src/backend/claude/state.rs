//! Claude Code's own files: its transcripts, and the one key that we may write for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Value, json};

const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.json";
/// Claude Code breaks a lock of this age, and so do we.
const STALE_LOCK: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(20);

pub struct State {
    /// `~/.claude`.
    dir: PathBuf,
    /// `~/.claude.json`.
    file: PathBuf,
}

/// Claude Code's lock on its state file, which is a directory.
struct Lock(PathBuf);

#[derive(Deserialize)]
struct TranscriptLine {
    r#type: String,
}

impl State {
    pub fn of<'a>(variable: impl Fn(&str) -> Option<&'a Path>) -> anyhow::Result<Self> {
        if let Some(dir) = variable("CLAUDE_CONFIG_DIR") {
            return Ok(Self { dir: dir.into(), file: dir.join(".claude.json") });
        }
        let home = variable("HOME").context("HOME is not set")?;
        Ok(Self { dir: home.join(".claude"), file: home.join(".claude.json") })
    }

    /// A conversation can be resumed once its transcript has a prompt in it.
    pub fn can_resume(&self, id: &str) -> bool {
        let is_prompt = |line: Vec<u8>| {
            serde_json::from_slice(&line).is_ok_and(|line: TranscriptLine| line.r#type == "user")
        };
        let projects = fs::read_dir(self.dir.join("projects")).into_iter().flatten().flatten();
        let mut transcripts = projects
            .filter_map(|project| File::open(project.path().join(format!("{id}.jsonl"))).ok());
        transcripts
            .any(|file| BufReader::new(file).split(b'\n').map_while(Result::ok).any(is_prompt))
    }

    /// Without our hooks no pause, budget or allowlist would hold it, and we may not switch the user's on.
    pub fn require_hooks(&self, cwd: &Path) -> anyhow::Result<()> {
        let strongest_first = [
            MANAGED_SETTINGS.into(),
            cwd.join(".claude/settings.local.json"),
            cwd.join(".claude/settings.json"),
            self.dir.join("settings.json"),
        ];
        for path in strongest_first {
            let settings: Value =
                serde_json::from_slice(&fs::read(&path).unwrap_or_default()).unwrap_or_default();
            match settings["disableAllHooks"].as_bool() {
                Some(true) => bail!(
                    "{} sets `disableAllHooks`, and our hooks are needed; remove that key",
                    path.display()
                ),
                Some(false) => break,
                None => {}
            }
        }
        Ok(())
    }

    /// Records what the answer to its trust dialog would.
    pub fn trust(&self, folder: &Path) -> anyhow::Result<()> {
        let folder = fs::canonicalize(folder)?.to_string_lossy().into_owned();
        let record = || {
            if self.read()?["projects"][&folder]["hasTrustDialogAccepted"] == true {
                return anyhow::Ok(());
            }
            let _lock = Lock::take(self.file.with_added_extension("lock"))?;
            let mut state = self.read()?;
            let project = ["projects", &folder].into_iter().try_fold(&mut state, |object, key| {
                Some(object.as_object_mut()?.entry(key).or_insert(json!({})))
            });
            let project = project
                .and_then(Value::as_object_mut)
                .context("its layout is not one that we know")?;
            project.insert("hasTrustDialogAccepted".into(), true.into());
            let target = fs::canonicalize(&self.file).unwrap_or(self.file.clone());
            Ok(nbs_store::file::replace(&target, &serde_json::to_vec_pretty(&state)?)?)
        };
        record().with_context(|| format!("cannot record trust in {}", self.file.display()))
    }

    fn read(&self) -> anyhow::Result<Value> {
        match fs::read(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(json!({})),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }
}

impl Lock {
    fn take(path: PathBuf) -> std::io::Result<Self> {
        for _ in 0..STALE_LOCK.div_duration_f32(LOCK_RETRY) as u32 {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    std::thread::sleep(LOCK_RETRY)
                }
                made => return made.map(|()| Self(path)),
            }
        }
        Ok(Self(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
