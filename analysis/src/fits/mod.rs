//! A trace's runs of samplers, from what their writers have reported.

mod convergence;
mod cost;
mod counters;
mod live;
mod rows;

use std::collections::HashMap;

use ppamltracer_format::fit::{ChainEntry, FitEntry, FitId};

pub use cost::{SampleCost, covered_ns};
pub use counters::{RunningTotals, counter};
pub use rows::{ChainRow, Concern, FitRow, FitState, Stage, StoredRow};

use crate::name::Name;
use crate::trace::{Fate, Trace, Writer};

/// All fits with their writers, in the order in which they began.
pub fn entries(trace: &Trace) -> Vec<(FitId, &Writer, &FitEntry)> {
    let mut all = Vec::new();
    for (&id, writer) in &trace.writers {
        all.extend(writer.entry.fits.iter().map(|(&number, fit)| (FitId { writer: id, number }, writer, fit)));
    }
    all.sort_by_key(|(.., fit)| fit.began_ns);
    all
}

/// In that order too.
pub fn rows(trace: &Trace) -> Vec<FitRow> {
    let (entries, mut namesakes) = (entries(trace), HashMap::new());
    let mut rows = Vec::new();
    for (rank, &(id, writer, fit)) in (1..).zip(&entries) {
        let name = fit.name.clone().unwrap_or_else(|| format!("fit {rank}"));
        let count = namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if *count == 1 { name } else { format!("{name} #{count}") };
        rows.push(row(Name::new(name), id.writer, fit, writer.fate));
    }
    let mut paused = HashMap::<u32, Vec<_>>::new();
    for row in rows.iter_mut().filter(|row| row.evidence.has_paused) {
        paused.entry(row.writer).or_default().push(&mut row.stretches);
    }
    paused.into_values().for_each(cost::put_in_turn);
    let running = entries.iter().zip(&mut rows).filter(|(_, row)| row.state == FitState::Running);
    live::add_outlook(trace, running.map(|(&(_, writer, fit), row)| (&writer.entry, fit, row)));
    rows
}

fn state_of(fit: &FitEntry, fate: Fate) -> FitState {
    let is_short = |chain: &ChainEntry| chain.state.planned_iterations.is_some() && !chain.state.is_complete();
    let is_complete = !fit.chains.is_empty() && fit.chains.iter().all(|chain| chain.state.is_complete());
    match (fit.last_end(), fate) {
        (Some(end), _) if end.has_failed => FitState::Failed,
        (Some(_), _) if fit.chains.iter().any(is_short) => FitState::Interrupted,
        (Some(_), _) => FitState::Finished,
        (None, Fate::Running) => FitState::Running,
        (None, Fate::Closed) if is_complete => FitState::Finished,
        (None, Fate::Closed) => FitState::Interrupted,
        (None, Fate::Died { .. }) => FitState::Killed,
    }
}

/// The sum over the chains that have begun, if all of those have the figure.
fn total<'a>(chains: impl Iterator<Item = &'a ChainEntry>, figure: fn(&ChainEntry) -> Option<u64>) -> Option<u64> {
    let begun = chains.filter(|chain| chain.state.sampler_ns.is_some());
    begun.map(figure).reduce(|sum, more| Some(sum?.saturating_add(more?)))?
}

/// The same for a time, in which chains that advance in step count once.
fn total_ns(fit: &FitEntry, figure: fn(&ChainEntry) -> Option<u64>) -> Option<u64> {
    total(fit.chains.iter().filter(|chain| !chain.is_in_step), figure)
}

