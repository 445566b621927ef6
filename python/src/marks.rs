//! Finds where compiled code spends its time, for `--auto=lines`. That code stores a number before each of its operations.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

const LOOKING_PERIOD: Duration = Duration::from_micros(200);

static MARK: AtomicUsize = AtomicUsize::new(0);

/// Where the code is to store its numbers.
#[pyfunction]
pub fn mark_address() -> usize {
    MARK.as_ptr().expose_provenance()
}

/// Calls `work`, and returns how often a second thread has seen each mark below `len` meanwhile.
#[pyfunction]
pub fn count_marks(work: &Bound<'_, PyAny>, len: usize) -> PyResult<Vec<u64>> {
    let (mut counts, is_done) = (vec![0; len], AtomicBool::new(false));
    let look = || {
        while !is_done.load(Ordering::Relaxed) {
            if let Some(count) = counts.get_mut(MARK.load(Ordering::Relaxed)) {
                *count += 1;
            }
            thread::sleep(LOOKING_PERIOD);
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, look)?;
        let outcome = work.call0();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })?;
    Ok(counts)
}
