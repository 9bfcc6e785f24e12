//! The team spec: what a user's TOML file means once it is checked and its defaults are filled in.
//!
//! There are two passes, and each reports all the faults it finds. `document` checks keys and
//! values one by one; only if they are sound does `team` check what they say together, so that a
//! misspelt key is not also reported as a missing one.

mod agent;
mod backends;
mod description;
mod document;
mod error;
mod graph;
mod guests;
mod host;
mod housing;
mod model;
mod names;
mod order;
mod outpost;
mod roles;
mod shape;
mod staff;
pub mod standard;
mod table;
mod team;
pub mod templates;
#[cfg(test)]
mod tests;
mod tree;
mod value;
pub mod wording;

use std::path::Path;

pub use description::{Description, Pattern};
pub(crate) use document::BACKENDS;
use document::Document;
pub use error::SpecError;
use error::{Fault, Faults};
pub use guests::Party;
use host::{Environment, Host};
pub use host::{Unreadable, read_text};
pub use model::*;
pub use outpost::Outpost;
pub use shape::json_schema;
pub(crate) use staff::DEFAULT_ORACLE_TIMEOUT;
pub use staff::{Assignment, Duty, OracleSpec, Staffing, built_in};

const MAX_SPEC_BYTES: usize = 4 << 20;
/// For any string, goal or role. Each must fit in one argument of a program.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
/// Defaults and groups multiply what the file says, so the result needs a bound of its own.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
const MAX_AGENTS: usize = 4096;
const MAX_GROUP_DEPTH: usize = 32;

/// Reads and checks the spec at `path`, for the project in the absolute directory `root`.
///
/// Programs, `~/` and the default operator are resolved in this process's environment.
pub fn load(path: &Path, root: &Path) -> Result<TeamSpec, SpecError> {
    load_in(Environment::of_process(), path, root)
}

fn load_in(environment: Environment, path: &Path, root: &Path) -> Result<TeamSpec, SpecError> {
    let source = host::read_text(path, MAX_SPEC_BYTES).map_err(|why| unreadable(path, &why))?;
    check(environment, source, path, root)
}

fn check(
    environment: Environment,
    source: String,
    path: &Path,
    root: &Path,
) -> Result<TeamSpec, SpecError> {
    let mut host = Host::new(environment, root, path.parent().unwrap_or(root));
    let mut faults = Faults::default();
    Document::parse(&source, &mut faults)
        .and_then(|document| team::check(&document, &mut host, &mut faults))
        .ok_or_else(|| SpecError::new(path, source, faults))
}

fn unreadable(path: &Path, why: &Unreadable) -> SpecError {
    let help = match why {
        Unreadable::Missing => "write one with `nbs-team init`, or give the path of yours".into(),
        Unreadable::Directory => {
            format!("name the file itself, such as {}", wording::path(&path.join("team.toml")))
        }
        _ => why.help().into(),
    };
    let mut faults = Faults::default();
    faults.add(Fault::unplaced(format!("the team spec {} {why}", wording::path(path))).help(help));
    SpecError::new(path, String::new(), faults)
}
