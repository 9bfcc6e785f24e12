//! The tools' links, and what the PATH finds under their names.

use std::env;
use std::path::{Path, PathBuf};

use nbs_actors::home::Home;
use nbs_actors::toolbox;

use super::Findings;
use crate::failure::Failure;
use crate::setup::{is_foreign, places};
use crate::tools;
use crate::upgrade::is_this_installation;

const MAX_NAMED: usize = 4;

pub fn check(home: &Home, findings: &mut Findings) -> Result<(), Failure> {
    let (bin, program) = (home.bin(), env::current_exe()?);
    let is_set_up = places(&bin).any(|path| toolbox::is_ours(&path));
    let (foreign, others): (Vec<_>, Vec<_>) = places(&bin).partition(|path| is_foreign(path));
    let stale = others.into_iter().filter(|link| !is_this_installation(link));
    match (is_set_up, &stale.collect::<Vec<_>>()[..]) {
        (false, _) => findings.note("only `nbs` and `nbs-team` are commands of their own\nhelp: `nbs setup` adds the other names; agents have them anyway"),
        (_, []) => findings.pass(&format!("the links in {} lead to this installation", bin.display())),
        (_, stale) => findings.mend(&format!("these are missing, or lead to another nbs: {}", some_of(stale)), "link them to this one", || {
            Ok(toolbox::fill(&bin, &program, tools::names(), toolbox::is_ours).map(drop)?)
        }),
    }
    if !foreign.is_empty() {
        findings.fail(&format!("other programs are in our names' places: {}\nhelp: `nbs setup --replace` moves them to a backup", some_of(&foreign)));
    }
    match shadowed(&bin) {
        Some(problem) => findings.fail(&problem),
        None if is_set_up && which::which("nbs-chat").is_err() => {
            findings.fail(&format!(
                "{} is not on the PATH\nhelp: `nbs setup` prints the line for your profile",
                bin.display()
            ));
        }
        None => findings.pass("no other program on the PATH has one of our names"),
    }
    Ok(())
}

/// Says which of our names the PATH takes to other programs outside `bin`, if any.
pub fn shadowed(bin: &Path) -> Option<String> {
    let found = tools::names().chain(["nbs"]).filter_map(|name| which::which(name).ok());
    let others: Vec<PathBuf> =
        found.filter(|path| !path.starts_with(bin) && !is_this_installation(path)).collect();
    (!others.is_empty()).then(|| {
        format!("the PATH finds other programs under our names: {}\nhelp: remove them, or put {} before them", some_of(&others), bin.display())
    })
}

fn some_of(paths: &[PathBuf]) -> String {
    let named: Vec<_> =
        paths.iter().take(MAX_NAMED).map(|path| path.display().to_string()).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
