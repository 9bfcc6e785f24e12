//! What the terminal asks of a team. Each of these blocks, and returns what to tell the user.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, anyhow};
use nbs_actors::protocol::{Refusal, TeamRequest};
use nbs_actors::spec::TeamSpec;
use nbs_actors::staff::Job;
use nbs_store::file;
use nbs_store::file::if_present;

use crate::bootstrap::project_spec;
use crate::client::{Team, author};
use crate::failure::Failure;
use crate::team::up;
use crate::workers;

pub type Report = Result<String, Failure>;

pub fn no_team() -> anyhow::Error {
    anyhow!("this chat is no team's\nhelp: a team talks in its project's .nbs/chat/NAME.chat")
}

/// The project's own, or else the one that the team last ran from.
pub fn spec_to_start(team: &Team) -> Result<TeamSpec, Failure> {
    let name = &team.id.name;
    let own = project_spec(&team.home, &team.id.root, Some(name))?.filter(|it| it.name == *name);
    let help = format!("`nbs-team init` or `nbs-chat-init --name={name}` makes one");
    own.or_else(|| team.dir().last_spec().map(Arc::unwrap_or_clone))
        .ok_or_else(|| anyhow!("this project has no team `{name}`\nhelp: {help}").into())
}

pub fn pause(team: &Team) -> Report {
    team.ask(TeamRequest::Pause)?;
    let path = team.id.pause_file();
    file::private().open(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok("The team is paused. /resume or a post ends that.".into())
}

/// For a post. It grants no budget.
pub fn unpause(team: &Team) -> Report {
    team.ask(TeamRequest::Unpause).map_err(|failure| {
        anyhow!("{}\nhelp: /resume grants it as much again", failure.message())
    })?;
    Ok("Your post has resumed the team.".into())
}

pub fn resume(team: &Team) -> Report {
    if_present(fs::remove_file(team.id.session_end_file()))?;
    if !team.dir().is_up() {
        up::quietly(team, spec_to_start(team)?)?;
    }
    team.ask(TeamRequest::Resume(author(&team.home)))?;
    Ok("The team is running.".into())
}

pub fn restart(team: &Team, has_digest: bool, goal: Option<String>) -> Report {
    let has_run = team.dir().last_spec().is_some();
    if !team.dir().is_up() {
        up::quietly(team, spec_to_start(team)?)?;
    }
    // A paused worker would never write the digest. A spent budget stays spent.
    match team.ask(TeamRequest::Unpause) {
        Err(failure) if failure.cause::<Refusal>().is_none() => return Err(failure),
        _ if !has_run => return Ok("The team has started.".into()),
        _ => {}
    }
    let digest = if has_digest { workers::digest_for_restart(team, || ())? } else { None };
    // The old conversations may have read the goal, and a digest would put it in other words.
    let digest = match (digest, goal) {
        (Some(digest), Some(goal)) if !digest.contains(&goal) => {
            Some(format!("{digest}\nThe goal is now:\n{goal}"))
        }
        (digest, _) => digest,
    };
    team.ask(TeamRequest::Restart { digest })?;
    Ok("The team has begun new conversations.".into())
}

pub fn shut_down(team: &Team) -> Report {
    team.ask(TeamRequest::Down)?;
    Ok("The team is down. /resume starts it again.".into())
}

pub fn turn_off_restarts(team: &Team) -> Report {
    team.ask(TeamRequest::AutoRestart(false))?;
    Ok("Automatic restarts are off, until `nbs-team auto-restart on`.".into())
}

pub fn consult(team: &Team, oracle: &str) -> Report {
    team.ensure_up()?;
    let name = workers::hire(team, Job::Oracle { name: oracle.into(), role: None, prompt: None })?;
    Ok(format!("{name} has started. It posts here if it has something to say."))
}

pub fn digest(team: &Team) -> Report {
    team.ensure_up()?;
    run(team, &["digest-spawn".as_ref(), "--wait".as_ref(), team.id.chat().path().as_os_str()])
}

pub fn health(team: &Team) -> Report {
    team.ensure_up()?;
    let check = ["team-check", "--", &team.id.name, "."].map(OsStr::new);
    // It fails to say that an agent is unwell.
    let check = run(team, &check).unwrap_or_else(|failure| failure.message());
    let check: Vec<_> = check.lines().filter(|line| !line.starts_with("Suggest:")).collect();
    Ok(format!("{}\n{}", nbs_team(team, &["status"])?, check.join("\n")))
}

pub fn tasks(team: &Team) -> Report {
    let list = run(team, &["task", "list", "--root=."].map(OsStr::new))?;
    Ok(if list.is_empty() { "There are no tasks. `nbs task add` makes one.".into() } else { list })
}

pub fn nbs_team(team: &Team, args: &[&str]) -> Report {
    let args =
        ["team", "--root=.", "--team", &team.id.name].into_iter().chain(args.iter().copied());
    run(team, &args.map(OsStr::new).collect::<Vec<_>>())
}

/// Runs another of our commands in the project, so that it says here just what it says in a shell.
fn run(team: &Team, args: &[&OsStr]) -> Report {
    let mut command = Command::new(env::current_exe()?);
    // A Ctrl-C in an editor is not meant for it.
    command.arg0("nbs").args(args).current_dir(&team.id.root).process_group(0);
    let output = command.env("NBS_HOME", std::path::absolute(team.home.path())?).output();
    let output = output.context("cannot run nbs")?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.success() {
        true => Ok(text),
        false => Err(anyhow!("{}", text.trim_start_matches("error: ")).into()),
    }
}
