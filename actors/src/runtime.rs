//! The runtime process: the root of the tree.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use actix::Actor;
use nbs_runtime::control::Server;
use nbs_runtime::daemon::Daemon;
use nbs_runtime::lane::Lane;
use nbs_runtime::site::Site;
use nbs_runtime::supervisor::{Child, Strategy, Supervisor};

use crate::home::Home;
use crate::service::{Service, Teams};
use crate::team::ACTOR_BUDGET;
use crate::toolbox;

/// Supervises until there is nothing left to, then exits. `tool_names` are what agents can call
/// `program` by.
pub fn run<'a>(
    home: &Home,
    program: PathBuf,
    tool_names: impl Iterator<Item = &'a str>,
) -> anyhow::Result<()> {
    // A session's path marks its processes, so it must not depend on how the home was spelt.
    let home = Home::at(fs::canonicalize(home.path())?);
    let site = home.site(program);
    let daemon = Daemon::inherit(site.clone())?;
    log_to(site.clone());
    if let Err(error) = toolbox::fill(&home.tools(), &site.program, tool_names, |_| true) {
        tracing::error!("{error:#}");
    }

    actix::System::new().block_on(async {
        let teams = Teams::recover(home, daemon.clone(), Lane::new("sessions")?);
        let slot = teams.root.clone();
        let for_root = daemon.clone();
        let root =
            Child::supervisor("root", &slot, move || root(&for_root, &teams)).budget(ACTOR_BUDGET);
        let _top = Supervisor::new(Strategy::OneForOne).intensity(None).child(root).start();
        daemon.run().await?;
        // Not by returning: the last client's connection must outlast us.
        std::process::exit(0)
    })
}

fn root(daemon: &Daemon, teams: &Arc<Teams>) -> Supervisor {
    let (daemon, service) = (daemon.clone(), Service(Arc::clone(teams)));
    let server = move || Server { daemon: daemon.clone(), service: service.clone() };
    let root = (Supervisor::new(Strategy::OneForOne).intensity(None))
        .child(Child::actor("control", &teams.control, server).budget(ACTOR_BUDGET));
    let root = teams.sessions.as_children().into_iter().fold(root, Supervisor::child);
    teams.all().iter().fold(root, |root, team| root.child(team.as_child()))
}

fn log_to(site: Site) {
    // Stderr is the log as it was at our start, and needs no new descriptor.
    let open = move || -> Box<dyn std::io::Write> {
        site.open_diagnostics().map_or(Box::new(std::io::stderr()), |file| Box::new(file))
    };
    // It would report a full disk with `eprintln!`, and that would panic.
    tracing_subscriber::fmt()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(open)
        .init();
}
