//! The user's own settings, as far as our flags would replace them. They are only ever read.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use toml::Value;

const SYSTEM_FILE: &str = "/etc/codex/config.toml";

pub struct Config {
    /// `~/.codex`.
    pub home: PathBuf,
    cwd: PathBuf,
    /// The one that wins comes first.
    layers: Vec<Value>,
}

impl Config {
    pub fn read<'a>(
        variable: impl Fn(&str) -> Option<&'a Path>,
        cwd: &Path,
    ) -> anyhow::Result<Self> {
        let home = match variable("CODEX_HOME") {
            Some(dir) => cwd.join(dir),
            None => variable("HOME").context("HOME is not set")?.join(".codex"),
        };
        let depth = cwd.ancestors().position(|dir| dir.join(".git").exists()).unwrap_or(0);
        let project = cwd.ancestors().take(depth + 1).map(|dir| dir.join(".codex/config.toml"));
        let files = project.chain([home.join("config.toml"), SYSTEM_FILE.into()]);
        let layers = files.map(|file| {
            read_layer(&file).with_context(|| format!("cannot read {}", file.display()))
        });
        Ok(Self { layers: layers.collect::<Result<_, _>>()?, cwd: cwd.into(), home })
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        self.layers
            .iter()
            .find_map(|layer| keys.iter().try_fold(layer, |table, key| table.get(key)))
    }

    /// The entries of a table, in every layer.
    pub fn entries(&self, table: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.layers.iter().filter_map(move |layer| layer.get(table)?.as_table()).flatten()
    }

    /// To switch them on for us would switch on the user's too.
    pub fn require_hooks(&self) -> anyhow::Result<()> {
        ensure!(
            self.get(&["features", "hooks"]).and_then(Value::as_bool) != Some(false),
            "Codex's hooks are switched off, and its mail travels through them\n\
             help: remove `features.hooks = false` from its config.toml"
        );
        Ok(())
    }

    /// Whether the user has chosen to open the agent's folder restricted.
    pub fn is_restricted(&self) -> bool {
        let level_of = |dir: &Path| self.get(&["projects", dir.to_str()?, "trust_level"])?.as_str();
        self.cwd.ancestors().find_map(level_of) == Some("untrusted")
    }
}

fn read_layer(file: &Path) -> anyhow::Result<Value> {
    let text = match fs::read_to_string(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            String::new()
        }
        text => text?,
    };
    Ok(Value::Table(text.parse()?))
}
