//! Specs are loaded from a real directory, in an environment of the test's own.

mod accepted;
mod assistants;
mod limits;
mod refused;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Environment, SpecError, TeamSpec, load_in};

/// A project whose PATH has `sh` and the built-in CLIs, and whose spec is `conf/team.toml`.
struct Project {
    dir: TempDir,
    environment: Environment,
}

impl Project {
    fn new() -> Self {
        let dir = TempDir::with_prefix("my project ").unwrap();
        let environment = Environment {
            intervals: Default::default(),
            path: Some(dir.path().join("bin").into()),
            home: Some(dir.path().join("home")),
            login: Some("login".into()),
        };
        let project = Self { dir, environment };
        for program in ["bin/sh", "bin/claude", "bin/codex", "bin/gemini", "home/tool", "sub/run"] {
            fs::set_permissions(project.write(program, ""), Permissions::from_mode(0o755)).unwrap();
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn load(&self, spec: impl AsRef<[u8]>) -> Result<TeamSpec, SpecError> {
        load_in(self.environment.clone(), &self.write("conf/team.toml", spec), self.dir.path())
    }

    #[track_caller]
    fn accept(&self, spec: &str) -> TeamSpec {
        self.load(spec).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn refuse(&self, spec: impl AsRef<[u8]>) -> String {
        let error = self.load(spec).expect_err("the spec should be refused");
        error.to_string().replace(&format!("{}/", self.dir.path().display()), "")
    }
}

/// Spells out a short form: `;` ends a line, `@a` opens the agent `a` and `%g` the group `g`.
/// Agents run `sh` by default, unless the text has a `[defaults]` table.
fn spec(short: &str) -> String {
    let lines = short.split(';').map(str::trim).map(|line| match line.split_at_checked(1) {
        Some(("@", name)) => format!("[[agent]]\nname = '{name}'\n"),
        Some(("%", name)) => format!("[[group]]\nname = '{name}'\n"),
        _ => format!("{line}\n"),
    });
    let defaults = if short.contains("[defaults]") { "" } else { "[defaults]\ncommand = ['sh']\n" };
    lines.collect::<String>() + defaults
}
