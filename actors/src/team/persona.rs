//! A member with `studio = true`, as a session of a lasting identity.

use std::ffi::OsString;

use nbs_store::identity::{AgentId, Host, NewSession, SessionState, Store};

use super::{Commons, Member};
use crate::identity::{Cue, Persona, briefing};
use crate::studio::{IdentityFile, read_text, role_path};

/// Whoever ran `up` may have an identity, which its agents must not borrow.
pub const IDENTITY_VARIABLES: [&str; 3] = ["AGENT_ID", "INK_SESSION_ID", "INK_STUDIO_ID"];

/// What a launch gets from the identity.
#[derive(Default)]
pub struct Outfit {
    pub briefing: String,
    pub variables: Vec<(&'static str, OsString)>,
}

impl Member {
    pub fn identity(&self) -> Option<AgentId> {
        self.spec().process.program.assistant()?.has_studio.then(|| self.name.parse().ok())?
    }
}

impl Commons {
    /// Blocks. Opens the member's session, which lasts through its restarts.
    pub fn outfit(&self, member: &Member) -> anyhow::Result<Outfit> {
        let Some(agent) = member.identity() else { return Ok(Outfit::default()) };
        let (store, spec) = (Store::open(&member.store_dir)?, member.spec());
        let (dir, file) = IdentityFile::find(&spec.process.cwd)?.unzip();
        let role = dir.map(|dir| read_text(&role_path(&dir))).transpose()?.flatten();
        let studio = file.and_then(|file| file.studio_id).unwrap_or_else(|| agent.to_string());
        let (session, studio) = (member.session_id.as_str(), studio.as_str());
        let host = Host::Team {
            root: self.id.root.clone(),
            team: self.id.name.clone(),
            member: member.name.clone(),
        };
        let begun = store.begin_session(&NewSession {
            id: session,
            agent: &agent,
            backend: spec.process.program.backend_name(),
            directory: &spec.process.cwd.to_string_lossy(),
            studio: Some(studio),
            host: &host,
            conversation: self.conversation_of(member).as_deref(),
        });
        // A full disk must not keep it from starting.
        begun.unwrap_or_else(|error| tracing::warn!("{:#}", anyhow::Error::from(error)));
        let persona = Persona {
            agent: &agent,
            session: Some(session),
            studio: Some(studio),
            role: role.as_deref(),
        };
        let values = [agent.as_str(), session, studio].map(OsString::from);
        Ok(Outfit {
            briefing: format!("\n{}", briefing(&store, &persona, Cue::Start)?),
            variables: IDENTITY_VARIABLES.into_iter().zip(values).collect(),
        })
    }

    pub fn mark_session(&self, member: &Member, state: SessionState) {
        if member.identity().is_some() {
            let (dir, id) = (member.store_dir.clone(), member.session_id.clone());
            let conversation = self.conversation_of(member);
            self.mail_lane.detach(move || {
                let marked = Store::open(&dir).and_then(|store| {
                    store.update_session(&id, Some(state), conversation.as_deref())
                });
                marked.unwrap_or_else(|error| tracing::warn!("{:#}", anyhow::Error::from(error)));
            });
        }
    }

    fn conversation_of(&self, member: &Member) -> Option<String> {
        self.record.agent(&member.name, |agent| Some(agent.conversation.as_ref()?.id.clone()))
    }
}
