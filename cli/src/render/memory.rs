//! Memory, where it matters.

use std::cmp::Reverse;

use ppamltracer_analysis::words::list;
use ppamltracer_analysis::{FitRow, PhaseRow, ProcessRow, RunStage, Summary, Update, limit_in_words};
use ppamltracer_format::memory::StoredKind;

use super::samplers::place;
use super::table::{Layout, Row};
use crate::format::{name, shorten, size};

/// From so much, a phase's growth or a fit's store is shown.
const NOTABLE_BYTES: u64 = 100_000_000;
const NOTABLE_BYTES_OF_STARTUP: u64 = 1_000_000_000;
/// Beside the largest, those that have this part of it are shown.
const LEAST_PART: u64 = 20;
pub const GROWTH_HEADING: &str = "peak growth";

fn most_growth(summary: &Summary) -> u64 {
    summary.phases.iter().filter_map(|phase| phase.peak_growth_bytes).max().unwrap_or(0)
}

pub fn growth_matters(summary: &Summary) -> bool {
    // The libraries of a model take a few hundred megabytes just to load and compile, and nothing can be done about that.
    let is_startup = |phase: &&PhaseRow| {
        !summary.stages.is_empty()
            && matches!(RunStage::of_phase(&phase.name), Some(RunStage::Imports | RunStage::Compiling))
    };
    let notable = |phase: &PhaseRow| if is_startup(&phase) { NOTABLE_BYTES_OF_STARTUP } else { NOTABLE_BYTES };
    summary.phases.iter().any(|phase| phase.peak_growth_bytes >= Some(notable(phase)))
}

pub fn growth_cell(phase: &PhaseRow) -> String {
    phase.peak_growth_bytes.map_or("-".to_owned(), size)
}

/// For beside a tree, whose rows are paths and not phases.
pub fn growth_table(summary: &Summary, layout: Layout, out: &mut String) {
    let least = Some(most_growth(summary) / LEAST_PART);
    let mut phases = Vec::from_iter(summary.phases.iter().filter(|phase| phase.peak_growth_bytes > least));
    phases.sort_by_key(|phase| Reverse(phase.peak_growth_bytes));
    let row = |phase: &&PhaseRow| Row { name: name(&phase.name), cells: vec![growth_cell(phase)], ..Row::default() };
    layout.section(&["phase", GROWTH_HEADING], &Vec::from_iter(phases.iter().take(layout.max_rows).map(row)), out);
}

/// A bound, for a process that has died unwatched.
pub fn peak_of(process: &ProcessRow) -> Option<String> {
    process.peak_memory_bytes.map(size).or(process.least_peak_memory_bytes.map(|bytes| format!("≥{}", size(bytes))))
}

/// The job's peak, or else that of its largest process.
pub fn peak(summary: &Summary) -> Option<String> {
    let largest = || {
        let process = summary.processes.iter().max_by_key(|process| process.least_peak_memory_bytes)?;
        Some(peak_of(process)? + if summary.processes.len() > 1 { " in the largest" } else { "" })
    };
    summary.memory.peak_memory_bytes.map(size).or_else(largest)
}

/// Such as "Its variables need 3.2 GB: mu 3.1 GB (model.py:12)."
pub fn stores(fit: &FitRow) -> Option<String> {
    let all =
        Some(fit.stores.iter().map(|it| it.bytes).fold(0, u64::saturating_add)).filter(|&it| it >= NOTABLE_BYTES)?;
    let large = fit.stores.iter().filter(|it| it.bytes >= fit.stores[0].bytes / LEAST_PART).map(|it| {
        let what = match it.kind {
            StoredKind::LogLikelihood => "'s log-likelihood",
            StoredKind::Prediction => "'s predictions",
            StoredKind::WarmUp => "'s warm-up",
            StoredKind::Parameter | StoredKind::Deterministic => "",
        };
        let at = it.file.as_ref().map(|file| format!(" ({})", place(Some(file), it.line)));
        format!("{}{what} {}{}", shorten(&name(&it.name), 40), size(it.bytes), at.unwrap_or_default())
    });
    Some(format!("Its variables need {}: {}.", size(all), list(large)?))
}

/// Such as "memory 1.2 GB now, of the machine's 16.0 GB".
pub fn now(update: &Update) -> Option<String> {
    let (bytes, limit) = update.memory?;
    let limit = limit.map(|limit| format!(", with {} free of {}", size(limit.free_bytes), limit_in_words(limit)));
    Some(format!("memory {} now{}", size(bytes), limit.unwrap_or_default()))
}
