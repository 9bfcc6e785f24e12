//! Which agents and groups are in which group, and in what order.

use std::collections::{HashMap, HashSet};
use std::iter;

use toml::Spanned;

use super::MAX_GROUP_DEPTH;
use super::document::Document;
use super::error::{Fault, Faults, Span};
use super::graph::Graph;
use super::names::{Names, Node};
use super::wording;

/// Has no cycle and no empty group, and is shallow enough to recurse over.
pub struct Tree {
    /// The children of the team, in start order.
    pub top: Vec<Node>,
    /// The children of each group, in start order.
    pub groups: Vec<Vec<Node>>,
}

impl Tree {
    pub fn check(document: &Document, names: &Names, faults: &mut Faults) -> Option<Self> {
        let mut parents = Parents { names, links: HashMap::new() };
        let mut tree = Self { top: Vec::new(), groups: vec![Vec::new(); document.groups.len()] };
        let mut is_sound = true;

        for (group, written) in document.groups.iter().enumerate() {
            for name in written.keys.members.iter().flat_map(Spanned::get_ref) {
                let member = names.find(name, faults);
                let linked =
                    member.and_then(|it| faults.keep(parents.link(it, group, name.span())));
                is_sound &= linked.is_some();
                tree.groups[group].extend(member);
            }
        }
        let listed: HashSet<_> = parents.links.keys().copied().collect();
        for node in names.nodes() {
            let inherited = document.defaults.group.as_ref().filter(|_| !listed.contains(&node));
            let parent = match node {
                Node::Agent(agent) => document.agents[agent].keys.group.as_ref().or(inherited),
                Node::Group(group) => document.groups[group].keys.group.as_ref(),
            };
            if let Some(parent) = parent {
                is_sound &= parents.join(node, parent, faults).is_some();
            }
        }
        if !is_sound {
            return None;
        }
        faults.keep(parents.check_cycles().and_then(|()| parents.check_depth()))?;

        // Climbing from each agent in turn meets a group where its first agent stands.
        let mut placed = HashSet::new();
        for agent in (0..document.agents.len()).map(Node::Agent) {
            for node in parents.ancestry(agent).take_while(|&node| placed.insert(node)) {
                match parents.links.get(&node) {
                    None => tree.top.push(node),
                    Some(_) if listed.contains(&node) => {}
                    Some(parent) => tree.groups[*parent.get_ref()].push(node),
                }
            }
        }
        for name in names.nodes().filter(|node| !placed.contains(node)).map(|node| names.of(node)) {
            is_sound = false;
            faults.add(Fault::at(name.span(), format!("the group `{name}` has no agents")).help(
                format!(r#"list some in `members`, or write `group = "{name}"` on an agent"#),
            ));
        }
        is_sound.then_some(tree)
    }

    /// Visits the agents at or under `node`, in start order.
    pub fn for_each_agent(&self, node: Node, visit: &mut impl FnMut(usize)) {
        match node {
            Node::Agent(agent) => visit(agent),
            Node::Group(group) => {
                self.groups[group].iter().for_each(|&child| self.for_each_agent(child, visit));
            }
        }
    }
}

struct Parents<'a> {
    names: &'a Names<'a>,
    /// The group that a node is in, and the place that says so.
    links: HashMap<Node, Spanned<usize>>,
}

impl Parents<'_> {
    fn link(&mut self, child: Node, group: usize, span: Span) -> Result<(), Fault> {
        let Some(earlier) = self.links.insert(child, Spanned::new(span.clone(), group)) else {
            return Ok(());
        };
        let (child, parent) =
            (self.names.of(child), self.names.of(Node::Group(*earlier.get_ref())));
        Err(Fault::at(span, format!("`{child}` is already in the group `{parent}`"))
            .related(earlier.span(), "put there here")
            .help("keep one of the two: everything has one supervisor"))
    }

    /// Follows a `group` key, which may repeat what `members` says.
    fn join(&mut self, child: Node, parent: &Spanned<String>, faults: &mut Faults) -> Option<()> {
        let known = self.links.get(&child).map(|link| *link.get_ref());
        let linked = match self.names.find(parent, faults)? {
            Node::Group(group) if known == Some(group) => Ok(()),
            Node::Group(group) => self.link(child, group, parent.span()),
            Node::Agent(_) => Err(Fault::at(parent.span(), format!("`{parent}` is not a group"))
                .help("name a [[group]] here; to start after an agent, use `after`")),
        };
        faults.keep(linked)
    }

    /// `node`, then the groups that it is in, from the inside out.
    fn ancestry(&self, node: Node) -> impl Iterator<Item = Node> {
        iter::successors(Some(node), |node| Some(Node::Group(*self.links.get(node)?.get_ref())))
    }

    fn check_cycles(&self) -> Result<(), Fault> {
        let mut graph = Graph::new();
        for (&child, parent) in &self.links {
            graph.add(child, Node::Group(*parent.get_ref()), parent.span());
        }
        let Some(cycle) = graph.cycle() else { return Ok(()) };
        let names: Vec<_> =
            cycle.iter().map(|(node, _)| self.names.of(*node).get_ref().as_str()).collect();
        let message = format!("a group is inside itself: {}", wording::cycle(&names));
        Err(Fault::at(cycle[0].1.clone(), message).help("take one of these groups out of the next"))
    }

    fn check_depth(&self) -> Result<(), Fault> {
        let mut groups = self.names.nodes().filter(|node| matches!(node, Node::Group(_)));
        match groups.find(|&group| self.ancestry(group).nth(MAX_GROUP_DEPTH).is_some()) {
            None => Ok(()),
            Some(group) => Err(Fault::at(
                self.names.of(group).span(),
                format!("groups are nested deeper than the limit of {MAX_GROUP_DEPTH}"),
            )
            .help("move this group nearer to the top")),
        }
    }
}
