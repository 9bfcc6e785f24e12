//! Start order: `after`, and the order that a group's strategy implies.

use std::collections::{BTreeSet, HashSet};

use nbs_runtime::supervisor::Strategy;
use toml::Spanned;

use super::document::{Document, Key, Strings};
use super::error::{Fault, Faults, Span};
use super::graph::Graph;
use super::names::{Names, Node};
use super::tree::Tree;
use super::wording;

/// How many steps of a cycle are pointed out in the source.
const MAX_STEPS_SHOWN: usize = 8;

/// The `after` lists, with their names resolved and no cycle among them.
pub struct Order<'a> {
    tree: &'a Tree,
    /// By agent; `None` where it has no `after` of its own.
    own: Vec<Option<Vec<Spanned<Node>>>>,
    default: Vec<Spanned<Node>>,
    /// The agents that the default names. They do not inherit it, or they would wait for themselves.
    default_agents: BTreeSet<usize>,
}

/// Two vertices for a group spare us an edge for every pair of agents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Moment {
    Begins(Node),
    IsUp(Node),
    DefaultIsUp,
}

/// Why one moment waits for another.
enum Reason {
    Structure,
    After(Span),
    Strategy { span: Span, earlier: Node, later: Node },
}

impl<'a> Order<'a> {
    pub fn check(
        document: &Document,
        names: &Names,
        tree: &'a Tree,
        faults: &mut Faults,
    ) -> Option<Self> {
        let mut resolve = |after: &Key<Strings>| {
            let mut seen = HashSet::new();
            let found = after.as_ref()?.get_ref().iter().filter_map(|name| {
                let node = names.find(name, faults)?;
                seen.insert(node).then(|| Spanned::new(name.span(), node))
            });
            Some(found.collect::<Vec<_>>())
        };
        let default = resolve(&document.defaults.after).unwrap_or_default();
        let own = document.agents.iter().map(|agent| resolve(&agent.keys.after)).collect();
        let order = Self { tree, own, default_agents: expand(tree, &default), default };
        match order.graph(document, names).cycle() {
            None => Some(order),
            Some(cycle) => faults.keep(Err(explain(&cycle, names))),
        }
    }

    /// The agents that `agent` starts after, in the order of the file.
    pub fn after(&self, agent: usize) -> BTreeSet<usize> {
        match &self.own[agent] {
            Some(own) => expand(self.tree, own),
            None if self.default_agents.contains(&agent) => BTreeSet::new(),
            None => self.default_agents.clone(),
        }
    }

    /// An edge leads from each moment to those that it waits for.
    fn graph(&self, document: &Document, names: &Names) -> Graph<Moment, Reason> {
        use Moment::{Begins, DefaultIsUp, IsUp};
        let mut graph = Graph::new();
        let mut wait = |moment, after: &[Spanned<Node>]| {
            for node in after {
                graph.add(moment, IsUp(*node.get_ref()), Reason::After(node.span()));
            }
        };
        wait(DefaultIsUp, &self.default);
        for (agent, own) in self.own.iter().enumerate() {
            wait(Begins(Node::Agent(agent)), own.as_deref().unwrap_or_default());
        }
        for node in names.nodes() {
            match node {
                Node::Agent(agent) => {
                    graph.add(IsUp(node), Begins(node), Reason::Structure);
                    if self.own[agent].is_none() && !self.default_agents.contains(&agent) {
                        graph.add(Begins(node), DefaultIsUp, Reason::Structure);
                    }
                }
                Node::Group(group) => {
                    for &child in &self.tree.groups[group] {
                        graph.add(Begins(child), Begins(node), Reason::Structure);
                        graph.add(IsUp(node), IsUp(child), Reason::Structure);
                    }
                }
            }
        }
        let groups =
            document.groups.iter().map(|group| &group.keys.strategy).zip(&self.tree.groups);
        for (strategy, children) in groups.chain([(&document.team.strategy, &self.tree.top)]) {
            let Some(ordered) = strategy.as_ref().filter(|it| *it.get_ref() != Strategy::OneForOne)
            else {
                continue;
            };
            for &[earlier, later] in children.array_windows() {
                let reason = Reason::Strategy { span: ordered.span(), earlier, later };
                graph.add(Begins(later), IsUp(earlier), reason);
            }
        }
        graph
    }
}

fn expand(tree: &Tree, nodes: &[Spanned<Node>]) -> BTreeSet<usize> {
    let mut agents = Vec::new();
    for node in nodes {
        tree.for_each_agent(*node.get_ref(), &mut |agent| agents.push(agent));
    }
    agents.into_iter().collect()
}

fn explain(cycle: &[(Moment, &Reason)], names: &Names) -> Fault {
    let agents: Vec<_> = cycle
        .iter()
        .filter_map(|(moment, _)| match moment {
            Moment::Begins(agent @ Node::Agent(_)) => Some(names.of(*agent).get_ref().as_str()),
            _ => None,
        })
        .collect();
    let mut afters = cycle.iter().filter_map(|(_, reason)| match reason {
        Reason::After(span) => Some(span.clone()),
        _ => None,
    });
    let first = afters.next().expect("a tree alone has no cycle");
    let mut fault =
        Fault::at(first, format!("the start order has a cycle: {}", wording::cycle(&agents)));
    for span in afters.take(MAX_STEPS_SHOWN) {
        fault = fault.related(span, "part of the cycle");
    }
    let strategies = cycle.iter().filter_map(|(_, reason)| match reason {
        Reason::Strategy { span, earlier, later } => {
            Some((span, names.of(*earlier), names.of(*later)))
        }
        _ => None,
    });
    let mut help = "each waits for the next: remove one of them from `after`";
    for (span, earlier, later) in strategies.take(MAX_STEPS_SHOWN) {
        fault = fault.related(span.clone(), format!("this starts `{later}` after `{earlier}`"));
        help = "each waits for the next: change `after`, or the order of the group's members";
    }
    fault.help(help)
}
