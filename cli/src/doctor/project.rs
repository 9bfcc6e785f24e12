//! The project that we are in: its spec and its chats.

use std::path::Path;

use nbs_actors::home::{Home, TeamId};
use nbs_actors::spec::TeamSpec;
use nbs_store::chat::{Chat, Damage, Mode};
use rustix::fs::{Access, access};

use super::Findings;
use crate::bootstrap::project_spec;
use crate::team::up::DEFAULT_SPEC;

pub fn around<'a>(home: &Home, here: &'a Path) -> Option<&'a Path> {
    here.ancestors().find(|root| {
        root.join(DEFAULT_SPEC).exists()
            || root.join(".nbs/chat").is_dir()
            || !home.teams_in(root).is_empty()
    })
}

/// Returns its spec, if it has a sound one.
pub fn check(home: &Home, root: &Path, findings: &mut Findings) -> Option<TeamSpec> {
    let mut chats: Vec<_> =
        TeamId { root: root.into(), name: "any".into() }.chat().neighbours().collect();
    chats.sort();
    chats.iter().for_each(|path| check_chat(path, findings));
    match project_spec(home, root, None) {
        Ok(spec) => {
            spec.inspect(|spec| findings.pass(&format!("the spec of team {} is valid", spec.name)))
        }
        Err(failure) => {
            findings.fail(&failure.message());
            None
        }
    }
}

fn check_chat(path: &Path, findings: &mut Findings) {
    let (chat, name) = (Chat::at(path), path.display());
    if let Err(error) = access(path, Access::READ_OK | Access::WRITE_OK) {
        return findings.fail(&format!("you cannot post in {name}: {error}\nhelp: check its owner and its mode; a team's members must be one user"));
    }
    match chat.repair(Mode::DryRun).map(|repair| Damage::count_lines(&repair.damage)) {
        Ok(0) => findings.pass(&format!("{name} is whole")),
        Ok(count) => findings.mend(
            &format!("{name} has {count} damaged line(s)"),
            "keep a copy of them, and post what they say",
            || Ok(chat.repair(Mode::Apply).map(drop)?),
        ),
        Err(error) => findings.fail(&error.to_string()),
    }
}
