//! Claude Code's permission rules. We keep a list of those we add, to tell them from the user's.

use std::collections::BTreeSet;

use super::json::{self, refusal, text_of};
use super::{CLAUDE, Site};

pub const FILE: &str = CLAUDE;
const SECTION: &str = "permissions";
const LEDGER: &str = ".ink/permissions.json";
const LISTS: [&str; 3] = ["allow", "ask", "deny"];

const ALLOW: [&str; 9] = [
    "Bash(*)",
    "Edit(*)",
    "Write(*)",
    "Read(*)",
    "WebFetch(*)",
    "WebSearch",
    "mcp__nbs__*",
    "mcp__github__*",
    "mcp__supabase__*",
];
const DENY: [&str; 7] = [
    "Bash(rm -rf *)",
    "Bash(git push --force *)",
    "Bash(git push -f *)",
    "Bash(git reset --hard *)",
    "Bash(git clean -fd *)",
    "Bash(git clean -f *)",
    "Bash(git checkout -- .)",
];

/// The name of its list, and its text.
pub type Rule = (String, String);

pub fn present(site: &Site) -> anyhow::Result<Vec<Rule>> {
    let settings = site.json(FILE)?;
    let rules = |list: &'static str| {
        let elements = settings.elements(SECTION, list).into_iter();
        elements.filter_map(move |rule| Some((list.into(), text_of(&rule)?)))
    };
    Ok(LISTS.into_iter().flat_map(rules).collect())
}

/// Those that [`add_auto`] added.
pub fn ours(site: &Site) -> anyhow::Result<BTreeSet<Rule>> {
    let ledger = site.read(LEDGER)?.map(|text| serde_json::from_str(&text)).transpose();
    Ok(ledger.map_err(|error| refusal(&site.dir.join(LEDGER), error))?.unwrap_or_default())
}

/// Returns those that were missing.
pub fn add_auto(site: &mut Site) -> anyhow::Result<Vec<Rule>> {
    let (present, mut ours) = (present(site)?, ours(site)?);
    let wanted = ALLOW.map(|it| ("allow", it)).into_iter().chain(DENY.map(|it| ("deny", it)));
    let wanted = wanted.map(|(list, rule)| (list.into(), rule.into()));
    let missing: Vec<Rule> = wanted.filter(|rule| !present.contains(rule)).collect();
    let settings = site.json(FILE)?;
    for (list, rule) in &missing {
        let list = settings.array(SECTION, list)?;
        if list.elements().is_empty() {
            list.ensure_multiline();
        }
        list.append(rule.as_str().into());
    }
    anyhow::ensure!(
        site.plan_json(FILE, &settings)?,
        "the rules were not written\nhelp: `git rm --cached {FILE}` makes it local"
    );
    ours.extend(missing.iter().cloned());
    site.plan(LEDGER, Some(serde_json::to_string(&ours)?))?;
    Ok(missing)
}

/// Returns how many there were.
pub fn remove_ours(site: &mut Site) -> anyhow::Result<usize> {
    let (settings, mut count) = (site.json(FILE)?, 0);
    for (list, rule) in ours(site)? {
        let mut elements = settings.elements(SECTION, &list).into_iter();
        if let Some(element) = elements.find(|it| text_of(it).as_ref() == Some(&rule)) {
            element.remove();
            settings.prune(SECTION, &list);
            count += 1;
        }
    }
    if !site.plan_json(FILE, &settings)? {
        return Ok(0);
    }
    site.plan(LEDGER, None)?;
    Ok(count)
}

/// All of one site's permissions, for a new one.
pub struct Inheritance {
    permissions: Option<serde_json::Value>,
    ledger: Option<String>,
}

impl Inheritance {
    pub fn of(site: &Site) -> anyhow::Result<Self> {
        let section = site.json(FILE)?.object(&[])?.get(SECTION);
        Ok(Self {
            permissions: section.and_then(|it| it.to_serde_value()),
            ledger: site.read(LEDGER)?,
        })
    }

    pub fn pass_to(self, site: &mut Site) -> anyhow::Result<()> {
        let Some(permissions) = self.permissions else { return Ok(()) };
        let settings = site.json(FILE)?;
        json::set(&settings.object(&[])?, SECTION, permissions);
        site.plan_json(FILE, &settings)?;
        site.plan(LEDGER, self.ledger).map(drop)
    }
}
