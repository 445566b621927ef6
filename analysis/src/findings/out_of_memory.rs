//! `memory`: a process has run out of memory, or its fit needs more than it may have.
//!
//! ```python
//! pm.compute_log_likelihood(idata)                                      # dies
//! pm.compute_log_likelihood(idata.sel(draw=slice(None, None, 10)))      # mended
//! ```

use std::collections::HashSet;

use ppamltracer_format::memory::{Forecast, Limit, LimitKind, Shortage, Step, StoredKind, Watched};

use super::case::in_brackets;
use super::finding::{Finding, FindingKind};
use super::storing_less;
use crate::fits::{FitRow, FitState};
use crate::memory::{Growth, Notes};
use crate::name::Name;
use crate::stages::RunStage;
use crate::words::{harmless, list, size};

/// A smaller part of a limit is not why it was reached.
const LEAST_PART: u64 = 10;

pub fn check(notes: &Notes, growth: &Growth, fits: &[FitRow]) -> Vec<Finding> {
    let (mut findings, mut told) = (Vec::new(), HashSet::new());
    let mut killed = Vec::from_iter(notes.watched.values().filter_map(|it| Some((it, it.killed_at?))));
    killed.sort_by_key(|(process, _)| process.pid);
    for (process, limit) in killed {
        let phase = growth.last_phases.get(&process.pid);
        let cause = killing(process, phase, limit);
        findings.push(explained(cause, process.pid, phase, Some(limit), (notes, growth, fits)));
        told.insert(process.pid);
    }
    for shortage in notes.shortages.iter().filter(|it| told.insert(it.pid)) {
        let phase = shortage.phase.as_ref().map(Name::new);
        let finding = explained(refusal(shortage), shortage.pid, phase.as_ref(), shortage.limit, (notes, growth, fits));
        findings.push(finding.at(&shortage.place));
    }
    // Some samplers abort when a request fails, and a fit that still runs can be stopped in time.
    let is_unfinished = |forecast: &&Forecast| {
        matches!(forecast.step, Step::Sampling)
            && fit_of(forecast, fits).is_some_and(|fit| fit.state != FitState::Finished)
    };
    let foreseen = notes.forecasts.iter().filter(is_unfinished).filter(|it| it.exceeded_limit().is_some());
    findings.extend(foreseen.filter(|it| told.insert(it.pid)).map(|it| about(shortfall(it), it, it.limit, fits)));
    findings
}

/// Such as "the cgroup's limit of 2.0 GB".
pub fn limit_in_words(limit: Limit) -> String {
    let bytes = size(limit.bytes);
    match limit.kind {
        LimitKind::Machine => format!("the machine's {bytes}"),
        LimitKind::Cgroup => format!("the cgroup's limit of {bytes}"),
        LimitKind::AddressSpace => format!("the limit of {bytes} from ulimit -v"),
        LimitKind::Data => format!("the limit of {bytes} from ulimit -d"),
    }
}

/// What a step needs, against the room that there was as it began, and what takes it.
pub fn shortfall(forecast: &Forecast) -> String {
    let subject = match forecast.step {
        Step::Sampling => "Sampling",
        Step::Loading => "Loading the draws of the fit",
        Step::LogLikelihood => "Computing the log-likelihoods",
        Step::Predictions => "Drawing the predictions",
    };
    let room = forecast.limit.map(|it| format!(", with {} free of {}", size(it.free_bytes), limit_in_words(it)));
    let variables = storing_less::largest(forecast).map(|it| {
        let what = match it.kind {
            StoredKind::LogLikelihood => "the log-likelihood of ",
            StoredKind::Prediction => "predictions of ",
            StoredKind::WarmUp => "the warm-up draws of ",
            StoredKind::Parameter | StoredKind::Deterministic => "",
        };
        format!("{} for {what}{}{}", size(it.bytes), harmless(&it.name), in_brackets(&it.place))
    });
    let stored: u64 = forecast.variables.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
    let copies = if forecast.growth_bytes / 5 > stored / 4 { ", and copies of that" } else { "" };
    let parts = list(variables).map(|parts| format!(". It stores {parts}{copies}"));
    let (at, needed) = (in_brackets(&forecast.place), size(forecast.growth_bytes));
    format!("{subject}{at} needs about {needed}{}{}.", room.unwrap_or_default(), parts.unwrap_or_default())
}

