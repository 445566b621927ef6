//! The rows of the main tables.

use serde::Serialize;

use super::distribution::{Distribution, or_nulls};
use super::parts::TimeParts;
use crate::name::Name;

/// One phase over all lanes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PhaseRow {
    /// Its name.
    pub name: Name,
    /// Every start, recursive ones included.
    pub calls: u64,
    /// Those that the trace has one by one: all, unless a size budget has folded some into figures.
    pub kept_calls: u64,
    /// Calls that were never stopped.
    pub unfinished: u64,
    /// Time during which it was open on a lane, recursion counted once, summed over lanes.
    pub total_ns: u64,
    /// The same, less the time in nested calls.
    pub self_ns: u64,
    /// What those two consist of.
    #[serde(flatten)]
    pub parts: TimeParts,
    /// How far its process's peak memory rose while it was the innermost call, summed over the processes. `None` where that
    /// was not measured, and for a stretch of time.
    pub peak_growth_bytes: Option<u64>,
    /// The duration of the call that started first. `None` for a stretch of folded calls, like the next.
    pub first_ns: Option<u64>,
    /// The durations of its calls.
    #[serde(flatten, serialize_with = "or_nulls")]
    pub durations: Option<Distribution>,
    /// The file in which it was created.
    pub file: Option<Name>,
    /// The line at which it was created.
    pub line: Option<u32>,
    /// The metrics that an OTF2 archive has with each enter and leave, unless a stretch of time is selected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<PhaseMetric>,
}

/// What a running total, such as of cycles, has grown by in a phase's calls.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PhaseMetric {
    /// The metric.
    pub name: Name,
    /// With recursion counted once.
    pub total: f64,
    /// The same, less that in nested calls.
    #[serde(rename = "self")]
    pub own: f64,
}

/// A process that has written to the trace, whatever the selection.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessRow {
    /// What its first lane is called.
    pub name: Name,
    /// Its process id.
    pub pid: u32,
    /// Its host's name.
    pub host: Name,
    /// What all its threads have used since it opened the tracer, in phases or not.
    pub cpu_ns: Option<u64>,
    /// The same for the children that it has waited for, other than those that have rows of their own.
    pub children_cpu_ns: u64,
    /// Its most resident memory. `None` if it has died while nobody watched it.
    pub peak_memory_bytes: Option<u64>,
    /// The least that this can be.
    pub least_peak_memory_bytes: Option<u64>,
    /// It has no tracer, and is known only as the process of a chain.
    #[serde(skip)]
    pub is_only_a_chain: bool,
}

impl ProcessRow {
    /// The sum of its two CPU times.
    pub fn cpu_with_children_ns(&self) -> Option<u64> {
        self.cpu_ns.map(|ns| ns.saturating_add(self.children_cpu_ns))
    }
}

/// One counter over all lanes. The mean, minimum and maximum leave out NaN.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CounterRow {
    /// Its name.
    pub name: Name,
    /// How many samples it has.
    pub samples: u64,
    /// The smallest.
    pub min: f64,
    /// Their mean.
    pub mean: f64,
    /// The largest.
    pub max: f64,
    /// The latest.
    pub last: f64,
    /// The sum of each process's latest.
    pub last_sum: f64,
}
