//! A model that does as its mail says, and a team of real CLIs that talks to it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use nbs_actors::status::{AgentStatus, State};
use parking_lot::Mutex;

use crate::mock::{Gate, Mock, Reply, Request};
use crate::sandbox::Sandbox;
use crate::support::{TestTeam, poll};

/// The last of these in an agent's new mail says what it does:
///
/// - `@NAME say TEXT`: posts the text with its shell tool
/// - `@NAME thanks OTHER`: posts `@OTHER thanks NAME`
/// - `@NAME run COMMAND`, `@NAME ask COMMAND`: runs it, in the second case needing permission
/// - `@NAME write FILE TEXT`: uses its edit tool
/// - `@NAME call TOOL JSON`: uses any tool
/// - `@NAME hang`: holds its reply until the gate is released, as does the step after a command that
///   ends with `# and hang`
///
/// A first prompt, which cannot know a worker's name, gives its order as `> @me ...`.
pub struct Puppets {
    pub team: TestTeam,
    pub mock: Mock,
    pub gate: Gate,
    /// While there is one, it is the answer to every request.
    pub outage: Arc<Mutex<Option<Reply>>>,
}

impl Puppets {
    /// With no team up yet.
    pub fn new(sandbox: &Sandbox) -> Result<Self> {
        let (gate, outage) = (Gate::default(), Arc::new(Mutex::new(None)));
        let (held, broken) = (gate.clone(), Arc::clone(&outage));
        let project = sandbox.project.clone();
        let mock = Mock::start(move |request| {
            broken.lock().clone().unwrap_or_else(|| obey(request, &project, &held))
        })?;
        let team = TestTeam::within(
            &sandbox.home.join(".nbs"),
            &sandbox.project,
            sandbox.environment(&mock),
        );
        Ok(Self { team, mock, gate, outage })
    }

    /// Agents of one backend that trust the project, with these further defaults.
    pub fn start(sandbox: &Sandbox, backend: &str, names: &[&str], defaults: &str) -> Result<Self> {
        let agents: String =
            names.iter().map(|name| format!("[[agent]]\nname = \"{name}\"\n")).collect();
        let puppets = Self::new(sandbox)?;
        puppets.team.up(&format!(
            "[defaults]\nbackend = \"{backend}\"\ntrust_project = true\n{defaults}\n{agents}"
        ));
        Ok(puppets)
    }

    /// Posts as the operator.
    pub fn say(&self, text: &str) {
        self.team.say("tester", text);
    }

    /// Waits until the agent has taken its mail and ended its turn.
    #[track_caller]
    pub fn settle(&self, agent: &str) -> AgentStatus {
        let is_confirmed = || {
            let position = self.team.id().chat().positions().ok()?.remove(agent)?;
            let status = self.team.agent(agent);
            (position.confirmed == position.offered && status.state == State::Idle)
                .then_some(status)
        };
        poll(is_confirmed)
            .unwrap_or_else(|| panic!("{agent} does not settle\n{}", self.team.diagnosis()))
    }

    /// The first request in which this is news to the agent's model.
    pub fn heard(&self, agent: &str, text: &str) -> Result<Request> {
        self.mock
            .wait_for(|request| speaker(request) == agent && request.new_text().contains(text))
            .with_context(|| format!("{agent} did not hear {text:?}\n{}", self.team.diagnosis()))
    }
}

/// The agent that a request is from, by its briefing.
pub fn speaker(request: &Request) -> &str {
    let texts = [&request.system].into_iter().chain(request.turns.iter().map(|turn| &turn.text));
    let mut names =
        texts.filter_map(|text| text.split_once("You are `")?.1.split_once("` in the team"));
    names.next().map_or("", |(name, _)| name)
}

fn obey(request: &Request, project: &Path, gate: &Gate) -> Reply {
    let (name, news) = (speaker(request), request.new_text());
    let chat = project.join(".nbs/chat/live.chat");
    // In the form that its briefing teaches.
    let by_variables = r#"nbs-chat send "$NBS_CHAT" "$NBS_HANDLE""#;
    let post = |text: &str| {
        Reply::shell(match request.contains(by_variables) {
            true => format!("{by_variables} '{}'", text.replace('\'', r"'\''")),
            false => format!("nbs-chat send {} {name} - <<'EOF'\n{text}\nEOF", chat.display()),
        })
    };
    let last = news
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(&format!("> @{name}")).or(line.strip_prefix("> @me ")));
    let order = last.map(str::trim_start);
    match order.map(|order| order.split_once(' ').unwrap_or((order, ""))) {
        Some(("say", text)) => post(text),
        Some(("thanks", other)) => post(&format!("@{other} thanks {name}")),
        Some(("run", command)) => Reply::shell(command),
        Some(("ask", command)) => Reply::Ask(command.into()),
        Some(("write", rest)) => {
            let (file, text) = rest.split_once(' ').expect("a file and its text");
            Reply::Write { path: project.join(file), text: format!("{text}\n") }
        }
        Some(("call", rest)) => {
            let (tool, input) = rest.split_once(' ').expect("a tool and its input");
            Reply::tool(tool, input.parse().expect("the input is JSON"))
        }
        None if request.contains("# and hang") => Reply::hang(gate, "Released."),
        Some(("hang", _)) => Reply::hang(gate, "Released."),
        _ => Reply::text("Done."),
    }
}
