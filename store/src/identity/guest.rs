//! What a person who comes through the server may do to a store.
//!
//! Whatever a model reads can steer it. So to put words before an agent that runs on the host is
//! to run commands there, and takes an admin.

use rusqlite::ToSql;

use super::{AgentId, Draft, Entry, Error, Host, LetterKind, Local, Result, Sender, Session};
use crate::accounts::Role;

#[derive(Clone, Debug)]
pub struct Guest {
    /// The server's name for them, whatever their machine says.
    pub person: AgentId,
    /// They are the user who runs the server.
    pub is_host: bool,
    pub role: Role,
    /// Where their sessions run. No other person's machine has the same name.
    pub machine: String,
    /// Whether the host has the process of this pid and birth, which they cannot see for themselves.
    pub is_running: fn(u32, &str) -> bool,
}

/// What a call asks to do.
pub(super) enum Need<'a> {
    Read,
    Write,
    /// To change what is this agent's, or to sign as it.
    ToActFor(Option<&'a AgentId>),
    /// To write what this agent is told at every start, or with none, what all are.
    ToInstruct(Option<&'a AgentId>),
    ToBegin(&'a Session),
    /// To report on the session with this id.
    ToRun(&'a str),
    ToSend(&'a Sender, &'a Draft),
    ToClose(&'a str),
    ToRemind(&'a Sender, &'a AgentId),
    ToCancel(i64),
    ToRemember(&'a [Entry]),
}

impl Local {
    pub(super) fn person(&self) -> Result<Option<AgentId>> {
        Ok(self.guest.as_ref().map(|guest| guest.person.clone()))
    }

    pub(super) fn permit(&self, need: Need) -> Result<()> {
        let Some(Guest { role, .. }) = &self.guest else { return Ok(()) };
        let (obstacle, needed) = match (&need, role) {
            (Need::ToBegin(session), _) if !matches!(session.host, Host::Process { .. }) => {
                let text = "only a team's own machine records its sessions\nhelp: run `up` there";
                return Err(Error::Invalid(text.into()));
            }
            (Need::Read, _) | (_, Role::Admin | Role::Owner) => return Ok(()),
            (_, Role::Viewer) => (Some("a viewer changes nothing".into()), Role::Member),
            (_, Role::Member) => (self.reserved_to_admins(need)?, Role::Admin),
        };
        obstacle.map_or(Ok(()), |obstacle| {
            Err(Error::Forbidden(format!(
                "{obstacle}\nhelp: this needs the role `{needed}`, and yours is `{role}`"
            )))
        })
    }

    /// A person's letters bear the name that the server has for them.
    pub(super) fn signature<'a>(&'a self, sender: &'a Sender) -> &'a AgentId {
        match (sender, &self.guest) {
            (Sender::Person(_), Some(guest)) => &guest.person,
            (Sender::Agent(name) | Sender::Person(name), _) => name,
        }
    }

    /// The caller's. `None` is the host.
    pub(super) fn machine(&self) -> Option<&str> {
        self.guest.as_ref().map(|guest| guest.machine.as_str())
    }

    /// Why, if it is.
    fn reserved_to_admins(&self, need: Need) -> Result<Option<String>> {
        const IN_THREAD: &str = "SELECT member FROM thread_members WHERE thread = ?";
        const RECIPIENT: &str = "SELECT recipient FROM deliveries WHERE letter = ?";
        let named = |sql, key: &dyn ToSql| self.select(sql, [key], |row| row.get::<_, AgentId>(0));
        let concerned: Vec<AgentId> = match need {
            Need::Read | Need::Write => Vec::new(),
            Need::ToInstruct(None) => return Ok(Some("the host's agents obey it too".into())),
            Need::ToSend(_, draft) if draft.kind == LetterKind::PermissionGrant => {
                return Ok(Some("a member may not grant a permission".into()));
            }
            Need::ToRun(id) => return self.foreign_session(id),
            Need::ToBegin(session) => match self.foreign_session(&session.id)? {
                None => vec![session.agent.clone()],
                obstacle => return Ok(obstacle),
            },
            Need::ToActFor(agent) | Need::ToInstruct(agent) => agent.into_iter().cloned().collect(),
            Need::ToSend(from, draft) => {
                let mut members = named(IN_THREAD, &draft.thread)?;
                members.extend(draft.to.iter().chain(from.agent()).cloned());
                members
            }
            Need::ToClose(key) => named(IN_THREAD, &key)?,
            Need::ToRemind(from, to) => from.agent().into_iter().chain([to]).cloned().collect(),
            Need::ToCancel(id) => named(RECIPIENT, &id)?,
            Need::ToRemember(entries) => {
                let names = entries.iter().flat_map(|it| it.agent_id.iter().chain(&it.author));
                names.cloned().collect()
            }
        };
        let hosted = self.select("SELECT id FROM agents WHERE is_hosted", [], |row| row.get(0))?;
        let found = hosted.into_iter().find(|agent: &AgentId| concerned.contains(agent));
        Ok(found.map(|agent| format!("`{agent}` runs on the server's machine")))
    }

    fn foreign_session(&self, id: &str) -> Result<Option<String>> {
        let sql = "SELECT 1 FROM sessions WHERE id = ? AND machine IS NOT ?";
        let is_foreign = self.db.prepare(sql)?.exists((id, self.machine()))?;
        Ok(is_foreign.then(|| "that session is on another machine".into()))
    }
}
