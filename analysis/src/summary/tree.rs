//! The call tree of all streams, by name.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use ppamltracer_engine::{CallTree, Tree, slot};
use ppamltracer_format::definitions::Kind;
use serde::Serialize;

use super::parts::{Account, NetSum, Rates, TimeParts};
use crate::indexes::Tables;
use crate::name::Name;
use crate::trace::Trace;

/// Calls beyond this count as their caller's own time. JSON parsers refuse much deeper nesting.
pub const MAX_LEVELS: usize = 50;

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
    /// A size budget may have hidden a call between these and their parent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_caller_unknown: bool,
    /// What they called, the largest total first.
    pub children: Vec<TreeNode>,
}

impl TreeNode {
    /// What follows its name in a format that has no other way to say that a figure is uncertain. It is usually empty.
    pub(crate) fn caveat(&self) -> &'static str {
        match (self.is_caller_unknown, self.parts.is_self_a_bound) {
            (true, true) => " (caller unknown, self time at most)",
            (true, false) => " (caller unknown)",
            (false, true) => " (self time at most)",
            (false, false) => "",
        }
    }
}

#[derive(Default)]
pub struct NamedTree {
    /// Its phases are indexes into `names`, which are much quicker to look up.
    tree: Tree<usize, Account>,
    names: Vec<Name>,
    indexes: HashMap<Name, usize>,
    /// The nodes whose callers are unknown.
    orphans: HashSet<usize>,
    pub is_pruned: bool,
}

impl NamedTree {
    pub fn absorb(&mut self, part: &CallTree, rates: &Rates, tables: &Tables<'_>) {
        self.is_pruned |= part.tree.is_pruned;
        let (mut merged, mut phases) = (vec![0], Vec::<Option<usize>>::new());
        for node in &part.tree.nodes[1..] {
            let phase = *slot(&mut phases, node.phase)
                .get_or_insert_with(|| self.index_of(tables.name(Kind::Phase, node.phase)));
            merged.push(self.tree.child(merged[node.parent], phase));
        }
        // A large tree does not fit in the processor's cache, so its nodes are visited in the order of their addresses.
        let mut in_order = Vec::from_iter(merged.into_iter().zip(&part.tree.nodes).skip(1));
        in_order.sort_unstable_by_key(|&(index, _)| index);
        for (index, node) in in_order {
            self.tree.nodes[index].sum.absorb(&rates.account(&node.sum));
        }
    }

    fn index_of(&mut self, phase: &Name) -> usize {
        *self.indexes.entry(phase.clone()).or_insert_with(|| {
            self.names.push(phase.clone());
            self.names.len() - 1
        })
    }

    /// `is_caller_unknown` is given a node's phase, its total, and the phases around it from the innermost.
    pub fn mark_doubts(
        &mut self,
        is_self_a_bound: impl Fn(&Name) -> bool,
        is_caller_unknown: impl Fn(&Name, u64, &[&Name]) -> bool,
    ) {
        for index in 1..self.tree.nodes.len() {
            let (nodes, mut around) = (&self.tree.nodes, Vec::new());
            let (name, mut outer) = (&self.names[nodes[index].phase], nodes[index].parent);
            while outer != 0 {
                around.push(&self.names[nodes[outer].phase]);
                outer = nodes[outer].parent;
            }
            if is_caller_unknown(name, nodes[index].sum.times.total, &around) {
                self.orphans.insert(index);
            }
            self.tree.nodes[index].sum.is_self_a_bound = is_self_a_bound(name);
        }
    }

    pub fn roots(&self, trace: &Trace, ranks_by_what_is_sure: bool) -> Vec<TreeNode> {
        let mut children = vec![Vec::new(); self.tree.nodes.len()];
        let take_sorted = |children: &mut Vec<Vec<TreeNode>>, index: usize| {
            let mut nodes = std::mem::take(&mut children[index]);
            nodes.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
            if ranks_by_what_is_sure {
                nodes.sort_by_key(|node| Reverse(node.parts.net_total_range_ns));
            }
            nodes
        };
        for (index, node) in self.tree.nodes.iter().enumerate().skip(1).rev() {
            let (name, calls, inner) =
                (self.names[node.phase].clone(), node.sum.times.calls, take_sorted(&mut children, index));
            // Children whose net times were held at zero must still fit under their parent in a flame graph.
            let mut within = NetSum::default();
            inner.iter().for_each(|child| within.add_total(&child.parts));
            if node.sum.delays.total.hooks > 0 {
                within.add_self(&node.sum.parts(trace));
            }
            let (total_ns, self_ns, parts) = node.sum.figures(trace, within);
            let is_caller_unknown = self.orphans.contains(&index);
            let done = TreeNode { name, calls, total_ns, self_ns, parts, is_caller_unknown, children: inner };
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
