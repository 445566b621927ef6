//! The call tree. A phase that calls itself directly stays one node.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::CallDelays;
use ppamltracer_format::fold::{Figures, Times};
use serde::Serialize;

use super::parts::{Account, NetSum, Rates, TimeParts, add_piece};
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
    /// What those times consist of.
    #[serde(flatten)]
    pub parts: TimeParts,
    /// What they called, the largest total first.
    pub children: Vec<TreeNode>,
}

#[derive(Default)]
struct Node<P, S> {
    phase: P,
    parent: usize,
    level: usize,
    sum: S,
}

/// Node 0 is the root, and a parent comes before its children.
pub struct Nodes<P, S> {
    nodes: Vec<Node<P, S>>,
    children: HashMap<(usize, P), usize>,
    pub is_pruned: bool,
}

impl<P: Default, S: Default> Default for Nodes<P, S> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], children: HashMap::default(), is_pruned: false }
    }
}

impl<P: Clone + Eq + Hash, S: Default> Nodes<P, S> {
    fn child(&mut self, parent: usize, phase: P) -> usize {
        *self.children.entry((parent, phase.clone())).or_insert_with(|| {
            let level = self.nodes[parent].level + 1;
            self.nodes.push(Node { phase, parent, level, sum: S::default() });
            self.nodes.len() - 1
        })
    }
}

pub struct StreamTree {
    max_levels: usize,
    tree: Nodes<usize, Times>,
    /// Of the nodes that have any.
    delays: HashMap<usize, CallDelays>,
    /// The node of each open piece, by lane, and whether the piece has the node to itself.
    paths: Vec<Vec<(usize, bool)>>,
    /// The parent and the node of each phase's last call. Most phases keep their caller.
    last_nodes: Vec<Option<(usize, usize)>>,
}

impl StreamTree {
    pub fn new(max_levels: usize) -> Self {
        Self {
            max_levels,
            tree: Nodes::default(),
            delays: HashMap::default(),
            paths: Vec::new(),
            last_nodes: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool) {
        let path = slot(&mut self.paths, entry.lane);
        match self.last_nodes.get(entry.phase) {
            Some(&Some((parent, node))) if parent == path.last().map_or(0, |&(node, _)| node) => {
                self.tree.nodes[node].sum.calls += u64::from(!is_resumed);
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
        tree.nodes[node].sum.absorb(Times { calls, ..Times::default() });
        node
    }

    pub fn add_figures(&mut self, figures: &Figures, tables: &mut Tables<'_>) {
        self.tree.is_pruned |= figures.is_pruned;
        let mut ours = HashMap::<u32, usize>::default();
        for (&id, theirs) in &figures.nodes {
            let parent = ours.get(&theirs.parent).copied().unwrap_or(0);
            let index = tables.chosen(theirs.phase).map(|phase| self.count(parent, phase, theirs.times.calls));
            if let Some(index) = index {
                let Times { own, children, .. } = theirs.times;
                let times = if index == parent { Times::default() } else { theirs.times };
                self.tree.nodes[index].sum.absorb(Times { calls: 0, own, children, ..times });
                figures.node_delays.get(&id).inspect(|delays| self.add_delays(index, delays, index != parent));
            }
            ours.insert(id, index.unwrap_or(parent));
        }
    }

    #[cold]
    fn add_delays(&mut self, node: usize, delays: &CallDelays, is_its_own: bool) {
        self.delays.entry(node).or_default().absorb(delays, is_its_own);
    }

    #[inline(always)]
    pub fn leave(&mut self, piece: &Piece<'_>) {
        if let Some((node, is_its_own)) = self.paths[piece.lane].pop() {
            add_piece(&mut self.tree.nodes[node].sum, piece, is_its_own);
            piece.delays.inspect(|delays| self.add_delays(node, delays, is_its_own));
        }
    }
}

pub type Tree = Nodes<Name, Account>;

impl Tree {
    pub fn absorb(&mut self, part: &StreamTree, rates: &Rates, tables: &Tables<'_>) {
        self.is_pruned |= part.tree.is_pruned;
        let mut merged = vec![0];
        for (number, node) in part.tree.nodes.iter().enumerate().skip(1) {
            let index = self.child(merged[node.parent], tables.name(Kind::Phase, node.phase).clone());
            self.nodes[index].sum.absorb(&rates.account(node.sum, part.delays.get(&number)));
            merged.push(index);
        }
    }

    pub fn roots(&self, trace: &Trace, ranks_by_what_is_sure: bool) -> Vec<TreeNode> {
        let mut children = vec![Vec::new(); self.nodes.len()];
        let take_sorted = |children: &mut Vec<Vec<TreeNode>>, index: usize| {
            let mut nodes = std::mem::take(&mut children[index]);
            nodes.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
            if ranks_by_what_is_sure {
                nodes.sort_by_key(|node| Reverse(node.parts.net_total_range_ns));
            }
            nodes
        };
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let (name, calls, inner) = (node.phase.clone(), node.sum.times.calls, take_sorted(&mut children, index));
            // Children whose net times were held at zero must still fit under their parent in a flame graph.
            let mut within = NetSum::default();
            inner.iter().for_each(|child| within.add_total(&child.parts));
            if node.sum.delays.total.hooks > 0 {
                within.add_self(&node.sum.parts(trace));
            }
            let (total_ns, self_ns, parts) = node.sum.figures(trace, within);
            let done = TreeNode { name, calls, total_ns, self_ns, parts, children: inner };
            children[node.parent].push(done);
        }
        take_sorted(&mut children, 0)
    }
}

/// Each phase's net total as the tree has it, which is short of the whole if the tree is pruned.
pub fn net_totals(roots: &[TreeNode]) -> HashMap<&Name, NetSum> {
    fn add<'a>(nodes: &'a [TreeNode], callers: &mut Vec<&'a Name>, sums: &mut HashMap<&'a Name, NetSum>) {
        for node in nodes {
            // In recursion, the outer call has the time already.
            if !callers.contains(&&node.name) {
                sums.entry(&node.name).or_default().add_total(&node.parts);
            }
            callers.push(&node.name);
            add(&node.children, callers, sums);
            callers.pop();
        }
    }
    let mut sums = HashMap::default();
    add(roots, &mut Vec::new(), &mut sums);
    sums
}
