//! The shape of a tree, as its owner describes it and as the state machine walks it.

use std::collections::HashMap;
use std::ops::Range;

use super::policy::{Intensity, Policy, Strategy};

/// A supervisor and its children, in start order.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: String,
    pub strategy: Strategy,
    /// The restarts that its children may have between them before it gives up.
    pub intensity: Option<Intensity>,
    /// How it is restarted once it has given up.
    pub policy: Policy,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug)]
pub enum Node {
    Leaf(Leaf),
    Group(Group),
}

/// Something that runs. Its name is unique in the tree.
#[derive(Clone, Debug, Default)]
pub struct Leaf {
    pub name: String,
    pub policy: Policy,
    /// Leaves that start before it and stop after it. A name that is unknown, or that closes a
    /// cycle, has no effect.
    pub after: Vec<String>,
}

/// Leaves are numbered depth first, so that every subtree is a range of them. Groups are too.
#[derive(Debug, Default)]
pub(super) struct Shape {
    pub leaves: Vec<FlatLeaf>,
    pub groups: Vec<FlatGroup>,
    pub by_name: HashMap<String, usize>,
    /// Every leaf, after those that it waits for.
    pub start_order: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct FlatLeaf {
    pub name: String,
    pub parent: usize,
    pub policy: Policy,
    pub after: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct FlatGroup {
    pub name: String,
    pub parent: Option<usize>,
    pub strategy: Strategy,
    pub intensity: Option<Intensity>,
    pub policy: Policy,
    pub leaves: Range<usize>,
    /// Itself and the groups below it.
    pub groups: Range<usize>,
}

impl Shape {
    pub fn new(top: Group) -> Self {
        let mut shape = Self::default();
        let mut named_orders = Vec::new();
        shape.add_group(top, None, &mut named_orders);
        for (leaf, names) in shape.leaves.iter_mut().zip(named_orders) {
            leaf.after.extend(names.iter().filter_map(|name| shape.by_name.get(name)));
        }
        let mut seen = vec![false; shape.leaves.len()];
        for leaf in 0..shape.leaves.len() {
            order_after_predecessors(leaf, &shape.leaves, &mut seen, &mut shape.start_order);
        }
        shape
    }

    fn add_group(&mut self, group: Group, parent: Option<usize>, orders: &mut Vec<Vec<String>>) {
        let Group { name, strategy, intensity, policy, children } = group;
        let (id, first) = (self.groups.len(), self.leaves.len());
        let (leaves, groups) = (first..first, id..id);
        self.groups.push(FlatGroup { name, parent, strategy, intensity, policy, leaves, groups });

        let mut previous = first..first;
        for child in children {
            let start = self.leaves.len();
            match child {
                Node::Group(group) => self.add_group(group, Some(id), orders),
                Node::Leaf(Leaf { name, policy, after }) => {
                    self.by_name.insert(name.clone(), start);
                    self.leaves.push(FlatLeaf { name, parent: id, policy, after: Vec::new() });
                    orders.push(after);
                }
            }
            // Children that restart together depend on each other, so their order matters.
            if strategy != Strategy::OneForOne && start < self.leaves.len() {
                for leaf in &mut self.leaves[start..] {
                    leaf.after.extend(previous.clone());
                }
                previous = start..self.leaves.len();
            }
        }
        self.groups[id].leaves.end = self.leaves.len();
        self.groups[id].groups.end = self.groups.len();
    }
}

fn order_after_predecessors(
    leaf: usize,
    leaves: &[FlatLeaf],
    seen: &mut [bool],
    order: &mut Vec<usize>,
) {
    if !std::mem::replace(&mut seen[leaf], true) {
        for &earlier in &leaves[leaf].after {
            order_after_predecessors(earlier, leaves, seen, order);
        }
        order.push(leaf);
    }
}
