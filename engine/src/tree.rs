//! The call tree. A phase that calls itself directly stays one node.

use std::hash::Hash;

use crate::numbering::{Map, slot};
use crate::observer::{Entry, Piece};
use crate::sums::{Sums, Times};

pub const MAX_NODES: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Node<Phase, Sum> {
    pub phase: Phase,
    pub parent: usize,
    level: usize,
    pub sum: Sum,
}

/// Node 0 is the root, and a parent comes before its children.
#[derive(Clone, Debug)]
pub struct Tree<Phase, Sum> {
    pub nodes: Vec<Node<Phase, Sum>>,
    children: Map<(usize, Phase), usize>,
    /// Some calls count as their caller's own time.
    pub is_pruned: bool,
}

impl<Phase: Default, Sum: Default> Default for Tree<Phase, Sum> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], children: Map::default(), is_pruned: false }
    }
}

impl<Phase: Clone + Eq + Hash, Sum: Default> Tree<Phase, Sum> {
    /// It is added if it is new.
    pub fn child(&mut self, parent: usize, phase: Phase) -> usize {
        *self.children.entry((parent, phase.clone())).or_insert_with(|| {
            let level = self.nodes[parent].level + 1;
            self.nodes.push(Node { phase, parent, level, sum: Sum::default() });
            self.nodes.len() - 1
        })
    }
}

/// Where an open piece is in a tree. Its node is its caller's if it is recursive, or beyond the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub(crate) parent: u32,
    pub(crate) node: u32,
    /// A call counts at the node of its first piece, when that ends.
    pub(crate) is_to_count: bool,
}

impl Place {
    #[inline(always)]
    pub fn nest_in(&mut self, outer: Option<&Self>) {
        self.parent = outer.map_or(0, |outer| outer.node);
    }
}

/// One stream's tree, as it grows.
#[derive(Clone, Debug)]
pub struct CallTree {
    pub tree: Tree<usize, Sums>,
    /// Calls beyond either limit count as their caller's own time. An outermost call always gets a node.
    pub max_levels: usize,
    pub max_nodes: usize,
    /// The parent and the node of each phase's last call, or zeros. Most phases keep their caller.
    last_nodes: Vec<(u32, u32)>,
}

impl CallTree {
    pub fn new(max_levels: usize) -> Self {
        Self { tree: Tree::default(), max_levels, max_nodes: MAX_NODES, last_nodes: Vec::new() }
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, place: &mut Place) {
        let node = match self.last_nodes.get(entry.phase) {
            Some(&(parent, node @ 1..)) if parent == place.parent => Some(node as usize),
            _ => self.node_of(place.parent as usize, entry.phase),
        };
        if !is_resumed {
            place.is_to_count = node.is_some();
        }
        place.node = node.map_or(place.parent, |node| node as u32);
    }

    #[inline(always)]
    pub(crate) fn leave(&mut self, piece: &Piece<'_>, place: &mut Place) {
        let sum = &mut self.tree.nodes[place.node as usize].sum;
        sum.add_piece(piece, place.node != place.parent);
        sum.times.calls += u64::from(std::mem::take(&mut place.is_to_count));
    }

    /// `None` beyond the limits.
    #[inline(never)]
    fn node_of(&mut self, parent: usize, phase: usize) -> Option<usize> {
        let tree = &mut self.tree;
        let is_recursive = parent != 0 && tree.nodes[parent].phase == phase;
        let is_full = parent != 0 && tree.nodes.len() > self.max_nodes && !tree.children.contains_key(&(parent, phase));
        if !is_recursive && (is_full || tree.nodes[parent].level == self.max_levels) {
            tree.is_pruned = true;
            return None;
        }
        let node = if is_recursive { parent } else { tree.child(parent, phase) };
        *slot(&mut self.last_nodes, phase) = (parent as u32, node as u32);
        Some(node)
    }

    /// The tree that the calls of only some phases would have made, within other limits.
    pub fn narrowed(&self, max_levels: usize, is_chosen: impl Fn(usize) -> bool) -> Self {
        let (mut narrowed, mut places) = (Self::new(max_levels), vec![0]);
        narrowed.tree.is_pruned = self.tree.is_pruned;
        for &Node { phase, parent, sum: Sums { times, ref delays }, .. } in &self.tree.nodes[1..] {
            let parent = places[parent];
            if !is_chosen(phase) {
                places.push(parent);
                continue;
            }
            let node = narrowed.node_of(parent, phase);
            let place = node.unwrap_or(parent);
            // A total that is within the same node's is in that already.
            let within = Times { calls: node.map_or(0, |_| times.calls), total: 0, outermost: 0, nested: 0, ..times };
            let sum = &mut narrowed.tree.nodes[place].sum;
            sum.times.absorb(if place == parent { within } else { times });
            if let Some(delays) = delays {
                sum.add_delays(delays, place != parent);
            }
            places.push(place);
        }
        narrowed
    }
}
