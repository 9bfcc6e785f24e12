//! This machine's login to an `nbs serve`.

mod client;
mod origin;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use nbs_store::accounts::{Issued, WorkspaceId};
use nbs_store::file;
use serde::{Deserialize, Serialize};

pub use client::{Client, ClientError, WORKSPACE_HEADER};
pub use origin::Origin;

use crate::home::Home;

pub const SERVER_VARIABLE: &str = "INK_SERVER_URL";

/// A token is kept with the server that issued it, and is sent to no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    pub server: Origin,
    #[serde(flatten)]
    pub token: Issued,
}

impl Login {
    /// The saved one, unless `INK_SERVER_URL` names another server.
    pub fn current(home: &Home) -> Result<Option<Self>> {
        let Some(login) = Self::saved(home)? else { return Ok(None) };
        Ok(named_server()?.is_none_or(|named| named == login.server).then_some(login))
    }

    pub fn saved(home: &Home) -> Result<Option<Self>> {
        let load = || -> Result<_> {
            let bytes = file::if_present(fs::read(path(home)))?;
            Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
        };
        // Without the cause, which might quote the token.
        let help = "help: run `sb auth login` or `sb auth logout`";
        load().ok().with_context(|| format!("cannot read {}\n{help}", path(home).display()))
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        file::create_dirs(home.path())?;
        file::replace(&path(home), &serde_json::to_vec(self)?).context("cannot save the login")
    }

    pub fn forget(home: &Home) -> Result<()> {
        file::if_present(fs::remove_file(path(home))).map(drop).context("cannot remove the login")
    }

    pub fn client(&self) -> Result<Client> {
        Client::new(self.server.clone(), Some(self.token.secret.clone()))
    }

    pub fn client_in(&self, workspace: &WorkspaceId) -> Result<Client> {
        Ok(self.client()?.in_workspace(workspace))
    }
}

pub fn named_server() -> Result<Option<Origin>> {
    let url = env::var_os(SERVER_VARIABLE).filter(|url| !url.is_empty());
    url.map(|url| url.to_string_lossy().parse().context(SERVER_VARIABLE)).transpose()
}

fn path(home: &Home) -> PathBuf {
    home.path().join("login.json")
}
