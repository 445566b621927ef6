//! `memory`: a process has run out of memory, or its fit needs more than it may have.
//!
//! ```python
//! pm.compute_log_likelihood(idata)                                      # dies
//! pm.compute_log_likelihood(idata.sel(draw=slice(None, None, 10)))      # mended
//! ```

use std::collections::HashSet;

use ppamltracer_format::memory::{Forecast, ForecastStage, Limit, LimitKind, Shortage, StoredKind, Watched};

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

/// How one process has run out.
struct Exhaustion<'a> {
    pid: u32,
    /// The sentence on that.
    cause: String,
    phase: Option<Name>,
    limit: Option<Limit>,
    /// What it had then, and what more it asked for.
    resident_bytes: Option<u64>,
    wanted_bytes: Option<u64>,
    notes: &'a Notes,
    fits: &'a [FitRow],
}

pub fn check(notes: &Notes, growth: &Growth, fits: &[FitRow]) -> Vec<Finding> {
    let (mut findings, mut told) = (Vec::new(), HashSet::new());
    let mut killed = Vec::from_iter(notes.watched.values().filter_map(|it| Some((it, it.killed_at?))));
    killed.sort_by_key(|(process, _)| process.pid);
    for (process, limit) in killed {
        let (pid, phase) = (process.pid, growth.last_phases.get(&process.pid).cloned());
        let (cause, resident_bytes) =
            (killing(process, phase.as_ref(), limit), process.peak_bytes.max(process.final_peak_bytes));
        let limit = Some(limit);
        findings.push(
            Exhaustion { pid, cause, phase, limit, resident_bytes, wanted_bytes: None, notes, fits }.finding(growth),
        );
        told.insert(pid);
    }
    // A program may have dealt with its earlier errors.
    for shortage in notes.shortages.iter().rev().filter(|it| told.insert(it.pid)) {
        let &Shortage { pid, limit, resident_bytes, wanted_bytes, .. } = shortage;
        let (cause, phase) = (refusal(shortage), shortage.phase.as_ref().map(Name::new));
        let finding =
            Exhaustion { pid, cause, phase, limit, resident_bytes, wanted_bytes, notes, fits }.finding(growth);
        findings.push(finding.at(&shortage.place));
    }
    for forecast in notes.forecasts.iter().filter(|it| it.step == ForecastStage::Sampling && is_large(it)) {
        // Samplers in Rust and C++ abort when a request fails, and they reserve more than they fill.
        let has_aborted = notes.watched.values().any(|it| it.pid == forecast.pid && it.has_aborted)
            && forecast.limit.is_some_and(|limit| limit.kind.counts_reserved());
        let is_unfinished = || fit_of(forecast, fits).is_some_and(|fit| fit.state != FitState::Finished);
        if (has_aborted || forecast.exceeded_limit().is_some()) && is_unfinished() && told.insert(forecast.pid) {
            let cause =
                if has_aborted { "The sampler aborted, as it does when a request for memory fails. " } else { "" };
            findings.push(about(format!("{cause}{}", shortfall(forecast)), forecast, forecast.limit, fits));
        }
    }
    findings
}

fn is_large(forecast: &Forecast) -> bool {
    forecast.limit.is_some_and(|limit| forecast.growth_bytes >= limit.free_bytes / LEAST_PART)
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
        ForecastStage::Sampling => "Sampling",
        ForecastStage::Loading => "Loading the draws of the fit",
        ForecastStage::LogLikelihood => "Computing the log-likelihoods",
        ForecastStage::Predictions => "Drawing the predictions",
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
    let copies = forecast.growth_bytes.checked_sub(stored).filter(|&bytes| bytes > stored / 4);
    let copies = copies.map(|bytes| format!("; copies take {}", size(bytes))).unwrap_or_default();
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
    let room = shortage.limit.map(|it| format!(", with {} free of {}", size(it.free_bytes), limit_in_words(it)));
    format!(
        "Memory ran out{}{}: {request} failed{}.",
        in_phase(shortage.phase.as_ref().map(Name::new).as_ref()),
        in_brackets(&shortage.place),
        room.unwrap_or_default(),
    )
}

impl Exhaustion<'_> {
    /// Adds what held the memory: the step that it ran out in, or else a large one before, or else the phases that grew.
    fn finding(&self, growth: &Growth) -> Finding {
        let forecasts = || self.notes.forecasts.iter().filter(|it| it.pid == self.pid && is_large(it));
        let with = |link: &str, forecast: &Forecast| {
            let message = format!("{} {link}{}", self.cause, shortfall(&Forecast { limit: None, ..forecast.clone() }));
            about(message, forecast, self.limit, self.fits)
        };
        if let Some(forecast) = forecasts().rfind(|it| self.is_under_way(it)) {
            return with("", forecast);
        }
        if self.wanted_bytes.zip(self.limit).is_some_and(|(wanted, limit)| wanted > limit.bytes) {
            let remedy = "That one request is larger than the limit. Check the shapes at that line, or work in pieces.";
            return fatal(self.cause.clone(), remedy.to_owned());
        }
        // Draws that have been freed since would not explain so much.
        let may_be_held = |it: &&Forecast| {
            let stored = it.variables.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
            it.step != ForecastStage::Loading
                && self.resident_bytes.is_some_and(|resident| (resident / 3..=resident).contains(&stored))
        };
        if let Some(forecast) = forecasts().filter(may_be_held).max_by_key(|it| it.growth_bytes) {
            return with("An earlier step's results may hold much of it. ", forecast);
        }
        let remedy =
            "Work on less data at a time, or free what is no longer needed; otherwise the run needs more memory.";
        fatal(format!("{}{}", self.cause, rises(growth, self.pid).unwrap_or_default()), remedy.to_owned())
    }

    fn is_under_way(&self, forecast: &Forecast) -> bool {
        match self.phase.as_ref().and_then(RunStage::of_phase) {
            Some(RunStage::LogLikelihoods) => forecast.step == ForecastStage::LogLikelihood,
            Some(RunStage::Predictions) => forecast.step == ForecastStage::Predictions,
            Some(RunStage::Conversion) => matches!(forecast.step, ForecastStage::Sampling | ForecastStage::Loading),
            _ => fit_of(forecast, self.fits).is_some_and(|fit| fit.state != FitState::Finished),
        }
    }
}

/// The sentence on the phases in which this process has grown most.
fn rises(growth: &Growth, pid: u32) -> Option<String> {
    let mut phases = Vec::from_iter(growth.by_process.get(&pid)?);
    phases.sort_by(|a, b| b.1.cmp(a.1).then(a.0.cmp(b.0)));
    let most = *phases.first()?.1;
    let large = phases.iter().filter(|(_, bytes)| **bytes >= most / LEAST_PART);
    let rises = list(large.map(|(phase, bytes)| format!("{}{}", size(**bytes), in_phase(Some(phase)))))?;
    Some(format!(" Its peak rose by {rises}."))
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
