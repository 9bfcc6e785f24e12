//! Finds a cycle in a directed graph, in linear time and without recursion.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

/// Vertices are `V`, and each edge is labelled with an `E`.
pub struct Graph<V, E> {
    /// Ordered, so that the same spec always gets the same message.
    edges: BTreeMap<V, Vec<(V, E)>>,
}

impl<V: Copy + Ord + Hash, E> Graph<V, E> {
    pub fn new() -> Self {
        Self { edges: BTreeMap::new() }
    }

    pub fn add(&mut self, from: V, to: V, label: E) {
        self.edges.entry(from).or_default().push((to, label));
    }

    /// Each vertex of some cycle, with the edge that leaves it.
    pub fn cycle(&self) -> Option<Vec<(V, &E)>> {
        let edges_from = |vertex: V| self.edges.get(&vertex).map_or(&[][..], Vec::as_slice);
        let mut cleared = HashSet::new();
        for &start in self.edges.keys() {
            // The path from `start`: each vertex, and the edge of it that is being followed.
            let mut path = vec![(start, 0)];
            let mut depths = HashMap::from([(start, 0)]);
            while let Some((vertex, edge)) = path.last_mut() {
                match edges_from(*vertex).get(*edge) {
                    None => {
                        cleared.insert(*vertex);
                        path.pop();
                    }
                    Some((next, _)) if cleared.contains(next) => *edge += 1,
                    Some(&(next, _)) => {
                        if let Some(depth) = depths.insert(next, path.len()) {
                            let label =
                                |&(from, edge): &(V, usize)| (from, &edges_from(from)[edge].1);
                            return Some(path[depth..].iter().map(label).collect());
                        }
                        path.push((next, 0));
                    }
                }
            }
        }
        None
    }
}
