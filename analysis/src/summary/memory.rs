//! Joins what the streams and the journal say of memory.

use std::collections::HashMap;

use super::rows::PhaseRow;
use super::tally::Tally;
use crate::memory::{Growth, Notes, Peak, SeenRises};
use crate::trace::Trace;

pub struct Memory {
    pub notes: Notes,
    /// By writer.
    pub peaks: HashMap<u32, Peak>,
    pub growth: Growth,
}

impl Memory {
    pub fn of(trace: &Trace, tally: &Tally) -> Self {
        let (notes, nothing) = (Notes::of(trace), SeenRises::default());
        let (mut peaks, mut growth) = (HashMap::new(), Growth::default());
        // After `exec`, what `run` has seen of a process is its last program's.
        let last_writers =
            HashMap::<_, _>::from_iter(trace.writers.iter().map(|(id, it)| ((&it.entry.host, it.entry.pid), id)));
        for (id, writer) in &trace.writers {
            let (host, pid, seen) = (&writer.entry.host, writer.entry.pid, tally.rises.get(id).unwrap_or(&nothing));
            let in_usage = tally.usage.get(id).and_then(|usage| usage.peak_bytes);
            let told_bytes = in_usage.max(seen.most_bytes()).max(writer.entry.first_peak_bytes);
            let watched = notes.process(host, pid).filter(|_| last_writers[&(host, pid)] == id);
            let peak = Peak::of_writer(writer, told_bytes, watched);
            growth.add_writer(writer, seen, peak, |name| tally.phases.contains_key(name));
            peaks.insert(*id, peak);
        }
        Self { notes, peaks, growth }
    }

    pub fn add_growth(&self, trace: &Trace, span: Option<(u64, u64)>, phases: &mut [PhaseRow]) {
        // Nothing says when in a gap a rise fell, so a stretch of time has no figure.
        let is_uncut = trace.narrowing.as_ref().zip(span).is_none_or(|(it, span)| it.clip(span) == Some(span));
        let is_measured = trace.writers.values().any(|writer| writer.entry.first_peak_bytes.is_some());
        let by_phase = self.growth.by_phase();
        for phase in phases.iter_mut().filter(|phase| is_uncut && !self.growth.unknown.contains(&phase.name)) {
            phase.peak_growth_bytes = by_phase.get(&phase.name).copied().or(is_measured.then_some(0));
        }
    }
}
