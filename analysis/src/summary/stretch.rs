//! The figures of a stretch of time in which calls are folded. Slices have each phase's calls and times, and no more.

use ppamltracer_engine::folds::Folded;
use ppamltracer_engine::{Cell, Figures, Sums, Times, slot};

use crate::trace::Trace;

/// Those of the slices that meet the selection, all on the first lane. `None` unless it reaches into folded calls.
pub fn from_slices(trace: &Trace, folded: &Folded) -> Option<Figures> {
    let (narrowing, slices, (_, last)) = (trace.narrowing.as_ref()?, &folded.slices, folded.figures.span?);
    let ticks = &narrowing.ticks;
    if ticks.is_empty() || ticks.end <= folded.whole.until || narrowing.clip(folded.figures.span?).is_none() {
        return None;
    }
    let indexes = slices.index_at(ticks.start)..slices.index_at(ticks.end - 1) + 1;
    let mut figures = Figures { span: folded.figures.span, ..Figures::default() };
    for (phase, series) in slices.phases.iter().enumerate() {
        let slice = series.joined(indexes.clone());
        let calls = slice.started.count.saturating_add(slice.carried_in);
        let times = Times { calls, total: slice.total, own: slice.own, ..Times::default() };
        figures.cells.push(Cell { lane: 0, phase, sums: Sums { times, delays: None } });
    }
    // An unfinished call lasts until its stream's end.
    for whole in folded.figures.cells.iter().filter(|_| ticks.contains(&last)) {
        if let Some(Cell { sums: Sums { times, .. }, .. }) = figures.cells.get_mut(whole.phase) {
            times.unfinished = times.unfinished.saturating_add(whole.sums.times.unfinished).min(times.calls);
        }
    }
    for (&(counter, _), series) in &slices.counters {
        slot(&mut figures.counters, counter).absorb(series.joined(indexes.clone()).all);
    }
    Some(figures)
}
