//! The runtime process: the root of the tree.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actix::Actor;
use nbs_runtime::control::Server;
use nbs_runtime::daemon::Daemon;
use nbs_runtime::site::{Site, create_private_dir};
use nbs_runtime::supervisor::{Child, Strategy, Supervisor};

use crate::home::Home;
use crate::service::{Service, Teams};
use crate::team::ACTOR_BUDGET;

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
    link_tools(&home.tools(), &site.program, tool_names)
        .unwrap_or_else(|error| tracing::error!("cannot link the tools: {error}"));

    actix::System::new().block_on(async {
        let teams = Teams::recover(home, daemon.clone());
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
    teams.all().iter().fold(root, |root, team| root.child(team.as_child()))
}

fn log_to(site: Site) {
    let open = move || -> Box<dyn std::io::Write> {
        site.open_diagnostics().map_or(Box::new(std::io::sink()), |file| Box::new(file))
    };
    tracing_subscriber::fmt().with_target(false).with_writer(open).init();
}

fn link_tools<'a>(
    dir: &Path,
    program: &Path,
    names: impl Iterator<Item = &'a str>,
) -> std::io::Result<()> {
    create_private_dir(dir)?;
    for name in names.chain(["nbs"]) {
        let (link, new) = (dir.join(name), dir.join(".new"));
        if !fs::read_link(&link).is_ok_and(|target| target == program) {
            // By rename, since agents may be calling it.
            let _ = fs::remove_file(&new);
            symlink(program, &new).and_then(|()| fs::rename(&new, &link))?;
        }
    }
    Ok(())
}
