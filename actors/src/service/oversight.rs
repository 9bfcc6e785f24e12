//! Explaining an agent, answering its dialog, and what only the operator may do.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use crate::backend::{self, Activity, Input};
use crate::clock;
use crate::protocol::{Explanation, Refusal, Verdict};
use crate::session::{Refused, Screen, Type, snapshot};
use crate::sidecar::Explain;
use crate::spec::{AgentSpec, Cli, Permissions, ProcessSpec, TeamSpec};
use crate::team::record::Note;
use crate::team::{Commons, Member};

/// A dialog may have something that blinks, and each change refuses one try.
const MAX_TRIES: u32 = 20;
/// A CLI ignores keys that come just as its dialog appears.
const DIALOG_DEAFNESS: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn explain(commons: &Arc<Commons>, member: &Member) -> Result<Explanation, Refusal> {
    let status = commons.status().await?.agents.into_iter().find(|agent| agent.name == member.name);
    let (reading, obstacle) = member.sidecar.ask(Explain).await?;
    let seen = snapshot(&member.session).await?;
    let (activity, input) = reading.map(|reading| (reading.activity, reading.input)).unzip();
    Ok(Explanation {
        status: status.ok_or_else(|| anyhow!("`{}` was removed from the team", member.name))?,
        report: seen
            .report
            .map(|report| [report.state, report.kind, report.message].join(" ").trim().into()),
        is_in_turn: activity.as_ref().is_some_and(Activity::is_busy),
        input: input.filter(|_| activity != Some(Activity::Running)).map(|input| match input {
            Input::Absent | Input::BehindLimit => "not on the screen".into(),
            Input::Empty => "empty".into(),
            Input::Draft(text) => format!("holds {text:?}"),
        }),
        last_hook: member.last_hook.lock().clone(),
        request: match activity {
            Some(Activity::Asking(request)) => Some(request),
            _ => None,
        },
        obstacle,
        screen: seen.lines,
    })
}

/// Presses the key only while the screen still shows that very request.
pub async fn answer(
    commons: &Commons,
    member: &Member,
    request: String,
    verdict: Verdict,
) -> Result<(), Refusal> {
    let backend = backend::of(&member.spec().process.program);
    let since = commons.state_since(&member.name).await?;
    tokio::time::sleep_until(clock::for_timer(since + DIALOG_DEAFNESS).into()).await;
    for _ in 0..MAX_TRIES {
        let (reader, expected) = (Arc::clone(&backend), Activity::Asking(request.clone()));
        let check = Box::new(move |screen: &Screen| reader.read(screen).activity == expected);
        match member
            .session
            .ask(Type { bytes: backend.keys_for(verdict).into(), check: Some(check) })
            .await?
        {
            Err(Refused::ScreenChanged) => tokio::time::sleep(Duration::from_millis(10)).await,
            Err(Refused::Person) => {
                return Err(
                    anyhow!("someone is typing in its terminal\nhelp: let them answer").into()
                );
            }
            Err(Refused::NotReading | Refused::LineTooLong | Refused::NotRunning) => break,
            Ok(()) => {
                // A denial ends the turn, and the agent must not be left there.
                if verdict == Verdict::Deny {
                    commons
                        .record
                        .change_agent(&member.name, |agent| agent.owed = Some(Note::Denied));
                }
                let answered =
                    tokio::time::timeout(PATIENCE, commons.state_change(&member.name, since)).await;
                return answered.map_err(|_| {
                    anyhow!("the dialog is still there\nhelp: `nbs-team attach {}`", member.name)
                })?;
            }
        }
    }
    Err(anyhow!("`{}` no longer shows that request, so nothing was answered", member.name).into())
}

/// An agent of the project in `root` may apply a spec only if that widens nothing. What the spec
/// adds is measured against the agent itself.
pub fn check_not_wider<'a>(
    new: &'a TeamSpec,
    old: Option<&'a TeamSpec>,
    author: Option<&AgentSpec>,
    root: &Path,
) -> anyhow::Result<()> {
    const HELP: &str = "help: ask the operator to run `nbs-team up`";
    let is_raised =
        |new: Option<u64>, old: Option<u64>| new.unwrap_or(u64::MAX) > old.unwrap_or(u64::MAX);
    ensure!(
        !is_raised(new.token_budget, old.and_then(|old| old.token_budget)),
        "an agent may not raise the team's token budget\n{HELP}"
    );
    ensure!(
        old.is_none_or(|old| new.staffing.max_workers <= old.staffing.max_workers),
        "an agent may not raise the limit on workers\n{HELP}"
    );
    // A hire is measured against what it was, like any agent.
    let staff = |spec: &'a TeamSpec| {
        spec.staffing.oracles.iter().map(|oracle| &oracle.agent).chain(&spec.staffing.template)
    };
    let all = |spec: &'a TeamSpec| spec.agents.iter().chain(staff(spec));
    for agent in all(new) {
        let (name, before) =
            (&agent.name, old.and_then(|old| all(old).find(|old| old.name == agent.name)));
        let measure = before.or(author);
        let ceiling = measure.map(permissions_of).unwrap_or_default();
        ensure!(
            permissions_of(agent) <= ceiling,
            "an agent may not widen the permissions of `{name}`\n{HELP}"
        );
        // These can say anything to a CLI, so only what the operator has applied will do.
        let is_like =
            |old: &AgentSpec| permissions_of(old) <= ceiling && extras_of(old) == extras_of(agent);
        ensure!(
            ceiling == Permissions::Dangerous
                || extras_of(agent).is_none()
                || old.is_some_and(|old| all(old).any(is_like)),
            "an agent may not change the arguments, `env` or backend of `{name}`\n{HELP}"
        );
        ensure!(
            agent.process.host.is_none()
                || measure.is_some_and(|it| it.process.host == agent.process.host),
            "an agent may not put `{name}` on another machine\n{HELP}"
        );
        let Some(assistant) = agent.process.program.assistant() else { continue };
        let cwd = &agent.process.cwd;
        let is_in_project = cwd.canonicalize().is_ok_and(|cwd| cwd.starts_with(root));
        ensure!(
            is_in_project || measure.is_some_and(|measure| measure.process.cwd == *cwd),
            "an agent may not put `{name}` to work outside its project\n{HELP}"
        );
        ensure!(
            !assistant.trust_project
                || measure
                    .and_then(|it| it.process.program.assistant())
                    .is_some_and(|it| it.trust_project),
            "an agent may not have `{name}` trust a folder\n{HELP}"
        );
        let old_budget = measure.and_then(|measure| measure.care.token_budget);
        ensure!(
            !is_raised(agent.care.token_budget, old_budget),
            "an agent may not raise the token budget of `{name}`\n{HELP}"
        );
    }
    Ok(())
}

/// What an assistant's spec passes to its CLI unchecked, if anything.
fn extras_of(agent: &AgentSpec) -> Option<impl PartialEq> {
    let ProcessSpec { program, args, env, .. } = &agent.process;
    let cli = &program.assistant()?.cli;
    (matches!(cli, Cli::Described(_)) || !args.is_empty() || !env.is_empty())
        .then_some((cli, args, env))
}

pub fn permissions_of(agent: &AgentSpec) -> Permissions {
    agent.process.program.assistant().map_or(Permissions::Ask, |assistant| assistant.permissions)
}
