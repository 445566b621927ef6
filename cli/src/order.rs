//! `--sort`.

use std::cmp::Reverse;
use std::collections::HashMap;

use clap::ValueEnum;
use ppamltracer_analysis::{Name, PhaseRow, Summary, TimeParts, TreeNode};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Order {
    Total,
    #[value(name = "self")]
    Own,
    Calls,
    NetSelf,
    Cpu,
    Mean,
    P50,
    P95,
    P99,
    Max,
    Name,
}

impl Order {
    /// The figures that a phase also has on one lane, and under one caller.
    fn of_sums(self, calls: u64, total_ns: u64, self_ns: u64, parts: &TimeParts) -> Option<u64> {
        match self {
            Self::Total => Some(total_ns),
            Self::Own => Some(self_ns),
            Self::Calls => Some(calls),
            Self::NetSelf => Some(parts.net_self_range_ns[0]),
            Self::Cpu => parts.cpu_ns,
            _ => None,
        }
    }

    fn of_phase(self, phase: &PhaseRow) -> Option<u64> {
        match self {
            Self::Mean => Some(phase.durations?.mean_ns),
            Self::P50 => Some(phase.durations?.p50_ns),
            Self::P95 => Some(phase.durations?.p95_ns),
            Self::P99 => Some(phase.durations?.p99_ns),
            Self::Max => Some(phase.durations?.max_ns),
            _ => self.of_sums(phase.calls, phase.total_ns, phase.self_ns, &phase.parts),
        }
    }

    /// The largest comes first. Where a view lacks the figure, it follows the table of phases.
    pub fn apply(self, summary: &mut Summary) {
        match self {
            Self::Name => summary.phases.sort_by(|a, b| a.name.cmp(&b.name)),
            _ => summary.phases.sort_by_key(|phase| Reverse(self.of_phase(phase))),
        }
        let ranks = HashMap::<&Name, usize>::from_iter(summary.phases.iter().map(|phase| &phase.name).zip(0..));
        let key = |name: &Name, calls, total_ns, self_ns, parts: &TimeParts| {
            (Reverse(self.of_sums(calls, total_ns, self_ns, parts)), ranks.get(name).copied())
        };
        let mut siblings: Vec<&mut Vec<TreeNode>> = summary.tree.iter_mut().collect();
        while let Some(nodes) = siblings.pop() {
            nodes.sort_by_key(|it| key(&it.name, it.calls, it.total_ns, it.self_ns, &it.parts));
            siblings.extend(nodes.iter_mut().map(|node| &mut node.children));
        }
        for lane in summary.lanes.iter_mut().flatten() {
            lane.phases.sort_by_key(|it| key(&it.name, it.calls, it.total_ns, it.self_ns, &it.parts));
        }
        summary.by.iter_mut().for_each(|by| by.phases.sort_by_key(|phase| ranks.get(&phase.name).copied()));
    }
}
