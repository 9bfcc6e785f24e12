//! Loose sessions: terminals that belong to no team. Each runs one program, once.

mod files;
mod keeper;
mod request;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nbs_runtime::daemon::{Daemon, Demand};
use nbs_runtime::holder::{Ending, Launch, Size};
use nbs_runtime::lane::Lane;
use nbs_runtime::supervisor::{AddChildren, Child, RemoveChild, Slot, Strategy, Supervisor};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use files::{Death, Handle, Label, SessionDir};
pub(crate) use keeper::Keeper;
pub use request::{Action, SessionRequest, Target};

use crate::home::Home;
use crate::protocol::Refusal;
use crate::session::{Session, Stop, terminal_overrides};
use crate::team::ACTOR_BUDGET;

/// Those whose holders are, or may be, alive.
pub(crate) struct Sessions {
    home: Home,
    daemon: Daemon,
    root: Slot<Supervisor>,
    lane: Lane,
    open: Mutex<HashMap<Handle, Arc<Loose>>>,
}

/// What one session's actors share. It outlasts their restarts.
pub(crate) struct Loose {
    handle: Handle,
    dir: SessionDir,
    pub session: Slot<Session>,
    pub keeper: Slot<Keeper>,
    /// Until a holder has it. A runtime that comes later has none.
    launch: Mutex<Option<Launch>>,
    phase: watch::Sender<Phase>,
    _demand: Demand,
}

#[derive(Clone, PartialEq)]
enum Phase {
    Starting,
    Running,
    /// The program has ended, but these processes have outlasted KILL.
    Lingering(Vec<u32>),
    Ended(Death),
    /// Its death is on disk, and its holder and its actors have gone.
    Buried,
}

impl Sessions {
    /// Opens every session that the last runtime had not buried. Their actors start with the root.
    pub fn recover(home: Home, daemon: Daemon, root: Slot<Supervisor>, lane: Lane) -> Arc<Self> {
        let sessions = Arc::new(Self { home, daemon, root, lane, open: Mutex::default() });
        for (handle, dir) in sessions.home.sessions() {
            if !dir.is_buried() {
                sessions.open(handle, None);
            }
        }
        sessions
    }

    pub fn as_children(&self) -> Vec<Child> {
        self.open.lock().values().map(|loose| self.as_child(loose)).collect()
    }

    pub fn get(&self, handle: &Handle) -> Result<Arc<Loose>, Refusal> {
        let loose = self.open.lock().get(handle).cloned();
        Ok(loose.ok_or_else(|| {
            anyhow!("session {handle} has ended\nhelp: `nbs-ts read {handle}` prints its output")
        })?)
    }

    /// Returns once the program has started. Asking again starts nothing more.
    pub async fn create(
        self: &Arc<Self>,
        handle: Handle,
        label: Label,
        mut launch: Launch,
    ) -> Result<(), Refusal> {
        let dir = self.home.session(&handle);
        if !dir.path().exists() {
            dir.create(&label).with_context(|| format!("cannot make {}", dir.path().display()))?;
            launch.overrides.extend(terminal_overrides(&launch.cwd));
            launch.overrides.insert("NBS_HOME".into(), Some(self.home.path().into()));
            let loose = self.open(handle.clone(), Some(launch));
            self.root.ask(AddChildren(vec![self.as_child(&loose)])).await?;
        }
        self.settle(&handle).await;
        let cause = match dir.death().map(|death| death.ending) {
            Some(Ending::NotStarted(cause)) => cause,
            // This is also how a launch ends that was lost with the last runtime.
            Some(Ending::HolderDied) => {
                "the runtime or the session's holder died meanwhile\nhelp: try again".into()
            }
            _ => return Ok(()),
        };
        let _ = std::fs::remove_dir_all(dir.path());
        Err(anyhow!("cannot start the session: {cause}").into())
    }

    pub async fn settle(&self, handle: &Handle) {
        if let Ok(loose) = self.get(handle) {
            loose.until(|phase| !matches!(phase, Phase::Starting | Phase::Ended(_))).await;
        }
    }

    /// Returns once nothing of it is left but its files.
    pub async fn kill(&self, handle: &Handle, grace: Duration) -> Result<(), Refusal> {
        let Ok(loose) = self.get(handle) else { return Ok(()) };
        self.settle(handle).await;
        loose.session.tell(Stop { grace });
        match loose.until(|phase| matches!(phase, Phase::Lingering(_) | Phase::Buried)).await {
            Phase::Lingering(survivors) => Err(anyhow!(
                "processes {survivors:?} of session {handle} have outlasted KILL\n\
                 help: they may be stuck on a disk, or belong to another user; we keep trying"
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// So that its last screen can be drawn again from its log.
    pub async fn record_size(&self, handle: &Handle, size: Size) -> anyhow::Result<()> {
        let dir = self.home.session(handle);
        let record = move || dir.relabel(&Label { size, ..dir.label()? });
        self.lane.run(record).await.context("cannot record the session's size")
    }

    fn open(self: &Arc<Self>, handle: Handle, launch: Option<Launch>) -> Arc<Loose> {
        let loose = Arc::new(Loose {
            dir: self.home.session(&handle),
            handle: handle.clone(),
            session: Slot::new(),
            keeper: Slot::new(),
            launch: Mutex::new(launch),
            phase: watch::Sender::new(Phase::Starting),
            _demand: self.daemon.demand(),
        });
        self.open.lock().insert(handle, Arc::clone(&loose));
        actix_rt::spawn(Arc::clone(self).see_out(Arc::clone(&loose)));
        loose
    }

    /// The holder keeps an exit until it is closed, so the exit goes to disk first.
    async fn see_out(self: Arc<Self>, loose: Arc<Loose>) {
        if let Phase::Ended(death) = loose.until(|phase| matches!(phase, Phase::Ended(_))).await {
            let dir = loose.dir.clone();
            if let Err(error) = self.lane.run(move || dir.record_death(&death)).await {
                tracing::error!("cannot record the end of session {}: {error}", loose.handle);
            }
        }
        while loose.session.ask(crate::session::Close).await.is_err() {}
        self.open.lock().remove(&loose.handle);
        let _ = self.root.ask(RemoveChild(loose.child_name())).await;
        loose.session.retire();
        loose.phase.send_replace(Phase::Buried);
    }

    fn as_child(&self, loose: &Arc<Loose>) -> Child {
        let (name, loose) = (loose.child_name(), Arc::clone(loose));
        let (daemon, lane) = (self.daemon.clone(), self.lane.clone());
        let subtree = move || {
            let (dir, daemon, lane) = (loose.dir.clone(), daemon.clone(), lane.clone());
            let session = move || {
                let size = dir.label().map_or(Size::DEFAULT, |label| label.size);
                Session::new(dir.path().into(), daemon.clone(), lane.clone()).sized(size)
            };
            let kept = Arc::clone(&loose);
            let keeper = move || Keeper(Arc::clone(&kept));
            (Supervisor::new(Strategy::RestForOne).intensity(None))
                .child(Child::actor("session", &loose.session, session).budget(ACTOR_BUDGET))
                .child(Child::actor("keeper", &loose.keeper, keeper).budget(ACTOR_BUDGET))
        };
        Child::supervisor(name, &Slot::new(), subtree).budget(ACTOR_BUDGET)
    }
}

impl Loose {
    async fn until(&self, is_reached: impl FnMut(&Phase) -> bool) -> Phase {
        let mut phases = self.phase.subscribe();
        phases.wait_for(is_reached).await.expect("we hold the sender").clone()
    }

    fn child_name(&self) -> String {
        format!("session {}", self.handle)
    }
}
