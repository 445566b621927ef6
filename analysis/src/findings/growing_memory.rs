//! `memory`: a process is larger at the start of each fit than of the one before.
//!
//! ```python
//! results.append(pm.sample())                    # grows
//! results.append(az.summary(pm.sample()))        # mended
//! ```

use std::collections::BTreeMap;

use super::case::{Library, Run, with_code};
use super::finding::{Finding, FindingKind};
use crate::fits::FitRow;
use crate::words::{counted, harmless, place, size};

/// The first fit also loads libraries and fills caches, so growth is counted from the second.
const LEAST_FITS: usize = 4;
const LEAST_BYTES: u64 = 200_000_000;

pub fn check(run: &Run<'_>) -> Vec<Finding> {
    let mut by_line = BTreeMap::<_, Vec<_>>::new();
    for fit in run.fits {
        by_line.entry((fit.writer, &fit.file, fit.line)).or_default().push(fit);
    }
    by_line.values().filter(|fits| fits.len() >= LEAST_FITS).filter_map(|fits| check_line(fits)).collect()
}

fn check_line(fits: &[&FitRow]) -> Option<Finding> {
    let (second, last) = (fits[1], fits[fits.len() - 1]);
    let [from, halfway, to] = [second.resident_bytes?, fits[fits.len() / 2].resident_bytes?, last.resident_bytes?];
    let grown = to.checked_sub(from).filter(|&bytes| bytes >= LEAST_BYTES)?;
    // One jump, or growth that has levelled off, is no leak.
    if halfway.saturating_sub(from).min(to.saturating_sub(halfway)) < grown / 4 {
        return None;
    }
    // In a sweep over sizes, the one result that is held grows too.
    let stored_by = |fit: &FitRow| fit.stores.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
    if stored_by(last).saturating_sub(stored_by(second)) >= grown / 4 {
        return None;
    }
    let each = grown / (fits.len() as u64 - 2);
    let at = last.file.as_ref().zip(last.line).map(|(file, line)| format!(" at {}", place(file, line)));
    let growth = format!(
        "Memory grows by {} from one fit to the next: from {} as the second of {}{} began, to {} as the last did.",
        size(each),
        size(from),
        counted(fits.len() as u64, "fit"),
        at.unwrap_or_default(),
        size(to),
    );
    let stored = stored_by(last);
    let largest = last.stores.first().filter(|_| stored >= each / 3);
    let (cause, remedy) = match largest {
        Some(it) => (
            format!(" Each fit stores {}, most of all in {}.", size(stored), harmless(&it.name)),
            "Keep only a summary of each fit, or save its draws to a file and let go of them.".to_owned(),
        ),
        None if last.stores.is_empty() => (String::new(), in_general()),
        None => (format!(" Each fit's draws are only {} of that.", size(stored)), for_compiled_code(last)),
    };
    Some(Finding {
        fit: Some(last.name.clone()),
        file: last.file.clone(),
        line: last.line,
        parameters: Vec::from_iter(largest.map(|it| it.name.clone())),
        ..Finding::new(FindingKind::Memory, growth + &cause, remedy)
    })
}

fn in_general() -> String {
    "Let go of each fit's results and data before the next, or run each fit in a process of its own.".to_owned()
}

fn for_compiled_code(fit: &FitRow) -> String {
    match Library::of(fit.evidence.caller.as_deref()) {
        Library::Numpyro => with_code(
            "JAX keeps every program that it compiles, with its data. Unless the program itself keeps something, drop those after each fit",
            ["jax.clear_caches()".to_owned()],
        ),
        _ => in_general(),
    }
}
