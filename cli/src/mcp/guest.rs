//! The same tools for a person who comes through the server, as far as their role goes.

use std::path::PathBuf;

use anyhow::ensure;
use nbs_store::accounts::Role;
use nbs_store::identity::{AgentId, Guest};

use super::{Persona, Seat, Server};
use crate::client::Team;

/// These speak for a process on the host: its session, or its place among the workers.
const ONLY_ON_STDIO: [&str; 3] = ["session_note", "worker_spawn", "worker_finish"];

impl Server {
    /// Blocks. In a team the guest acts under their own name, and in the store as `agent`.
    pub fn for_guest(
        guest: Guest,
        store_dir: PathBuf,
        agent: Option<AgentId>,
        team: Option<Team>,
    ) -> anyhow::Result<Self> {
        let seat = team.map(|team| Seat::for_guest(team, &guest)).transpose()?;
        let mut role = guest.role;
        let persona = Persona::for_guest(guest, store_dir, agent);
        // The store would refuse all that a member did in its name.
        if role == Role::Member && persona.is_hosted()? {
            role = Role::Viewer;
        }
        let mut tools = Self::document_tools();
        if persona.agent.is_some() {
            tools += Self::awakening_tools() + Self::agent_tools();
        }
        if seat.is_some() {
            tools += Self::team_tools();
        }
        ONLY_ON_STDIO.iter().for_each(|name| tools.remove_route(name));
        let withheld = tools.map.extract_if(|name, _| role < least_role(name));
        let withheld = withheld.map(|(name, _)| name.into_owned()).collect();
        Ok(Self { seat, persona: Some(persona), tools, withheld })
    }

    pub(super) fn permit(&self, tool: &str) -> anyhow::Result<()> {
        ensure!(
            !self.withheld.iter().any(|name| name == tool),
            "your role does not allow `{tool}`\nhelp: it needs the role `{}`, and `admin` for an \
             agent that runs on the server's machine",
            least_role(tool)
        );
        Ok(())
    }
}

/// A tool that is not named here is for admins, as are all that write to a team.
fn least_role(tool: &str) -> Role {
    match tool {
        "bus_check" | "chat_read" | "task" | "team_status" => Role::Viewer,
        "document_read" | "inbox_read" | "recall" | "reminder_list" => Role::Viewer,
        "document_remove" | "document_save" | "identity_save" | "forget" | "remember" => {
            Role::Member
        }
        "inbox_mark" | "inbox_send" | "thread_close" | "reminder_add" | "reminder_cancel" => {
            Role::Member
        }
        _ => Role::Admin,
    }
}
