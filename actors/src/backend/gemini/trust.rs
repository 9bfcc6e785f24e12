//! Folder trust. In a folder that lacks it, Gemini silently narrows its mode.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

use super::overlay::Overlay;
use super::settings::{Settings, read_commented};
use crate::backend::Occasion;
use crate::spec::{AssistantSpec, Permissions};

pub const FILE_VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";

type Rules = BTreeMap<PathBuf, Level>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Level {
    TrustFolder,
    TrustParent,
    DoNotTrust,
}

/// Returns the file of trusted folders that Gemini should use, if it can then do as the spec says.
pub fn arrange(
    occasion: &Occasion,
    spec: &AssistantSpec,
    home: &Path,
    settings: &Settings,
    overlay: &Overlay,
) -> anyhow::Result<PathBuf> {
    let mut file = users_file(occasion.variable(FILE_VARIABLE), home);
    let (mut rules, folder) = (read_commented::<Rules>(&file)?, real(&occasion.agent.process.cwd));
    if spec.trust_project {
        rules.retain(|path, level| covered(path, *level) != folder);
        rules.insert(folder.clone(), Level::TrustFolder);
        file = overlay.write("nbs-trust.json", &serde_json::to_string(&rules)?)?;
    }

    let is = |name, value: &str| occasion.variable(name) == Some(Path::new(value));
    let is_restricted =
        is("GEMINI_RESTRICTED_MODE", "true") || is("GEMINI_CLI_TRUST_WORKSPACE", "false");
    let is_trusted = if is_restricted {
        Some(false)
    } else if is("GEMINI_CLI_TRUST_WORKSPACE", "true") || settings.trusts_every_folder() {
        Some(true)
    } else {
        verdict(&rules, &folder)
    };
    let help = match is_restricted {
        true => "help: unset GEMINI_RESTRICTED_MODE and GEMINI_CLI_TRUST_WORKSPACE",
        false => "help: set `trust_project = true` in the spec, or trust the folder in `gemini`",
    };
    let folder = folder.display();
    if is_trusted != Some(true) && spec.permissions != Permissions::Ask {
        bail!("Gemini CLI does not trust {folder}, where `permissions` can only be `ask`\n{help}");
    }
    ensure!(
        is_trusted.is_some() || occasion.agent.prompt.is_none(),
        "Gemini CLI would act on `prompt` while it asks whether to trust {folder}\n{help}"
    );
    Ok(file)
}

/// `named` is the value of [`FILE_VARIABLE`].
pub fn users_file(named: Option<&Path>, home: &Path) -> PathBuf {
    named.map_or_else(|| home.join(".gemini/trustedFolders.json"), PathBuf::from)
}

/// As in Gemini, the longest rule that covers the folder decides. With none, it asks.
fn verdict(rules: &Rules, folder: &Path) -> Option<bool> {
    let covering = rules.iter().filter(|(path, level)| folder.starts_with(covered(path, **level)));
    let (_, level) = covering.max_by_key(|(path, _)| path.as_os_str().len())?;
    Some(*level != Level::DoNotTrust)
}

fn covered(path: &Path, level: Level) -> PathBuf {
    real(path.parent().filter(|_| level == Level::TrustParent).unwrap_or(path))
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_covering_rule_decides() {
        let rules =
            r#"{"/n/a": "TRUST_FOLDER", "/n/a/b": "DO_NOT_TRUST", "/n/c/d": "TRUST_PARENT"}"#;
        let rules = serde_json::from_str(rules).unwrap();
        for (folder, expected) in [
            ("/n/a/x", Some(true)),
            ("/n/a/b/x", Some(false)),
            ("/n/c/x", Some(true)),
            ("/n/ab", None),
        ] {
            assert_eq!(verdict(&rules, Path::new(folder)), expected, "{folder}");
        }
    }
}
