//! Notes what a library is about to store, and a request for memory that has failed.

use std::cmp::Reverse;

use ppamltracer_core::{Handle, Result};
use ppamltracer_format::fact::Fact;
use ppamltracer_format::memory::{Forecast, MemoryNote, Shortage};

use crate::sys::{ProcessMemory, memory_limit};

/// A forecast lists the largest variables, and its growth has them all.
const MAX_VARIABLES: usize = 100;

/// The journal's form of a note.
pub fn memory_fact(note: &MemoryNote) -> Fact {
    Fact::Memory(serde_json::to_string(note).unwrap_or_default())
}

/// For the process that the forecast names. Returns it with that process's limit, unless it had one.
pub fn note_forecast(tracer: Handle, mut forecast: Forecast) -> Result<Forecast> {
    forecast.variables.sort_by_key(|variable| Reverse(variable.bytes));
    forecast.variables.truncate(MAX_VARIABLES);
    forecast.limit = forecast.limit.or_else(|| memory_limit(forecast.pid, true));
    tracer.add_notes([memory_fact(&MemoryNote::Forecast(forecast.clone())).note()])?;
    Ok(forecast)
}

/// For this process.
pub fn note_shortage(tracer: Handle, shortage: Shortage) -> Result<()> {
    let pid = std::process::id();
    let resident_bytes = ProcessMemory::of(pid).map(|memory| memory.resident);
    let shortage = Shortage { pid, resident_bytes, limit: memory_limit(pid, true), ..shortage };
    tracer.add_notes([memory_fact(&MemoryNote::Shortage(shortage)).note()])
}
