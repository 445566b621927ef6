//! The call tree of all streams, by name.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use ppamltracer_engine::{CallTree, Tree, slot};
use ppamltracer_format::definitions::Kind;
use serde::Serialize;

use super::parts::{Account, NetSum, Rates, TimeParts, is_doubtful};
use super::split_nesting::Doubt;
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
    /// These seem outermost only because a size budget may have hidden their callers.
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

    /// A phase whose callers are in doubt would have too few calls on each path, so it becomes one outermost node, with the
    /// account that `phase_of` gives. Another outermost node may consist of just the few calls that lack their callers.
    pub fn apply_doubt<'a>(&mut self, doubt: &Doubt, phase_of: impl Fn(&Name) -> Option<&'a Account>) {
        let (old, mut places) = (std::mem::take(&mut self.tree), vec![0]);
        for node in &old.nodes[1..] {
            let name = &self.names[node.phase];
            let lacks_callers = |account: &Account| {
                doubt.caller.get(name).is_some_and(|&ticks| is_doubtful(ticks, account.times.total))
            };
            let whole = phase_of(name).filter(|phase| lacks_callers(phase));
            let index = self.tree.child(if whole.is_some() { 0 } else { places[node.parent] }, node.phase);
            let account = &mut self.tree.nodes[index].sum;
            match whole {
                Some(whole) => *account = *whole,
                None => account.absorb(&node.sum),
            }
            account.is_self_a_bound = phase_of(name).is_some_and(|phase| phase.is_self_a_bound);
            if whole.is_some() || (node.parent == 0 && lacks_callers(&node.sum)) {
                self.orphans.insert(index);
            }
            places.push(index);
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
