//! A team's status, for people.

use std::collections::HashMap;
use std::fmt::Write;

use nbs_actors::status::{AgentStatus, Branch, Hired, State, TaskStatus, TeamStatus};
use nbs_runtime::supervisor::Strategy;
use nbs_store::text::printable;

use crate::style::Palette;

/// Of the held tasks, and of the claims.
const MAX_SHOWN: usize = 20;

pub fn table(status: &TeamStatus) -> String {
    let palette = Palette::of(&std::io::stdout());
    let width = status.agents.iter().map(|agent| agent.name.len()).fold("AGENT".len(), usize::max);
    let heading =
        format!("{:width$}  BACKEND  STATE         PID  RESTARTS  UNREAD  TOKENS", "AGENT");
    let mut text = format!("{}\n\n{}\n", title(status, palette), palette.dim(heading));
    for agent in &status.agents {
        let AgentStatus { name, backend, state, restarts, unread, .. } = agent;
        let tokens =
            if backend == "command" { "-".into() } else { abbreviated(agent.tokens.charged()) };
        let (state, pid) = (palette.state(*state, format!("{state:8}")), number(agent.pid));
        let _ = writeln!(
            text,
            "{name:width$}  {backend:7}  {state}  {pid:>7}  {restarts:>8}  {unread:>6}  {tokens:>6}{}",
            place(agent)
        );
    }
    text + &work(status) + &troubles(status)
}

pub fn tree(status: &TeamStatus) -> String {
    let palette = Palette::of(&std::io::stdout());
    let agents: HashMap<_, _> =
        status.agents.iter().map(|agent| (agent.name.as_str(), agent)).collect();
    let mut text = format!("{}\n├─ chat\n├─ bus\n├─ tasks\n", title(status, palette));
    for (lead, branch) in outline(&status.tree, ["└─ ", "   "]) {
        let _ = match branch {
            Branch::Group { name, strategy, .. } => {
                writeln!(text, "{lead}{name} ({})", strategy_name(*strategy))
            }
            Branch::Agent(name) => {
                let Some(agent) = agents.get(name.as_str()) else { continue };
                let (state, parts) = (palette.state(agent.state, agent.state), parts(agent));
                writeln!(text, "{lead}{name}  {state}{}  {}", place(agent), palette.dim(parts))
            }
        };
    }
    text + &work(status) + &troubles(status)
}

/// How one agent is, with the reason, and its last words if it is down.
pub fn sentence(agent: &AgentStatus) -> String {
    let name = &agent.name;
    let mut text =
        format!("{name} is {}", Palette::of(&std::io::stdout()).state(agent.state, agent.state));
    let _ = match (&agent.reason, agent.pid) {
        (Some(reason), _) => writeln!(text, ": {}", printable(reason.as_bytes())),
        (None, pid) => writeln!(text, ", as pid {}{}.", number(pid), place(agent)),
    };
    if matches!(agent.state, State::Blocked | State::Unknown) && agent.pid.is_some() {
        let _ = writeln!(text, "  help: `nbs-team attach {name}` takes you to its screen");
    }
    for line in agent.last_exit.iter().flat_map(|exit| &exit.output) {
        let _ = writeln!(text, "  | {line}");
    }
    text
}

/// Why it did not start, in lines.
pub fn start_failure(agent: &AgentStatus) -> String {
    let Some(exit) = &agent.last_exit else { return sentence(agent) };
    let output: String = exit.output.iter().map(|line| format!("  | {line}\n")).collect();
    format!("`{}` {}\n{output}", agent.name, exit.ending)
}

fn title(status: &TeamStatus, palette: Palette) -> String {
    let root = printable(status.root.as_os_str().as_encoded_bytes());
    let pause = status
        .pause_reason
        .as_ref()
        .map(|reason| format!(": {reason}, until `nbs-team resume`"))
        .unwrap_or_default();
    let restarts = match status.manual_restarts {
        true => "\nAutomatic restarts are off, until `nbs-team auto-restart on`",
        false => "",
    };
    format!("Team {} in {root}{pause}{restarts}", palette.bold(&status.team))
}

/// The project's tasks and claims, if it has any.
fn work(status: &TeamStatus) -> String {
    let TaskStatus { open, blocked, claimed, done, held } = &status.tasks;
    let holder = |name: &str, team: &Option<String>| {
        let other = team.as_ref().filter(|team| **team != status.team);
        let team = other.map(|team| format!(" (team {team})")).unwrap_or_default();
        format!("{name}{team}")
    };
    let mut text = String::new();
    if open + blocked + claimed + done > 0 {
        let _ = writeln!(
            text,
            "\nTasks: {open} open, {blocked} blocked, {claimed} claimed, {done} done"
        );
    }
    for task in held.iter().take(MAX_SHOWN) {
        let _ = writeln!(
            text,
            "  {} holds {}: {}",
            holder(&task.holder, &task.team),
            task.id,
            task.title
        );
    }
    if !status.claims.is_empty() {
        let _ = writeln!(text, "\nClaims: {}", status.claims.len());
    }
    for claim in status.claims.iter().take(MAX_SHOWN) {
        let _ = writeln!(text, "  {} holds {}", holder(&claim.holder, &claim.team), claim.path);
    }
    printable(text.as_bytes()).into()
}

fn troubles(status: &TeamStatus) -> String {
    let unwell = status.agents.iter().filter(|agent| !agent.state.is_healthy()).map(sentence);
    let orphans = status.orphans.iter().map(|orphan| {
        let command = printable(orphan.command.as_bytes());
        format!(
            "{} has an orphan, pid {}, which ends when it does: {command}\n",
            orphan.agent, orphan.pid
        )
    });
    let text: String = unwell.chain(orphans).collect();
    if text.is_empty() { text } else { format!("\n{text}") }
}

/// Each branch in order, with the lines that lead to it. `leads` go before the branch's own row,
/// and before those below it.
pub fn outline<'a>(branch: &'a Branch, [own, below]: [&str; 2]) -> Vec<(String, &'a Branch)> {
    let mut rows = vec![(own.into(), branch)];
    if let Branch::Group { children, .. } = branch {
        for (index, child) in children.iter().enumerate() {
            let leads =
                if index + 1 == children.len() { ["└─ ", "   "] } else { ["├─ ", "│  "] };
            let [own, below] = leads.map(|lead| format!("{below}{lead}"));
            rows.extend(outline(child, [&own, &below]));
        }
    }
    rows
}

pub fn strategy_name(strategy: Strategy) -> &'static str {
    match strategy {
        Strategy::OneForOne => "one_for_one",
        Strategy::OneForAll => "one_for_all",
        Strategy::RestForOne => "rest_for_one",
    }
}

/// What is supervised for an agent.
pub fn parts(agent: &AgentStatus) -> String {
    format!(
        "session {} (holder {}), agent (pid {}), sidecar ({})",
        agent.session,
        number(agent.holder_pid),
        number(agent.pid),
        agent.sidecar.state
    )
}

pub fn place(agent: &AgentStatus) -> String {
    match (&agent.host, &agent.hired) {
        (Some(host), _) => format!(" on {host}"),
        (_, Some(Hired { kind, by, .. })) => format!(" ({kind} for {by})"),
        (None, None) => String::new(),
    }
}

fn number(pid: Option<u32>) -> String {
    pid.map_or("-".into(), |pid| pid.to_string())
}

pub fn abbreviated(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}
