//! The call tree. A phase that calls itself directly stays one node.

use std::hash::Hash;

use foldhash::HashMap;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fold::Figures;
use serde::Serialize;

use crate::calls::{Entry, Piece};
use crate::name::Name;
use crate::table::{Tables, slot};
use crate::trace::Trace;

/// Calls beyond either limit count as their caller's own time. JSON parsers refuse much deeper nesting.
pub const MAX_LEVELS: usize = 50;
pub const MAX_NODES: usize = 100_000;

/// A phase, as called along one path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TreeNode {
    /// The phase.
    pub name: Name,
    /// Calls that started here.
    pub calls: u64,
    /// Time in them.
    pub total_ns: u64,
    /// The same, less the children's.
    pub self_ns: u64,
    /// What they called, the largest total first.
    pub children: Vec<TreeNode>,
}

#[derive(Default)]
struct Node<P> {
    phase: P,
    parent: usize,
    level: usize,
    calls: u64,
    total: u64,
    own: u64,
}

impl<P> Node<P> {
    #[inline(always)]
    fn add(&mut self, total: u64, own: u64) {
        (self.total, self.own) = (self.total.saturating_add(total), self.own.saturating_add(own));
    }
}

/// Node 0 is the root, and a parent comes before its children.
pub struct Nodes<P> {
    nodes: Vec<Node<P>>,
    children: HashMap<(usize, P), usize>,
    pub is_pruned: bool,
}

impl<P: Default> Default for Nodes<P> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], children: HashMap::default(), is_pruned: false }
    }
}

impl<P: Clone + Eq + Hash> Nodes<P> {
    fn child(&mut self, parent: usize, phase: P) -> usize {
        *self.children.entry((parent, phase.clone())).or_insert_with(|| {
            let level = self.nodes[parent].level + 1;
            self.nodes.push(Node { phase, parent, level, calls: 0, total: 0, own: 0 });
            self.nodes.len() - 1
        })
    }
}

pub struct StreamTree {
    max_levels: usize,
    tree: Nodes<usize>,
    /// The node of each open piece, by lane, and whether the piece has the node to itself.
    paths: Vec<Vec<(usize, bool)>>,
    /// The parent and the node of each phase's last call. Most phases keep their caller.
    last_nodes: Vec<Option<(usize, usize)>>,
}

impl StreamTree {
    pub fn new(max_levels: usize) -> Self {
        Self { max_levels, tree: Nodes::default(), paths: Vec::new(), last_nodes: Vec::new() }
    }

    #[inline(always)]
    pub fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool) {
        let path = slot(&mut self.paths, entry.lane);
        match self.last_nodes.get(entry.phase) {
            Some(&Some((parent, node))) if parent == path.last().map_or(0, |&(node, _)| node) => {
                self.tree.nodes[node].calls += u64::from(!is_resumed);
                path.push((node, true));
            }
            _ => self.enter_elsewhere(*entry, is_resumed),
        }
    }

    #[inline(never)]
    fn enter_elsewhere(&mut self, entry: Entry<'_>, is_resumed: bool) {
        let parent = self.paths[entry.lane].last().map_or(0, |&(node, _)| node);
        let node = self.count(parent, entry.phase, u64::from(!is_resumed));
        self.paths[entry.lane].push((node, node != parent));
        if node != parent {
            *slot(&mut self.last_nodes, entry.phase) = Some((parent, node));
        }
    }

    /// Returns the node that has the calls' time. That is their caller's if they are recursive, or beyond the limits.
    fn count(&mut self, parent: usize, phase: usize, calls: u64) -> usize {
        let tree = &mut self.tree;
        let is_recursive = parent != 0 && tree.nodes[parent].phase == phase;
        let is_full = parent != 0 && tree.nodes.len() > MAX_NODES && !tree.children.contains_key(&(parent, phase));
        if !is_recursive && (is_full || tree.nodes[parent].level == self.max_levels) {
            tree.is_pruned = true;
            return parent;
        }
        let node = if is_recursive { parent } else { tree.child(parent, phase) };
        tree.nodes[node].calls = tree.nodes[node].calls.saturating_add(calls);
        node
    }

    pub fn add_figures(&mut self, figures: &Figures, tables: &mut Tables<'_>) {
        self.tree.is_pruned |= figures.is_pruned;
        let mut ours = HashMap::<u32, usize>::default();
        for (&id, theirs) in &figures.nodes {
            let parent = ours.get(&theirs.parent).copied().unwrap_or(0);
            let index = tables.chosen(theirs.phase).map(|phase| self.count(parent, phase, theirs.times.calls));
            if let Some(index) = index {
                self.tree.nodes[index].add(if index == parent { 0 } else { theirs.times.total }, theirs.times.own);
            }
            ours.insert(id, index.unwrap_or(parent));
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, piece: &Piece<'_>) {
        if let Some((node, is_its_own)) = self.paths[piece.lane].pop() {
            self.tree.nodes[node].add(if is_its_own { piece.end - piece.start } else { 0 }, piece.own);
        }
    }
}

pub type Tree = Nodes<Name>;

impl Tree {
    pub fn absorb(&mut self, part: &StreamTree, tables: &Tables<'_>) {
        self.is_pruned |= part.tree.is_pruned;
        let mut merged = vec![0];
        for node in &part.tree.nodes[1..] {
            let index = self.child(merged[node.parent], tables.name(Kind::Phase, node.phase).clone());
            let sum = &mut self.nodes[index];
            sum.calls = sum.calls.saturating_add(node.calls);
            sum.add(node.total, node.own);
            merged.push(index);
        }
    }

    pub fn roots(&self, trace: &Trace) -> Vec<TreeNode> {
        let mut children = vec![Vec::new(); self.nodes.len()];
        let take_sorted = |children: &mut Vec<Vec<TreeNode>>, index: usize| {
            let mut nodes = std::mem::take(&mut children[index]);
            nodes.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
            nodes
        };
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let done = TreeNode {
                name: node.phase.clone(),
                calls: node.calls,
                total_ns: trace.to_ns(node.total),
                self_ns: trace.to_ns(node.own),
                children: take_sorted(&mut children, index),
            };
            children[node.parent].push(done);
        }
        take_sorted(&mut children, 0)
    }
}
