//! A model that does as its mail says, and a team of real CLIs that talks to it.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use crate::mock::{Gate, Mock, Reply, Request};
use crate::sandbox::Sandbox;
use crate::support::TestTeam;

/// `@NAME say TEXT` makes that agent post the text with its shell tool, `@NAME run COMMAND` makes
/// it run the command, and `@NAME hang` holds its reply until the gate is released.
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
        let chat = sandbox.project.join(".nbs/chat/live.chat").display().to_string();
        let mock = Mock::start(move |request| {
            broken.lock().clone().unwrap_or_else(|| obey(request, &chat, &held))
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

    /// The first request in which this is news to the agent's model.
    pub fn heard(&self, agent: &str, text: &str) -> Result<Request> {
        self.mock.wait_for(|request| speaker(request) == agent && request.new_text().contains(text))
    }
}

/// The agent that a request is from, by its briefing.
pub fn speaker(request: &Request) -> &str {
    let texts = [&request.system].into_iter().chain(request.turns.iter().map(|turn| &turn.text));
    let mut names =
        texts.filter_map(|text| text.split_once("You are `")?.1.split_once("` in the team"));
    names.next().map_or("", |(name, _)| name)
}

fn obey(request: &Request, chat: &str, gate: &Gate) -> Reply {
    let (name, news) = (speaker(request), request.new_text());
    let order = news.lines().rev().find_map(|line| line.strip_prefix(&format!("> @{name} ")));
    match order.map(|order| order.split_once(' ').unwrap_or((order, ""))) {
        Some(("say", text)) => {
            Reply::shell(format!("nbs-chat send {chat} {name} - <<'EOF'\n{text}\nEOF"))
        }
        Some(("run", command)) => Reply::shell(command),
        Some(("hang", _)) => Reply::hang(gate, "Released."),
        _ => Reply::text("Done."),
    }
}
