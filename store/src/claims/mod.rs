//! Which files are being worked on, and by whom: `.nbs/tasks/claims.json`.
//!
//! It is replaced whole, under the lock of the tasks, so a reader needs no lock.

mod glob;
mod scope;

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::file::{self, Doing};
use crate::tasks::{self, Party, Right};
pub use scope::Scope;

const FORMAT: u32 = 1;
/// Every edit is checked against all of them.
const MAX_CLAIMS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is claimed by {holder}, as {scope}\nhelp: ask them in the chat to release it", holder = .1.holder, scope = .1.scope)]
    Taken(Scope, Box<Claim>),
    #[error("there is no claim on {0}\nhelp: `nbs claim --list` shows them")]
    NotClaimed(Scope),
    #[error(
        "cannot claim {0:?}: {1}\nhelp: name a file, a directory or a glob such as 'src/**/*.rs'"
    )]
    Pattern(String, &'static str),
    #[error("a project has at most {MAX_CLAIMS} claims\nhelp: claim a directory or a quoted glob")]
    TooMany,
    #[error("{} cannot be read: {cause}\nhelp: delete it, which releases every claim", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(transparent)]
    File(#[from] file::Error),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub scope: Scope,
    pub holder: Party,
    pub since: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Claims {
    root: PathBuf,
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Content {
    format: u32,
    claims: Vec<Claim>,
}

impl Claims {
    /// `root` must be canonical.
    pub fn of_project(root: &Path) -> Self {
        Self { root: root.into(), path: root.join(tasks::DIR).join("claims.json") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What these paths and globs mean to someone in the directory `cwd`.
    pub fn scopes(&self, cwd: &Path, patterns: &[String]) -> Result<Vec<Scope>, Error> {
        let mut scopes = Vec::new();
        for pattern in patterns {
            let parsed = Scope::parse(&self.root, cwd, pattern);
            scopes.extend(parsed.map_err(|cause| Error::Pattern(pattern.clone(), cause))?);
            if scopes.len() > MAX_CLAIMS {
                return Err(Error::TooMany);
            }
        }
        Ok(scopes)
    }

    pub fn read(&self) -> Result<Vec<Claim>, Error> {
        let Some(bytes) = file::if_present(fs::read(&self.path)).doing("read", &self.path)? else {
            return Ok(Vec::new());
        };
        match serde_json::from_slice(&bytes) {
            Ok(Content { format: ..=FORMAT, claims }) => Ok(claims),
            Ok(_) => Err(self.damaged("it is from a newer nbs")),
            Err(error) => Err(self.damaged(error)),
        }
    }

    /// Grants all of them, or none.
    pub fn claim(&self, holder: &Party, scopes: &[Scope]) -> Result<(), Error> {
        self.change(|claims| {
            for scope in scopes {
                let mut others = claims.iter().filter(|claim| !claim.holder.is(holder));
                if let Some(other) = others.find(|it| it.scope.overlaps(scope, &self.root)) {
                    return Err(Error::Taken(scope.clone(), other.clone().into()));
                }
                if claims.iter().all(|claim| claim.scope != *scope) {
                    let (scope, holder) = (scope.clone(), holder.clone());
                    claims.push(Claim { scope, holder, since: Timestamp::now() });
                }
            }
            if claims.len() > MAX_CLAIMS { Err(Error::TooMany) } else { Ok(()) }
        })
    }

    /// Releases all of them, or none. Each is named as it was claimed.
    pub fn release(&self, by: &Party, scopes: &[Scope], right: Right) -> Result<Vec<Claim>, Error> {
        self.change(|claims| {
            for scope in scopes {
                let claim = claims.iter().find(|claim| claim.scope == *scope);
                let claim = claim.ok_or_else(|| Error::NotClaimed(scope.clone()))?;
                if right == Right::Own && !claim.holder.is(by) {
                    return Err(Error::Taken(scope.clone(), claim.clone().into()));
                }
            }
            Ok(claims.extract_if(.., |claim| scopes.contains(&claim.scope)).collect())
        })
    }

    /// Returns what it released.
    pub fn release_all(&self, of: impl Fn(&Party) -> bool) -> Result<Vec<Claim>, Error> {
        self.change(|claims| Ok(claims.extract_if(.., |claim| of(&claim.holder)).collect()))
    }

    /// The first of these absolute paths that someone else has claimed, and that claim.
    pub fn obstacle(
        &self,
        editor: &Party,
        files: &[PathBuf],
    ) -> Result<Option<(Scope, Claim)>, Error> {
        let mut others = self.read()?;
        others.retain(|claim| !claim.holder.is(editor));
        if others.is_empty() {
            return Ok(None);
        }
        Ok(files.iter().flat_map(|file| Scope::of_file(&self.root, file)).find_map(|file| {
            let claim = others.iter().find(|claim| claim.scope.overlaps(&file, &self.root))?;
            Some((file, claim.clone()))
        }))
    }

    fn change<T>(&self, act: impl FnOnce(&mut Vec<Claim>) -> Result<T, Error>) -> Result<T, Error> {
        let _lock = tasks::lock_for_writing(file::directory_of(&self.path))?;
        let before = self.read()?;
        let mut claims = before.clone();
        let outcome = act(&mut claims)?;
        if claims.is_empty() {
            // An edit's hook then has nothing to read.
            file::remove(&self.path)?;
        } else if claims != before {
            let bytes = serde_json::to_vec(&Content { format: FORMAT, claims });
            let written = bytes.map_err(Into::into).and_then(|it| file::replace(&self.path, &it));
            written.doing("write", &self.path)?;
        }
        Ok(outcome)
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), cause: cause.to_string() }
    }
}
