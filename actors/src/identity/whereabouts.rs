//! Which store a process uses: a directory of this home, or a server's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use nbs_store::accounts::WorkspaceId;
use nbs_store::identity::{self, Error, Store, Wire};
use serde_json::Value;

use super::Bell;
use crate::home::{Home, WORKSPACE_VARIABLE, digest};
use crate::login::{Client, ClientError, Login, Origin};

/// Pins `local` or a server's address for a launch and its children, through any later login or
/// logout.
pub const STORE_VARIABLE: &str = "NBS_STORE";
const LOCAL: &str = "local";

/// A workspace's store.
#[derive(Clone)]
pub struct Whereabouts {
    pub workspace: WorkspaceId,
    home: Home,
    /// To the server that has it, unless this home does.
    login: Option<Login>,
}

pub(super) enum Way {
    Directory(PathBuf),
    Server(Client),
}

struct Remote {
    client: Client,
    machine: String,
}

impl Home {
    /// Blocks. The store of this process's workspace: with a login, the server's.
    pub fn identities(&self) -> Result<Store> {
        self.whereabouts()?.open()
    }

    /// That store's.
    pub fn bell(&self) -> Result<Bell> {
        self.whereabouts()?.bell()
    }

    /// Blocks, but asks no server.
    pub fn whereabouts(&self) -> Result<Whereabouts> {
        let login = match env::var(STORE_VARIABLE).unwrap_or_default().as_str() {
            LOCAL => None,
            "" => Login::current(self)?.filter(|login| !self.has_issued(login)),
            pinned => {
                let server: Origin = pinned.parse().context(STORE_VARIABLE)?;
                let login = Login::saved(self)?.filter(|login| login.server == server);
                Some(login.with_context(|| {
                    format!("this session's store is at {server}, and its login is gone\nhelp: run `sb auth login` again")
                })?)
            }
        };
        let workspace = self.workspace()?;
        // It may be a server's, and must not quietly begin again here, empty.
        if login.is_none() && !workspace.is_personal() && !self.identity_dir_of(&workspace).exists()
        {
            let found = self.accounts()?.workspace(workspace.as_str());
            if let (Err(_), Some(Login { server, .. })) = (&found, Login::saved(self)?) {
                anyhow::bail!(
                    "the active workspace is on {server}, and INK_SERVER_URL names another server\nhelp: unset it, or set NBS_WORKSPACE={} to work locally",
                    WorkspaceId::default()
                );
            }
            found?;
        }
        Ok(Whereabouts { login, ..self.own_store(&workspace) })
    }

    /// Whatever login there is.
    pub fn own_store(&self, workspace: &WorkspaceId) -> Whereabouts {
        Whereabouts { workspace: workspace.clone(), home: self.clone(), login: None }
    }

    /// An address proves nothing: through a tunnel, every server is on `localhost`.
    fn has_issued(&self, login: &Login) -> bool {
        self.accounts_dir().exists()
            && self.accounts().and_then(|it| it.authenticate(&login.token.secret)).is_ok()
    }
}

impl Whereabouts {
    pub fn open(&self) -> Result<Store> {
        Ok(match self.way()? {
            Way::Directory(dir) => Store::open(&dir)?,
            Way::Server(client) => Store::remote(Remote { client, machine: machine(&self.home) }),
        })
    }

    pub fn bell(&self) -> Result<Bell> {
        Bell::hang(self.way()?)
    }

    /// `None` for this home.
    pub fn server(&self) -> Option<&Origin> {
        self.login.as_ref().map(|login| &login.server)
    }

    /// The variables that keep a child to this store.
    pub fn pins(&self) -> [(&'static str, OsString); 2] {
        let store = self.server().map_or(LOCAL.into(), Origin::to_string);
        [(WORKSPACE_VARIABLE, self.workspace.as_str().into()), (STORE_VARIABLE, store.into())]
    }

    fn way(&self) -> Result<Way> {
        Ok(match &self.login {
            Some(login) => Way::Server(login.client_in(&self.workspace)?),
            None => Way::Directory(self.home.identity_dir_of(&self.workspace)),
        })
    }
}

impl Wire for Remote {
    fn call(&self, name: &str, arguments: &Value) -> identity::Result<Value> {
        let path = format!("/api/store/{name}?machine={}", self.machine);
        self.client.post(&path, arguments).map_err(|error| match error {
            ClientError::Refused { status: 400 | 413, message } => Error::Invalid(message),
            ClientError::Refused { status: 401 | 403, message } => Error::Forbidden(message),
            ClientError::Refused { status: 404, message } => Error::NotFound(message),
            other => Error::Unreachable(other.to_string()),
        })
    }
}

/// Its name, and digits that tell it from another home, or another machine of that name.
fn machine(home: &Home) -> String {
    let [name, id] = ["/proc/sys/kernel/hostname", "/etc/machine-id"]
        .map(|path| fs::read_to_string(path).unwrap_or_default());
    let name = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next();
    format!("{:.32}-{}", name.unwrap_or_default(), digest((id + &home.fingerprint()).as_bytes(), 3))
}
