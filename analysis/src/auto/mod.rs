//! Adds the results of `run --auto` to its trace. That happens after the program's end, so the work is in none of its times.

mod diagnostics;
mod results;
mod untraceable;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_core::store::{DefinitionsFile, Paths, TraceEntry, since_zero};
use ppamltracer_core::{Clock, Options};
use ppamltracer_format::finding::Finding;

use crate::error::{Error, Result};
use crate::summary::counter;
pub use results::remarks_in;
use results::{Fit, Results};

/// The counters' lane.
const LANE: &str = "samplers";

/// Each counter's value after each fit, and when that was.
type Samples = Vec<(u64, BTreeMap<&'static str, f64>)>;

/// Records what the samplers have left in `folder`: counters for the whole program after each fit, and figures that have no
/// place on the timeline.
pub fn add_results(folder: &Path, base: &Path) -> Result<()> {
    let Results { fits, mut findings } = Results::read(folder)?;
    if fits.is_empty() && findings.is_empty() {
        return Ok(());
    }
    let samples = accumulate(&fits, &mut findings)?;
    let mut definitions = DefinitionsFile::new(Paths::new(base));
    let trace = {
        let mut locked = definitions.lock()?;
        locked.note(findings.iter().map(Finding::note))?;
        locked.journal().trace.clone()
    };
    trace.map_or(Ok(()), |trace| record(&samples, base, &trace)).map_err(|error| Error::about(base, error))
}

fn accumulate(fits: &[Fit], findings: &mut Vec<Finding>) -> Result<Samples> {
    let (mut so_far, mut samples, mut undiagnosed) = (BTreeMap::new(), Samples::new(), 0);
    let has_draws = fits.iter().any(Fit::has_draws);
    for fit in fits {
        let diagnostics = fit.diagnose()?;
        undiagnosed += usize::from(diagnostics.is_none() && fit.has_sampled && has_draws);
        let parts = [
            (counter::SAMPLER_SECONDS, Some(fit.seconds)),
            (counter::GRADIENTS, fit.gradients.map(|count| count as f64)),
            (counter::GRADIENT_SECONDS, fit.gradients.map(|_| fit.gradient_seconds)),
            (counter::DIVERGENCES, fit.divergences.map(|count| count as f64)),
            (counter::ESS_BULK, diagnostics.map(|it| it.ess_bulk)),
            (counter::ESS_TAIL, diagnostics.map(|it| it.ess_tail)),
        ];
        for (name, part) in parts {
            part.into_iter().for_each(|part| *so_far.entry(name).or_insert(0.0) += part);
        }
        if let Some(diagnostics) = diagnostics {
            let worst = so_far.entry(counter::R_HAT).or_insert(diagnostics.r_hat);
            *worst = worst.max(diagnostics.r_hat);
        }
        samples.push((fit.end_ns, so_far.clone()));
    }
    findings.extend((undiagnosed > 0).then(|| {
        let cause = "their draws were not kept, are too few, never move or are not finite";
        Finding::Remark(format!("{undiagnosed} of the {} fits add no effective samples: {cause}", fits.len()))
    }));
    Ok(samples)
}

/// Each at its own time, so that the trace gets no longer.
fn record(samples: &Samples, base: &Path, trace: &TraceEntry) -> ppamltracer_core::Result<()> {
    let Some(&(first_ns, _)) = samples.first() else { return Ok(()) };
    let time = Arc::new(AtomicU64::new(since_zero(trace, first_ns)));
    let options = Options::new().base(base).enabled(true).clock(Clock::Manual(time.clone())).standing_in(LANE);
    let tracer = options.inherit(Some(trace.id))?;
    for (ns, values) in samples {
        time.store(since_zero(trace, *ns), Ordering::Relaxed);
        values.iter().try_for_each(|(name, &value)| tracer.counter(name)?.sample(value))?;
    }
    tracer.close()
}
