//! The memory of the run as a whole.

use std::collections::{BTreeSet, HashMap};

use ppamltracer_core::store::host_name;
use ppamltracer_fits::{ProcessMemory, Share, children_of, memory_limit};
use ppamltracer_format::memory::{Limit, MemoryHistory};
use serde::Serialize;

use super::growth::SeenRises;
use super::notes::Notes;
use crate::trace::{Fate, Trace};

/// What the job's processes have used together.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RunMemory {
    /// Their most resident memory, with shared pages counted once. Without `run`, only one process alone has it.
    pub peak_memory_bytes: Option<u64>,
    /// The tightest limit on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<Limit>,
    /// For the page.
    #[serde(skip)]
    pub chart: Option<MemoryChart>,
}

/// Memory over the run.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryChart {
    /// It shows the largest process's peak so far, since nobody has watched the job.
    is_of_peaks: bool,
    /// Nanoseconds since the trace's first time, and bytes.
    points: Vec<(i64, u64)>,
}

impl RunMemory {
    /// `peaks` has that of each process, and `origin` is the trace's first tick.
    pub(crate) fn of(
        trace: &Trace,
        notes: &Notes,
        peaks: &[Option<u64>],
        seen: &HashMap<u32, SeenRises>,
        origin: u64,
    ) -> Self {
        let of_peaks = || chart_of_peaks(trace, seen, origin);
        // A program may have set a limit of its own.
        let in_programs = notes.forecasts.iter().map(|it| it.limit).chain(notes.shortages.iter().map(|it| it.limit));
        let memory_limit = in_programs.chain(notes.jobs.iter().map(|it| it.limit)).flatten().min_by_key(|it| it.bytes);
        // Several runs in one trace may have overlapped, or not.
        let [job] = &notes.jobs[..] else {
            let peak_memory_bytes = if let [only] = peaks { *only } else { None };
            return Self { peak_memory_bytes, memory_limit, chart: of_peaks() };
        };
        Self {
            peak_memory_bytes: peaks.iter().copied().fold(Some(job.peak_bytes).filter(|&it| it > 0), Option::max),
            memory_limit,
            chart: chart_of_job(trace, job, origin).or_else(of_peaks),
        }
    }

    /// What the running programs on this host and their descendants have now, and their limit.
    pub(crate) fn now(trace: &Trace) -> Option<(u64, Option<Limit>)> {
        let host = host_name();
        let running = trace.writers.values().filter(|it| it.fate == Fate::Running && it.entry.host == host);
        // The command follows programs that have no tracer, and its own parent is no part of the job.
        let running = running.filter(|it| it.entry.pid != 0);
        let (mut to_visit, mut pids) = (Vec::from_iter(running.map(|it| it.entry.pid)), BTreeSet::new());
        let limit = memory_limit(*to_visit.first()?, true);
        while let Some(pid) = to_visit.pop() {
            if pids.insert(pid) {
                to_visit.extend(children_of(pid).unwrap_or_default());
            }
        }
        let bytes = |&pid| {
            if pids.len() == 1 { Some(ProcessMemory::of(pid)?.resident) } else { Some(Share::of(pid)?.proportional) }
        };
        Some((pids.iter().filter_map(bytes).reduce(u64::saturating_add)?, limit))
    }
}

fn chart_of_job(trace: &Trace, job: &MemoryHistory, origin: u64) -> Option<MemoryChart> {
    let began_ns = i64::try_from(job.began_ns).ok()?.saturating_sub(trace.zero_epoch_ns()?);
    let began_ns = began_ns.saturating_sub_unsigned(trace.to_ns(origin));
    let time = |step: u64| began_ns.saturating_add_unsigned(step.saturating_mul(job.step_ns));
    let points = Vec::from_iter((0..).map(time).zip(job.steps.iter().copied()).filter(|&(ns, _)| ns >= 0));
    (points.len() > 2).then_some(MemoryChart { is_of_peaks: false, points })
}

fn chart_of_peaks(trace: &Trace, seen: &HashMap<u32, SeenRises>, origin: u64) -> Option<MemoryChart> {
    let largest = seen.values().max_by_key(|it| it.most_bytes())?;
    let mut rises = Vec::from_iter(largest.rises.iter().map(|(tick, _, rise)| (*tick, *rise)));
    rises.sort_by_key(|&(tick, rise)| (tick, rise.to_bytes));
    let mut points = vec![(0, rises.first()?.1.from_bytes)];
    for (tick, rise) in rises {
        if points.last().is_some_and(|&(_, bytes)| rise.to_bytes > bytes) {
            points.push((trace.to_ns(tick.saturating_sub(origin)).try_into().ok()?, rise.to_bytes));
        }
    }
    Some(MemoryChart { is_of_peaks: true, points })
}