fn row(name: Name, writer: u32, fit: &FitEntry, fate: Fate) -> FitRow {
    let diagnosis = fit.last_end().map(|end| end.diagnosis.clone()).unwrap_or_default();
    let (file, line) = fit.place.as_ref().map(|(file, line)| (Name::new(file), *line)).unzip();
    let state = state_of(fit, fate);
    // Evidence that cannot be read only costs the findings that need it.
    let evidence = fit.last_end().and_then(|end| serde_json::from_str(end.evidence.as_ref()?).ok());
    let mut row = FitRow {
        name,
        library: fit.library.as_ref().map(Name::new),
        file,
        line,
        state,
        wall_ns: end_ns(fit).saturating_sub(fit.began_ns),
        sampler_ns: total_ns(fit, |chain| chain.state.sampler_ns),
        warm_up_ns: total_ns(fit, |chain| chain.state.warm_up_ns),
        sampling_ns: total_ns(fit, |chain| chain.state.sampling_ns.or(chain.state.warm_up_ns.and(Some(0)))),
        gradients: total(fit.chains.iter(), |chain| chain.state.gradients),
        gradient_ns: total_ns(fit, |chain| chain.state.gradient_ns),
        divergences: total(fit.chains.iter(), |chain| chain.state.divergences),
        max_depth_draws: total(fit.chains.iter(), |chain| chain.state.max_depth_draws),
        ess_bulk: diagnosis.ess_bulk,
        ess_tail: diagnosis.ess_tail,
        r_hat: diagnosis.r_hat,
        worst_parameter: diagnosis.worst_parameter.map(Name::new),
        converged: None,
        sample_cost: None,
        stores: Vec::new(),
        forecast_bytes: None,
        began_ns: fit.began_ns,
        resident_bytes: fit.resident_bytes,
        chains: fit.chains.iter().map(|chain| chain_row(chain, state)).collect(),
        writer,
        has_chains_in_step: fit.chains.iter().any(|chain| chain.is_in_step),
        stretches: cost::stretches(fit),
        evidence: evidence.unwrap_or_default(),
    };
    row.converged = has_converged(&row);
    let gradients = row.gradients.zip(row.gradient_ns);
    row.sample_cost = row.sampler_ns.zip(row.ess_bulk).and_then(|(ns, ess)| SampleCost::of(fit, ns, gradients, ess));
    row
}

fn has_converged(fit: &FitRow) -> Option<bool> {
    match fit.ess_bulk.zip(fit.r_hat) {
        Some((ess, r_hat)) => Some(fit.limits()).map(|limits| ess >= limits.ess && r_hat <= limits.r_hat),
        // Without figures, a parameter is named only if its draws are not finite.
        None => fit.worst_parameter.as_ref().map(|_| false),
    }
}

/// The tick of the last report in a fit that has not ended. Some samplers have no calls until they are done.
pub fn last_tick_of_unended(trace: &Trace) -> Option<u64> {
    let unended = entries(trace).into_iter().filter(|(.., fit)| fit.last_end().is_none());
    let since_zero_ns =
        unended.map(|(.., fit)| end_ns(fit)).max()?.checked_add_signed(trace.zero_epoch_ns()?.checked_neg()?)?;
    u64::try_from(u128::from(since_zero_ns) * u128::from(trace.ticks_per_second) / 1_000_000_000).ok()
}

/// Its chains' last sign of life, in nanoseconds since 1970.
pub fn end_ns(fit: &FitEntry) -> u64 {
    fit.chains.iter().filter_map(|chain| chain.state.reported_ns).fold(fit.began_ns, u64::max)
}

fn chain_row(ChainEntry { name, state, .. }: &ChainEntry, fit: FitState) -> ChainRow {
    let stage = if state.is_complete() || fit == FitState::Finished {
        Stage::Done
    } else if state.reported_ns.is_none() {
        Stage::Waiting
    } else if state.is_warming_up() {
        Stage::WarmUp
    } else {
        Stage::Sampling
    };
    ChainRow {
        name: Name::new(name),
        stage,
        iterations: state.iterations,
        planned_iterations: state.planned_iterations,
        warm_up_iterations: state.planned_warm_up,
        gradients: state.gradients,
        gradients_per_draw: state.gradients_per_draw,
        divergences: state.divergences,
        max_depth_draws: state.max_depth_draws,
        step_size: state.step_size,
        e_bfmi: state.e_bfmi,
        sampler_ns: state.sampler_ns,
        warm_up_ns: state.warm_up_ns,
        sampling_ns: state.sampling_ns,
        remaining_ns: (stage == Stage::Done).then_some([0, 0]),
        concern: None,
    }
}
