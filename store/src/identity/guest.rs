//! What a person who comes through the server may do to a store.
//!
//! Whatever a model reads can steer it. So to put words before an agent that runs on the host is
//! to run commands there, and takes an admin.

use rusqlite::ToSql;

use super::{
    AgentId, Draft, Entry, Error, Host, LetterKind, Local, Result, Sender, Session, Vector,
};
use crate::accounts::Role;

#[derive(Clone, Debug)]
pub struct Guest {
    /// The server's name for them, whatever their machine says.
    pub person: AgentId,
    /// They are the user who runs the server.
    pub is_host: bool,
    pub role: Role,
    /// The names of the other accounts, which a member may not sign with.
    pub others: Vec<AgentId>,
    /// Where their sessions run. No other person's machine has the same name.
    pub machine: String,
    /// Whether the host has the process of this pid and birth, which they cannot see for themselves.
    pub is_running: fn(u32, &str) -> bool,
}

/// What a call asks to do.
pub(super) enum Need<'a> {
    Read,
    Write,
    /// To change what is this agent's.
    ToActFor(Option<&'a AgentId>),
    ToSign(&'a Sender),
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
    ToEmbed(&'a [(i64, Vector)]),
}

impl Local {
    pub(super) fn person(&self) -> Result<Option<AgentId>> {
        Ok(self.guest.as_ref().map(|guest| guest.person.clone()))
    }

    pub(super) fn permit(&self, need: Need) -> Result<()> {
        let Some(guest @ Guest { role, .. }) = &self.guest else { return Ok(()) };
        let (obstacle, needed) = match (&need, role) {
            (Need::ToBegin(session), _) if !matches!(session.host, Host::Process { .. }) => {
                let text = "only a team's own machine records its sessions\nhelp: run `up` there";
                return Err(Error::Invalid(text.into()));
            }
            (Need::Read, _) | (_, Role::Admin | Role::Owner) => return Ok(()),
            (_, Role::Viewer) => (Some("a viewer changes nothing".into()), Role::Member),
            (_, Role::Member) => (self.reserved_to_admins(guest, need)?, Role::Admin),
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

    /// The caller, unless that is the host's user, on whichever machine.
    pub(super) fn visitor(&self) -> Option<&AgentId> {
        self.guest.as_ref().filter(|guest| !guest.is_host).map(|guest| &guest.person)
    }

    /// The caller, if their role is `member`. What they share bears this name and no other, since
    /// the host's agents read it, and an agent's name is any words that its maker likes.
    pub(super) fn member(&self) -> Option<&AgentId> {
        self.guest.as_ref().filter(|guest| guest.role == Role::Member).map(|guest| &guest.person)
    }

    /// The caller's. `None` is the host.
    pub(super) fn machine(&self) -> Option<&str> {
        self.guest.as_ref().map(|guest| guest.machine.as_str())
    }

    /// Why, if it is.
    fn reserved_to_admins(&self, guest: &Guest, need: Need) -> Result<Option<String>> {
        const IN_THREAD: &str = "SELECT member FROM thread_members WHERE thread = ?";
        const RECIPIENT: &str = "SELECT recipient FROM deliveries WHERE letter = ?";
        const READER: &str = "SELECT agent FROM memories WHERE id = ? AND agent NOT NULL";
        let named = |sql, key: &dyn ToSql| self.select(sql, [key], |row| row.get::<_, AgentId>(0));
        // Their own name is among these, as it can be that of one of the host's agents.
        let signatures: Vec<&AgentId> = match need {
            Need::ToSign(from) | Need::ToSend(from, _) | Need::ToRemind(from, _) => {
                from.agent().into_iter().chain([&guest.person]).collect()
            }
            Need::ToRemember(entries) => {
                entries.iter().flat_map(|it| &it.author).chain([&guest.person]).collect()
            }
            _ => Vec::new(),
        };
        if let Some(name) = signatures.iter().find(|name| guest.others.contains(name)) {
            return Ok(Some(format!("`{name}` is another person's name")));
        }
        let mut concerned: Vec<AgentId> = match need {
            Need::Read | Need::Write | Need::ToSign(_) => Vec::new(),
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
            Need::ToSend(_, draft) => [named(IN_THREAD, &draft.thread)?, draft.to.clone()].concat(),
            Need::ToClose(key) => named(IN_THREAD, &key)?,
            Need::ToRemind(_, to) => vec![to.clone()],
            Need::ToCancel(id) => named(RECIPIENT, &id)?,
            Need::ToRemember(entries) => {
                entries.iter().flat_map(|it| it.agent_id.clone()).collect()
            }
            Need::ToEmbed(vectors) => {
                let readers = vectors.iter().map(|(id, _)| named(READER, id));
                readers.collect::<Result<Vec<_>>>()?.concat()
            }
        };
        concerned.extend(signatures.into_iter().cloned());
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
