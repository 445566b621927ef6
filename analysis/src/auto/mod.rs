//! What `run --auto` adds to its trace after the program's end.

mod measurement;
mod results;
mod untraceable;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_core::store::{DefinitionsFile, Paths};
use ppamltracer_core::{Binding, Clock, Options};
use ppamltracer_format::fact::{Command, Fact};
use ppamltracer_format::fit::FitNews;

use crate::error::{Error, Result};
use crate::fits::{self, FitState, RunningTotals};
use crate::trace::Trace;
pub use measurement::Measurement;
pub use results::remarks_in;

/// The counters' lane.
const LANE: &str = "samplers";

/// Records what the programs have left in `folder`, and the samplers' counters after each fit.
pub fn add_results(folder: &Path, base: &Path) -> Result<()> {
    let (facts, paths) = (results::facts_in(folder)?, Paths::new(base));
    let mut definitions = DefinitionsFile::new(paths.clone());
    let mut locked = definitions.lock()?;
    locked.note(facts.iter().map(Fact::note))?;
    // The lock keeps the other runs of a launch from counting the same fits.
    let trace = Trace::at(&paths)?;
    let mut new = Vec::from_iter(fits::entries(&trace).into_iter().zip(fits::rows(&trace)));
    new.retain(|((.., entry), row)| !entry.is_counted && row.state != FitState::Running);
    new.sort_by_key(|((.., entry), _)| fits::end_ns(entry));
    locked.note(new.iter().map(|((id, ..), _)| FitNews::Counted.note(*id)))?;
    drop(locked);

    let (mut totals, mut samples) = (RunningTotals::default(), Vec::new());
    for ((.., entry), row) in new {
        totals.add(&row);
        let since_zero = fits::end_ns(entry).saturating_add_signed(trace.zero_epoch_ns().unwrap_or(0).saturating_neg());
        samples.push((since_zero, totals.clone()));
    }
    samples.retain(|(_, totals)| !totals.0.is_empty());
    record(&samples, base, trace.definitions.journal.trace_id()).map_err(|error| Error::about(base, error))
}

/// Notes the command whose stages the summary gives, if the trace has any.
pub fn note_command(base: &Path, command: Command) -> Result<()> {
    let paths = Paths::new(base);
    let trace = Trace::at(&paths)?;
    if trace.has_automatic_stages() || trace.has_fits() {
        DefinitionsFile::new(paths).lock()?.note([Fact::Command(command).note()])?;
    }
    Ok(())
}

/// Each at its own time, so that the trace gets no longer.
fn record(samples: &[(u64, RunningTotals)], base: &Path, trace_id: u64) -> ppamltracer_core::Result<()> {
    let Some(&(first_ns, _)) = samples.first() else { return Ok(()) };
    let time = Arc::new(AtomicU64::new(first_ns));
    let options =
        Options::new().base(base).enabled(true).clock(Clock::Manual(time.clone())).binding(Binding::standing_in(LANE));
    let tracer = options.inherit(Some(trace_id))?;
    for (ns, totals) in samples {
        time.store(*ns, Ordering::Relaxed);
        totals.0.iter().try_for_each(|(name, &value)| tracer.counter(name)?.sample(value))?;
    }
    tracer.close()
}
