//! What a team's actors share. It outlasts their restarts, as an ETS table outlasts its users.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, bail};
use fs2::FileExt;
use nbs_runtime::daemon::{Daemon, Demand};
use nbs_runtime::holder::Environment;
use nbs_runtime::lane::Lane;
use nbs_runtime::site::create_private_dir;
use nbs_runtime::supervisor::{Budget, Child, Exhausted, Intensity, Slot, Strategy, Supervisor};
use nbs_store::file;

use parking_lot::Mutex;

use super::record::Record;
use super::{Member, Team};
use crate::afar::Link;
use crate::agent::Agent;
use crate::events::Journal;
use crate::home::{Home, TeamDir, TeamId};
use crate::mail::{BusActor, ChatActor, InboxActor, Registry};
use crate::service::Teams;
use crate::session::{Process, Session};
use crate::sidecar::Sidecar;
use crate::spec::TeamSpec;
use crate::staff::Steward;
use crate::work::{Clerk, Overview};

/// Actors always come back. This only keeps one that cannot work from spinning.
pub const ACTOR_BUDGET: Budget = Budget {
    intensity: Intensity { max_restarts: 8, period: Duration::from_secs(10) },
    backoff: Duration::from_millis(10),
    exhausted: Exhausted::Fail { cool_off: Duration::from_secs(10) },
};

pub struct Commons {
    pub id: TeamId,
    pub home: Home,
    pub dir: TeamDir,
    pub daemon: Daemon,
    /// Through which guests join and leave.
    pub teams: Weak<Teams>,
    pub record: Record,
    pub journal: Journal,
    /// For the chat's files, whose lock anyone may hold.
    pub mail_lane: Lane,
    /// For all other slow work.
    pub disk_lane: Lane,
    /// For `on_attention`, made on first use.
    pub(super) attention_lane: OnceLock<Option<Lane>>,
    pub supervisor: Slot<Supervisor>,
    pub team: Slot<Team>,
    pub chat: Slot<ChatActor>,
    pub bus: Slot<BusActor>,
    pub inbox: Slot<InboxActor>,
    pub registry: Slot<Registry>,
    pub steward: Slot<Steward>,
    pub clerk: Slot<Clerk>,
    pub(crate) last_overview: Mutex<Arc<Overview>>,
    /// That of the last `up`, or failing that a holder's copy.
    pub environment: Mutex<Option<Environment>>,
    /// Keeps the runtime alive while the team has, or can have, anything running.
    pub demand: Mutex<Option<Demand>>,
    spec: Mutex<Arc<TeamSpec>>,
    members: Mutex<BTreeMap<String, Arc<Member>>>,
    binding: Mutex<Option<File>>,
}

impl Commons {
    pub fn open(teams: &Arc<Teams>, id: TeamId, spec: Arc<TeamSpec>) -> anyhow::Result<Arc<Self>> {
        let (home, daemon) = (teams.home.clone(), teams.daemon.clone());
        let dir = home.team(&id);
        create_private_dir(dir.path())
            .with_context(|| format!("cannot create {}", dir.path().display()))?;
        let disk_lane = Lane::new("disk")?;
        let commons = Self {
            record: Record::open(dir.state_file(), disk_lane.clone(), daemon.clone())?,
            journal: Journal::open(&dir)?,
            mail_lane: Lane::new("mail")?,
            disk_lane,
            supervisor: Slot::new(),
            team: Slot::new(),
            chat: Slot::new(),
            bus: Slot::new(),
            inbox: Slot::new(),
            registry: Slot::new(),
            steward: Slot::new(),
            clerk: Slot::new(),
            last_overview: Mutex::default(),
            teams: Arc::downgrade(teams),
            attention_lane: OnceLock::new(),
            environment: Mutex::default(),
            demand: Mutex::new(Some(daemon.demand())),
            spec: Mutex::new(Arc::clone(&spec)),
            members: Mutex::default(),
            binding: Mutex::default(),
            id,
            home,
            dir,
            daemon,
        };
        commons.set_spec(spec);
        Ok(Arc::new(commons))
    }

