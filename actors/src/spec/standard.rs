//! The standard team, which a project runs when it was bootstrapped and has no spec of its own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::{Spanned, Table, Value};

use super::error::Faults;
use super::host::Environment;
use super::{ChildSpec, GroupSpec, Permissions, SpecError, TeamSpec, names, roles, staff};

pub(super) const SOURCE: &str = include_str!("../../../team-configs/standard.toml");
/// In the project.
pub const PROMPTS: &str = ".nbs/commands";
/// In the project.
pub const MANUAL: &str = ".nbs/docs/tools.md";

/// What only the operator can grant. The default grants nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub trust_project: bool,
    pub permissions: Permissions,
}

/// Each built-in role and oracle: where in a project its prompt is installed, and the text.
pub fn prompts() -> impl Iterator<Item = (PathBuf, &'static str)> {
    let oracles = staff::ORACLES.iter().map(|oracle| (oracle.name, oracle.role));
    roles::BUILT_IN.iter().copied().chain(oracles).map(|(name, text)| (prompt_of(name), text))
}

pub fn check_name(name: &str) -> anyhow::Result<()> {
    let mut faults = Faults::default();
    match faults.keep(names::team(&Some(Spanned::new(0..0, name.into())))) {
        Some(_) => Ok(()),
        None => anyhow::bail!(SpecError::new(Path::new(""), String::new(), faults).gist()),
    }
}

/// The template under this name, with the project's copies of the prompts where it has them.
pub fn load(name: &str, consent: Consent, root: &Path) -> Result<TeamSpec, SpecError> {
    let mut document: Table = SOURCE.parse().expect("the template is TOML");
    let mut set = |table: &str, keys: Table| {
        document[table].as_table_mut().expect("the template has it").extend(keys);
    };
    set("team", Table::from_iter([("name".into(), name.into())]));
    set("defaults", Table::try_from(consent).expect("it is a table"));

    // The original tools link this directory to prompts that are written for their own runtime.
    if !root.join(PROMPTS).is_symlink() {
        let arrays = document.iter_mut().filter_map(|(_, value)| value.as_array_mut());
        for member in arrays.flatten().filter_map(Value::as_table_mut) {
            let prompt = member["name"].as_str().map(prompt_of);
            if let Some(prompt) = prompt.filter(|prompt| root.join(prompt).exists()) {
                member.insert("role".into(), prompt.to_string_lossy().as_ref().into());
            }
        }
    }
    let path = root.join("(the standard team)");
    super::check(Environment::of_process(), document.to_string(), &path, root)
}

impl TeamSpec {
    /// With only some of its agents. A team that is not whole runs no oracle unasked.
    pub fn narrowed(mut self, is_kept: impl Fn(&str) -> bool) -> Self {
        if self.agents.iter().all(|agent| is_kept(&agent.name)) {
            return self;
        }
        self.agents.retain(|agent| is_kept(&agent.name));
        self.agents.iter_mut().for_each(|agent| agent.after.retain(|name| is_kept(name)));
        self.staffing.oracles.iter_mut().for_each(|oracle| oracle.every = None);
        self.top.retain(&is_kept);
        self
    }
}

impl GroupSpec {
    fn retain(&mut self, is_kept: &impl Fn(&str) -> bool) {
        self.children.retain_mut(|child| match child {
            ChildSpec::Agent(name) => is_kept(name),
            ChildSpec::Group(group) => {
                group.retain(is_kept);
                !group.children.is_empty()
            }
        });
    }
}

fn prompt_of(name: &str) -> PathBuf {
    Path::new(PROMPTS).join(format!("nbs-{name}.md"))
}
