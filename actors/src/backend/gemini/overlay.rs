//! An agent's own Gemini home: links to the user's files, and our extension.
//!
//! Gemini CLI takes settings and hooks only from its home, the project and files that root owns.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nbs_runtime::site::create_private_dir;
use nbs_store::file::{create_dirs, ensure_content};
use serde_json::{Value, json};

use crate::backend::harmless::MCP_SERVER;

pub const EXTENSION: &str = "nbs";
const ESCAPES: &str = "In mail, `>` and `<` reach you as `&gt;` and `&lt;`.";

/// What the overlay has for itself, by the start of its name.
const OURS: &[&str] = &["settings.json", "extensions", "nbs-"];
const HISTORY_DIRS: &[&str] = &["tmp", "history"];
const HISTORY_FILES: &[&str] = &["projects.json", "state.json"];

/// Where conversations are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Own,
    /// With the user's, so that either can be resumed with or without the overlay.
    Shared,
}

pub struct Overlay(PathBuf);

impl Overlay {
    pub fn within(agent_dir: &Path) -> Self {
        Self(agent_dir.join("gemini"))
    }

    pub fn home(&self) -> &Path {
        &self.0
    }

    /// Has a directory for each project, with its transcripts.
    pub fn projects(&self) -> PathBuf {
        self.0.join(".gemini/tmp")
    }

    /// Done at every launch, since Gemini saves a file by putting a copy in its link's place.
    pub fn link_to(&self, home: &Path, history: History) -> anyhow::Result<()> {
        link_entries(home, &self.0, |name| [".agents", ".env"].contains(&name))?;
        let (theirs, ours) = (home.join(".gemini"), self.0.join(".gemini"));
        let not_linked = match history {
            History::Own => [OURS, HISTORY_DIRS, HISTORY_FILES].concat(),
            History::Shared => {
                for dir in HISTORY_DIRS.iter().map(|name| theirs.join(name)) {
                    create_dirs(&dir)
                        .with_context(|| format!("cannot create {}", dir.display()))?;
                }
                OURS.into()
            }
        };
        link_entries(&theirs, &ours, |name| !not_linked.iter().any(|own| name.starts_with(own)))?;
        link_entries(&theirs.join("extensions"), &ours.join("extensions"), |name| name != EXTENSION)
    }

    pub fn install_extension(
        &self,
        briefing: &str,
        program: &Path,
        hook: &str,
        events: &[&str],
    ) -> anyhow::Result<()> {
        let server = json!({"command": program, "args": ["mcp"]});
        let manifest = json!({
            "name": EXTENSION,
            "version": env!("CARGO_PKG_VERSION"),
            "mcpServers": {MCP_SERVER: server},
        });
        let call = json!([{"hooks": [{"type": "command", "name": EXTENSION, "command": hook}]}]);
        let hooks: Value = events.iter().map(|&event| (event, call.clone())).collect();
        for (name, content) in [
            ("gemini-extension.json", manifest.to_string()),
            ("hooks/hooks.json", json!({"hooks": hooks}).to_string()),
            ("GEMINI.md", fenced(&format!("{briefing}\n{ESCAPES}"))),
        ] {
            self.write(&format!("extensions/{EXTENSION}/{name}"), &content)?;
        }
        Ok(())
    }

    /// Writes a file in `.gemini`, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<PathBuf> {
        let path = self.0.join(".gemini").join(name);
        let written = create_private_dir(&path.with_file_name(""))
            .and_then(|()| ensure_content(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

fn link_entries(
    theirs: &Path,
    ours: &Path,
    is_wanted: impl Fn(&str) -> bool,
) -> anyhow::Result<()> {
    let link = || {
        create_private_dir(ours)?;
        for entry in fs::read_dir(ours)?.flatten().filter(|entry| entry.path().is_symlink()) {
            fs::remove_file(entry.path())?;
        }
        let names = fs::read_dir(theirs).into_iter().flatten().flatten().map(|it| it.file_name());
        for name in names.filter(|name| is_wanted(&name.to_string_lossy())) {
            let link = ours.join(&name);
            match link.metadata() {
                Ok(copy) if copy.is_dir() => fs::remove_dir_all(&link)?,
                Ok(_) => fs::remove_file(&link)?,
                Err(_) => {}
            }
            symlink(theirs.join(&name), link)?;
        }
        std::io::Result::Ok(())
    };
    link().with_context(|| format!("cannot link {} to {}", ours.display(), theirs.display()))
}

/// Outside a code block, `@word` would import a file.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 3);
    format!("{fence}\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_that_gemini_copied_is_linked_again() -> anyhow::Result<()> {
        let (home, agent) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let (login, overlay) = (".gemini/oauth_creds.json", Overlay::within(agent.path()));
        fs::create_dir_all(home.path().join(".gemini/tmp"))?;
        fs::write(home.path().join(login), "theirs")?;
        overlay.write("oauth_creds.json", "refreshed")?;

        overlay.link_to(home.path(), History::Own)?;
        assert_eq!(overlay.home().join(login).read_link()?, home.path().join(login));
        assert!(!overlay.projects().exists());
        Ok(())
    }
}