    /// Claims the team for this home, unless we have it.
    pub fn bind(&self) -> anyhow::Result<()> {
        let mut binding = self.binding.lock();
        // One whose file was deleted binds nobody.
        binding.take_if(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() == 0));
        if binding.is_none() {
            *binding = Some(bind_to_home(&self.id, &self.home)?);
        }
        Ok(())
    }

    /// For a team that is down, and whose actors have stopped.
    pub fn release(&self) {
        // A command that is still under way would wait for them, and keep the runtime, for ever.
        self.members().iter().for_each(|member| member.retire());
        self.supervisor.retire();
        self.team.retire();
        self.chat.retire();
        self.bus.retire();
        self.binding.lock().take();
        self.demand.lock().take();
    }

    pub fn spec(&self) -> Arc<TeamSpec> {
        Arc::clone(&self.spec.lock())
    }

    pub fn member(&self, name: &str) -> Option<Arc<Member>> {
        self.members.lock().get(name).cloned()
    }

    pub fn members(&self) -> Vec<Arc<Member>> {
        self.members.lock().values().cloned().collect()
    }

    /// Members that keep their names and places are kept.
    pub(super) fn set_spec(&self, spec: Arc<TeamSpec>) {
        let mut members = self.members.lock();
        let mut old = std::mem::take(&mut *members);
        let store_dir = self.home.identity_dir_of(&spec.workspace);
        for agent in &spec.agents {
            let member = old
                .remove(&agent.name)
                .filter(|member| member.place == agent.place_in(&spec.name))
                .unwrap_or_else(|| {
                    Arc::new(Member::new(agent, &self.id, &self.dir, store_dir.clone()))
                });
            *member.spec.lock() = Arc::new(agent.clone());
            members.insert(agent.name.clone(), member);
        }
        *self.spec.lock() = spec;
    }

    /// Its own, or else that of the last `up`.
    pub fn environment_of(&self, member: &Member) -> Option<Environment> {
        member.environment.lock().clone().or_else(|| self.environment.lock().clone())
    }

    /// The first to find a copy of the environment lends it to members whose holders are gone.
    pub fn inherit_environment(&self, member: &Member, process: &Process) {
        let Some(kept) = &process.environment else { return };
        member.environment.lock().get_or_insert_with(|| kept.clone());
        let mut shared = self.environment.lock();
        if shared.is_none() {
            *shared = Some(kept.clone());
            self.members().iter().for_each(|member| member.reconsider());
        }
    }

    /// What tells a process which team it belongs to.
    pub fn variables(&self) -> [(&'static str, OsString); 6] {
        let [workspace, store] = self.home.own_store(&self.spec().workspace).pins();
        [
            ("NBS_HOME", self.home.path().into()),
            ("NBS_ROOT", self.id.root.clone().into()),
            ("NBS_TEAM", self.id.name.clone().into()),
            ("NBS_CHAT", self.id.chat().path().into()),
            workspace,
            store,
        ]
    }

    /// The team's subtree. The team actor adds the members to it.
    pub fn as_child(self: &Arc<Self>) -> Child {
        let commons = Arc::clone(self);
        let factory = move || {
            (Supervisor::new(Strategy::OneForOne).intensity(None))
                .child(actor("chat", &commons.chat, &commons, |c| {
                    ChatActor::new(Arc::clone(&c), c.id.chat())
                }))
                .child(actor("bus", &commons.bus, &commons, |c| {
                    BusActor::new(Arc::clone(&c), c.id.bus())
                }))
                .child(actor("inbox", &commons.inbox, &commons, InboxActor::new))
                .child(actor("registry", &commons.registry, &commons, Registry::new))
                .child(actor("team", &commons.team, &commons, Team::new))
                .child(actor("steward", &commons.steward, &commons, Steward::new))
                .child(actor("clerk", &commons.clerk, &commons, Clerk::new))
        };
        Child::supervisor(self.child_name(), &self.supervisor, factory).budget(ACTOR_BUDGET)
    }

    pub fn child_name(&self) -> String {
        format!("team {} in {}", self.id.name, self.id.root.display())
    }

    pub(super) fn member_as_child(self: &Arc<Self>, member: &Arc<Member>) -> Child {
        let shared = (Arc::clone(self), Arc::clone(member));
        let session = |(commons, member): (Arc<Self>, Arc<Member>)| {
            Session::new(member.dir.clone(), commons.daemon.clone(), commons.disk_lane.clone())
        };
        let factory =
            move || {
                let supervisor = (Supervisor::new(Strategy::RestForOne).intensity(None))
                    .child(actor("session", &shared.1.session, &shared, session));
                if shared.1.place.is_some() {
                    return supervisor
                        .child(actor("link", &shared.1.link, &shared, |(c, m)| Link::new(c, m)));
                }
                supervisor
                    .child(actor("agent", &shared.1.agent, &shared, |(c, m)| Agent::new(c, m)))
                    .child(actor(Member::SIDECAR, &shared.1.sidecar, &shared, |(c, m)| {
                        Sidecar::new(c, m)
                    }))
            };
        Child::supervisor(member.child_name(), &member.supervisor, factory).budget(ACTOR_BUDGET)
    }
}

/// Locks the team to this home for as long as the file is open, so that no other runs it too.
fn bind_to_home(id: &TeamId, home: &Home) -> anyhow::Result<File> {
    let path = id.project_dir().join(format!("{}.team.lock", id.name));
    let open = || file::private().read(true).append(true).open(&path);
    let mut file = (id.create_project_dir().and_then(|()| open()))
        .with_context(|| format!("cannot write to {}", id.project_dir().display()))?;
    if file.try_lock_exclusive().is_err() {
        let other = io::read_to_string(file)?;
        bail!(
            "team `{}` is already run from {other}\nhelp: run `nbs-team down` with that home and root",
            id.name
        );
    }
    file.set_len(0)?;
    write!(file, "NBS_HOME={} with --root {}", home.path().display(), id.root.display())?;
    Ok(file)
}

/// A child that is made from a copy of `shared` at each start.
pub fn actor<A, S>(name: &str, slot: &Slot<A>, shared: &S, new: fn(S) -> A) -> Child
where
    A: actix::Actor<Context = actix::Context<A>>,
    S: Clone + Send + 'static,
{
    let shared = shared.clone();
    Child::actor(name, slot, move || new(shared.clone())).budget(ACTOR_BUDGET)
}