fn in_phase(phase: Option<&Name>) -> String {
    phase.map(|phase| format!(" in {}", harmless(&phase.quoted()))).unwrap_or_default()
}

fn killing(process: &Watched, phase: Option<&Name>, limit: Limit) -> String {
    let peak = process.peak_bytes.max(process.final_peak_bytes).map(|bytes| format!(", at {}", size(bytes)));
    format!(
        "The system killed {} (pid {}) for lack of memory{}{}, under {}.",
        harmless(&process.name),
        process.pid,
        in_phase(phase),
        peak.unwrap_or_default(),
        limit_in_words(limit)
    )
}

fn refusal(shortage: &Shortage) -> String {
    let request =
        shortage.wanted_bytes.map_or("a request".to_owned(), |bytes| format!("a request for {}", size(bytes)));
    let held = shortage.resident_bytes.map(|bytes| format!(" with {} in use", size(bytes)));
    format!(
        "Memory ran out{}{}: {request} failed{}{}.",
        in_phase(shortage.phase.as_ref().map(Name::new).as_ref()),
        in_brackets(&shortage.place),
        held.unwrap_or_default(),
        shortage.limit.map(|limit| format!(", under {}", limit_in_words(limit))).unwrap_or_default()
    )
}

/// Adds what held the memory: the step that it ran out in, or else the largest before, or else the phases that grew.
fn explained(
    cause: String,
    pid: u32,
    phase: Option<&Name>,
    limit: Option<Limit>,
    (notes, growth, fits): (&Notes, &Growth, &[FitRow]),
) -> Finding {
    let is_large = |it: &&Forecast| it.limit.is_some_and(|limit| it.growth_bytes >= limit.free_bytes / LEAST_PART);
    let forecasts = || notes.forecasts.iter().filter(|it| it.pid == pid).filter(is_large);
    let is_current = |forecast: &&Forecast| match phase.and_then(RunStage::of_phase) {
        Some(RunStage::LogLikelihoods) => forecast.step == Step::LogLikelihood,
        Some(RunStage::Predictions) => forecast.step == Step::Predictions,
        Some(RunStage::Conversion) => matches!(forecast.step, Step::Sampling | Step::Loading),
        _ => fit_of(forecast, fits).is_some_and(|fit| fit.state != FitState::Finished),
    };
    if let Some(forecast) = forecasts().rfind(is_current) {
        return about(
            format!("{cause} {}", shortfall(&Forecast { limit: None, ..forecast.clone() })),
            forecast,
            limit,
            fits,
        );
    }
    if let Some(forecast) = forecasts().filter(|it| it.step != Step::Loading).max_by_key(|it| it.growth_bytes) {
        let earlier = shortfall(&Forecast { limit: None, ..forecast.clone() });
        return about(format!("{cause} An earlier step holds much of it. {earlier}"), forecast, limit, fits);
    }
    let mut phases = Vec::from_iter(&growth.by_phase);
    phases.sort_by(|a, b| b.1.cmp(a.1).then(a.0.cmp(b.0)));
    let most = phases.first().map_or(0, |(_, bytes)| **bytes);
    let large = phases.iter().filter(|(_, bytes)| **bytes >= most / LEAST_PART);
    let rises = list(large.map(|(phase, bytes)| format!("{}{}", size(**bytes), in_phase(Some(phase)))));
    let rises = rises.map(|rises| format!(" The peak rose by {rises}."));
    let remedy = "Work on less data at a time, or free what is no longer needed; otherwise the run needs more memory.";
    fatal(cause + &rises.unwrap_or_default(), remedy.to_owned())
}

fn fit_of<'a>(forecast: &Forecast, fits: &'a [FitRow]) -> Option<&'a FitRow> {
    fits.iter().find(|fit| Some(fit.began_ns) == forecast.fit_began_ns)
}

fn about(message: String, forecast: &Forecast, limit: Option<Limit>, fits: &[FitRow]) -> Finding {
    let free_bytes = forecast.limit.or(limit).map_or(0, |limit| limit.free_bytes);
    let finding = Finding {
        fit: fit_of(forecast, fits).map(|fit| fit.name.clone()),
        parameters: storing_less::names(storing_less::largest(forecast)),
        ..fatal(message, storing_less::remedy(forecast, free_bytes))
    };
    finding.at(&forecast.place)
}

fn fatal(message: String, remedy: String) -> Finding {
    Finding { casts_doubt: true, ..Finding::new(FindingKind::Memory, message, remedy) }
}
