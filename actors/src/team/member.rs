//! What one member's actors share. Like the team's commons, it outlasts their restarts.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use nbs_runtime::holder::Environment;
use nbs_runtime::supervisor::{Slot, Supervisor};
use nbs_store::chat::{Chat, Error, Handle};
use parking_lot::Mutex;

use crate::afar::{Link, Place, Sighting};
use crate::agent::{Agent, Reconsider, Wish};
use crate::home::{TeamDir, TeamId};
use crate::mail::Inbox;
use crate::session::Session;
use crate::sidecar::{self, Encourage, Sidecar};
use crate::spec::AgentSpec;

pub struct Member {
    pub name: String,
    pub handle: Handle,
    /// That of its team's workspace.
    pub store_dir: PathBuf,
    pub dir: PathBuf,
    pub session_id: String,
    pub supervisor: Slot<Supervisor>,
    pub session: Slot<Session>,
    pub agent: Slot<Agent>,
    pub sidecar: Slot<Sidecar>,
    /// On another machine, this stands in for `agent` and `sidecar`.
    pub link: Slot<Link>,
    pub place: Option<Place>,
    /// The last word from there.
    pub sighting: Mutex<Option<Sighting>>,
    pub spec: Mutex<Arc<AgentSpec>>,
    /// Written by the team actor, and carried out by the agent actor.
    pub wish: Mutex<Wish>,
    pub environment: Mutex<Option<Environment>>,
    pub inbox: Mutex<Inbox>,
    /// Held while mail is on its way to the model, so that parallel hooks do not both carry it.
    pub delivery: tokio::sync::Mutex<()>,
    pub last_hook: Mutex<Option<(String, Timestamp)>>,
    /// The turn of the last prompt, if its hook names one.
    pub last_turn: Mutex<Option<String>>,
    /// It has used a tool other than the chat since its last post.
    has_worked: AtomicBool,
}

impl Member {
    pub const SIDECAR: &str = "sidecar";

    pub(super) fn new(spec: &AgentSpec, team: &TeamId, dir: &TeamDir, store_dir: PathBuf) -> Self {
        let inbox = Inbox {
            chats: [(team.chat().path().into(), Default::default())].into(),
            // A hire hears only what is addressed to it.
            buses: spec
                .assignment
                .is_none()
                .then(|| (team.bus().dir().into(), Default::default()))
                .into_iter()
                .collect(),
            ..Inbox::default()
        };
        let member = Self {
            name: spec.name.clone(),
            handle: spec.name.parse().expect("a checked spec's names are handles"),
            store_dir,
            dir: dir.agent(&spec.name),
            session_id: team.session_of(&spec.name),
            supervisor: Slot::new(),
            session: Slot::new(),
            agent: Slot::new(),
            sidecar: Slot::new(),
            link: Slot::new(),
            place: spec.place_in(&team.name),
            sighting: Mutex::default(),
            spec: Mutex::new(Arc::new(spec.clone())),
            wish: Mutex::new(Wish::Unknown),
            environment: Mutex::default(),
            inbox: Mutex::new(inbox),
            delivery: tokio::sync::Mutex::default(),
            last_hook: Mutex::default(),
            last_turn: Mutex::default(),
            has_worked: AtomicBool::new(false),
        };
        if member.place.is_some() {
            member.agent.retire();
            member.sidecar.retire();
        }
        member
    }

    pub fn spec(&self) -> Arc<AgentSpec> {
        Arc::clone(&self.spec.lock())
    }

    pub fn wish(&self) -> Wish {
        *self.wish.lock()
    }

    /// Has the agent actor look again, and tell the sidecar and the team how things stand.
    pub fn reconsider(&self) {
        self.agent.tell(Reconsider);
        self.link.tell(Reconsider);
    }

    /// Its inbox has changed.
    pub fn nudge(&self) {
        self.sidecar.tell(sidecar::Reconsider);
        self.link.tell(sidecar::Reconsider);
    }

    pub fn encourage(&self) {
        self.sidecar.tell(Encourage);
        self.link.tell(Encourage);
    }

    pub fn note_work_done(&self) {
        self.has_worked.store(true, Ordering::Relaxed);
    }

    pub fn take_work_done(&self) -> bool {
        self.has_worked.swap(false, Ordering::Relaxed)
    }

    /// Blocks. A newcomer to the chat starts this many messages from its end.
    pub fn join(&self, chat: &Chat, backlog: u64) -> Result<(), Error> {
        if chat.positions()?.contains_key(&self.name) {
            return Ok(());
        }
        let start = chat.end()?.saturating_sub(backlog);
        chat.offer(&self.handle, start).and_then(|()| chat.confirm(&self.handle, start))
    }

    /// For a member whose actors have been taken out of the tree.
    pub(super) fn retire(&self) {
        self.supervisor.retire();
        self.session.retire();
        self.agent.retire();
        self.sidecar.retire();
        self.link.retire();
    }

    pub(super) fn child_name(&self) -> String {
        format!("member {}", self.name)
    }
}
