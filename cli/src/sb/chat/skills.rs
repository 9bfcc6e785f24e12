//! Skills: directories with a `SKILL.md`, whose text joins the briefing while they are active.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, anyhow, ensure};
use nbs_actors::spec;

use super::policy::{Policy, Trust};

const ROOTS: [&str; 4] = [".codex", ".ink", ".claude", ".gemini"];
const MAX_BYTES: usize = 64 << 10;

pub struct Skill {
    pub file: PathBuf,
    /// It is in the user's home. One in the project came with whatever was checked out.
    pub is_trusted: bool,
}

pub struct Skills(pub BTreeMap<String, Skill>);

impl Skills {
    /// The user's come first, so that no project can put its own in the place of one.
    pub fn discover(project: &Path) -> Self {
        let mut found = BTreeMap::new();
        let bases = env::home_dir().map(|home| (home, true)).into_iter();
        for (base, is_trusted) in bases.chain([(project.into(), false)]) {
            let dirs = ROOTS.iter().flat_map(|root| fs::read_dir(base.join(root).join("skills")));
            for entry in dirs.flatten().flatten() {
                let file = entry.path().join("SKILL.md");
                if let Ok(name) = entry.file_name().into_string()
                    && file.exists()
                {
                    found.entry(name).or_insert(Skill { file, is_trusted });
                }
            }
        }
        Self(found)
    }

    /// If the policy allows it.
    pub fn read(&self, name: &str, policy: &Policy) -> anyhow::Result<String> {
        let missing = || format!("there is no skill {name:?}\nhelp: /skills lists them");
        let Skill { file, is_trusted } = self.0.get(name).with_context(missing)?;
        ensure!(
            *is_trusted || policy.skill_trust == Trust::All,
            "the skill {name} is the project's, and so not trusted\nhelp: /skill-trust all"
        );
        ensure!(
            policy.allow_skills.admit(name),
            "the skill {name} is not on the allowlist\nhelp: /skill-allow {name}"
        );
        let path = file.display();
        ensure!(
            policy.read_paths.admit_file(file),
            "{path} is not on the read allowlist\nhelp: /path-allow-read {path}"
        );
        spec::read_text(file, MAX_BYTES)
            .map_err(|why| anyhow!("{path} {why}\nhelp: {}", why.help()))
    }
}
