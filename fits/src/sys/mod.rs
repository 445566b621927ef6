//! What Linux says of processes. Other systems have no such files, and say nothing.

mod limits;
mod memory;
mod threads;

pub use limits::{kills_for_memory, memory_limit};
pub use memory::{ProcessMemory, Share, children_of, latest_pid, page_faults};
pub use threads::{ThreadTimes, thread_times};
