//! A run's memory: each process's peak, the phases in which it rose, and what the fits store.

mod growth;
mod notes;
mod peaks;
mod stores;
mod whole;

pub use growth::{Growth, SeenRises};
pub use notes::{Notes, finished_processes, note_watched};
pub use peaks::Peak;
pub use stores::add_stores;
pub use whole::{MemoryChart, RunMemory};
