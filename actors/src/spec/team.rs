//! Checks what a document's keys say together, and assembles the team.

use std::time::Duration;

use nbs_runtime::supervisor::{Intensity, Restart};

use super::agent::{Agent, unspanned};
use super::backends::Backends;
use super::document::{Document, IntensityKeys, given};
use super::error::{Fault, Faults, MAX_FAULTS};
use super::host::Host;
use super::names::{self, Names, Node};
use super::order::Order;
use super::tree::Tree;
use super::{
    AgentSpec, ChildSpec, Cli, GroupSpec, MAX_EXPANDED_BYTES, Program, Recovery, TeamSpec, staff,
};

const DEFAULT_NUDGE_AFTER: Duration = Duration::from_mins(10);

/// `None` if there are any faults.
pub fn check(document: &Document, host: &mut Host, faults: &mut Faults) -> Option<TeamSpec> {
    if document.agents.is_empty() {
        faults.add(Fault::at(0..0, "the team has no agents").help(
            "add an [[agent]] with a `name` and a `backend` or `command`, or start from `nbs-team init`",
        ));
        return None;
    }
    let team = &document.team;
    let name = faults.keep(names::team(&team.name));
    let operator = faults.keep(names::operator(document, host.environment.login.as_deref()));
    let goal = team.goal.as_ref().and_then(|goal| faults.keep(host.text("goal", goal)));
    for keys in document.groups.iter().map(|group| &group.keys.intensity).chain([&team.intensity]) {
        if let (None, Some(period)) = (&keys.max_restarts, &keys.period) {
            let fault = Fault::at(period.span(), "`period` has no effect without `max_restarts`");
            faults
                .add(fault.help("add `max_restarts`, or move it under [defaults] for each agent"));
        }
    }
    let on_attention = team.on_attention.as_ref().and_then(|words| {
        let (words, root) = (words.get_ref(), faults.keep(host.directory(None))?);
        Some(
            [vec![faults.keep(host.program(&words[0], None, &root))?], unspanned(&words[1..])]
                .concat(),
        )
    });
    let names = Names::check(document, faults);
    let tree = names.as_ref().and_then(|names| Tree::check(document, names, faults));
    let order = names
        .zip(tree.as_ref())
        .and_then(|(names, tree)| Order::check(document, &names, tree, faults));
    let backends = Backends::check(document, faults);
    let agents = check_agents(document, order.as_ref(), &backends, host, faults);
    let staffing = staff::check(document, &agents, &backends, host, faults);

    let (name, operator, tree) = (name?, operator?, tree.as_ref()?);
    let top = Supervisors::new(document, tree).top(&name);
    faults.is_empty().then_some(TeamSpec {
        name,
        goal,
        operator,
        top,
        agents,
        token_budget: given(&team.token_budget),
        on_attention,
        nudge_after: given(&team.nudge_after).unwrap_or(DEFAULT_NUDGE_AFTER),
        guests: Vec::new(),
        outpost: None,
        staffing,
        workspace: Default::default(),
        named_workspace: given(&team.workspace),
    })
}

fn check_agents(
    document: &Document,
    order: Option<&Order>,
    backends: &Backends,
    host: &mut Host,
    faults: &mut Faults,
) -> Vec<AgentSpec> {
    let mut agents = Vec::new();
    let mut bytes = 0;
    for (index, own) in document.agents.iter().enumerate() {
        let after = order.into_iter().flat_map(|order| order.after(index));
        let after: Vec<_> = after.map(|agent| document.agents[agent].name.to_string()).collect();
        let agent =
            Agent { own, defaults: &document.defaults }.check(after, backends, host, faults);
        match agent {
            Some(agent) => {
                bytes += size(&agent);
                agents.push(agent);
            }
            // A bad default fails every agent in the same way, so the count of faults is no bound.
            None if index - agents.len() >= MAX_FAULTS => break,
            None => {}
        }
        if bytes > MAX_EXPANDED_BYTES {
            let message = format!(
                "with defaults, roles and `after` filled in, the team passes the limit of {} MiB here",
                MAX_EXPANDED_BYTES >> 20
            );
            faults.add(Fault::at(own.name.span(), message).help("shorten what the agents share"));
            break;
        }
    }
    agents
}

/// Roughly the memory that an agent's strings take.
fn size(agent: &AgentSpec) -> usize {
    let process = &agent.process;
    let program = match &process.program {
        Program::Command(words) => words.iter().collect(),
        Program::Assistant(it) => it.role.iter().chain(&it.model).collect::<Vec<_>>(),
    };
    let described = process.program.assistant().and_then(|it| match &it.cli {
        Cli::Described(description) => Some(description.strings()),
        _ => None,
    });
    let env = process.env.iter().flat_map(|(name, value)| [name, value]);
    let strings = env.chain(program).chain(&process.args).chain(&agent.after).chain(&agent.prompt);
    let strings = strings.map(String::as_str).chain(described.into_iter().flatten());
    strings.map(|text| size_of::<String>() + text.len()).sum()
}

struct Supervisors<'a> {
    document: &'a Document,
    tree: &'a Tree,
    /// What groups inherit from `[defaults]`.
    recovery: Recovery,
}

impl<'a> Supervisors<'a> {
    fn new(document: &'a Document, tree: &'a Tree) -> Self {
        let defaults = Recovery::of_defaults(&document.defaults);
        let recovery = Recovery { restart: Restart::Permanent, escalate: false, ..defaults };
        Self { document, tree, recovery }
    }

    fn top(&self, name: &str) -> GroupSpec {
        let team = &self.document.team;
        GroupSpec {
            name: names::top(name),
            strategy: given(&team.strategy).unwrap_or_default(),
            intensity: self.intensity(&team.intensity),
            recovery: self.recovery,
            children: self.children(&self.tree.top),
        }
    }

    fn group(&self, index: usize) -> GroupSpec {
        let group = &self.document.groups[index];
        GroupSpec {
            name: group.name.to_string(),
            strategy: given(&group.keys.strategy).unwrap_or_default(),
            intensity: self.intensity(&group.keys.intensity),
            recovery: self.recovery.with(&group.keys.recovery),
            children: self.children(&self.tree.groups[index]),
        }
    }

    fn children(&self, nodes: &[Node]) -> Vec<ChildSpec> {
        let child = |node: &Node| match *node {
            Node::Agent(agent) => ChildSpec::Agent(self.document.agents[agent].name.to_string()),
            Node::Group(group) => ChildSpec::Group(self.group(group)),
        };
        nodes.iter().map(child).collect()
    }

    fn intensity(&self, keys: &IntensityKeys) -> Option<Intensity> {
        let period = given(&keys.period).unwrap_or(self.recovery.period);
        given(&keys.max_restarts).map(|max_restarts| Intensity { max_restarts, period })
    }
}
