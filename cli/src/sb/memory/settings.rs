//! The settings for embeddings: from the environment, or else the nearest `.env.local`.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use nbs_store::file;

use super::ollama::Ollama;
use crate::guest::variable;

pub const FILE: &str = ".env.local";
pub const ENABLED: &str = "MEMORY_EMBEDDINGS_ENABLED";
pub const MODEL: &str = "MEMORY_EMBEDDING_MODEL";
pub const URL: &str = "OLLAMA_BASE_URL";
const USUAL_MODEL: &str = "mxbai-embed-large";
const USUAL_URL: &str = "http://127.0.0.1:11434";

pub struct Settings {
    path: PathBuf,
    in_file: HashMap<String, String>,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let here = env::current_dir().context("cannot tell the current directory")?;
        let nearest = here.ancestors().map(|dir| dir.join(FILE)).find(|path| path.is_file());
        let path = nearest.unwrap_or_else(|| here.join(FILE));
        Ok(Self { in_file: parse(&read(&path)?), path })
    }

    pub fn are_on(&self) -> Result<bool> {
        match self.get(ENABLED)?.map(|it| it.to_lowercase()).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") | None => Ok(false),
            Some(other) => bail!("{ENABLED} is {other:?}\nhelp: make it true or false"),
        }
    }

    pub fn ollama(&self) -> Result<Ollama> {
        let model = self.get(MODEL)?.unwrap_or(USUAL_MODEL.into());
        let ollama = Ollama::at(&self.get(URL)?.unwrap_or(USUAL_URL.into()), model)?;
        // The file may have come with a repository, and memories are not that repository's.
        ensure!(
            ollama.is_local || variable(URL)?.is_some(),
            "{} would send memories to another machine, {}\n\
             help: if that is what you want, set {URL} in the environment",
            self.path.display(),
            ollama.url,
        );
        Ok(ollama)
    }

    fn get(&self, name: &str) -> Result<Option<String>> {
        Ok(variable(name)?.or_else(|| self.in_file.get(name).filter(|it| !it.is_empty()).cloned()))
    }
}

/// Sets these, and leaves every other line, the file's mode and a link to it as they are.
pub fn merge(path: &Path, settings: &[(&str, &str)]) -> Result<()> {
    let before = read(path)?;
    let text = settings.iter().fold(before.clone(), |text, (name, value)| set(&text, name, value));
    let mut expected = parse(&before);
    expected.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
    ensure!(
        parse(&text) == expected,
        "cannot change {} safely\nhelp: look in it for a quotation mark that is not closed",
        path.display()
    );
    let write = || -> std::io::Result<()> {
        let Some(path) = file::if_present(path.canonicalize())? else {
            return file::private().open(path)?.write_all(text.as_bytes());
        };
        let mode = path.metadata()?.permissions();
        file::replace(&path, text.as_bytes())?;
        fs::set_permissions(path, mode)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn set(text: &str, name: &str, value: &str) -> String {
    let (mut changed, mut is_there) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        let is_ours = |left: &str| left.trim().trim_start_matches("export ").trim() == name;
        match line.split_once('=').filter(|(left, _)| is_ours(left)) {
            Some((left, _)) => {
                changed += &format!("{left}={value}{}", &line[line.trim_end().len()..]);
                is_there = true;
            }
            None => changed += line,
        }
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    if is_there { changed } else { format!("{text}{gap}{name}={value}\n") }
}

fn read(path: &Path) -> Result<String> {
    let text = file::if_present(fs::read_to_string(path));
    Ok(text.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default())
}

/// The last of a name counts. The file is shared with other programs, whose lines may be in
/// another dialect.
fn parse(text: &str) -> HashMap<String, String> {
    dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()).flatten().collect()
}
