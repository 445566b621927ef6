//! Windows. It has no fork and no signal handlers that interrupt a thread, so much of what guards against those is empty here.

mod access;
mod file;
mod hooks;
mod mapping;
mod system;

pub use access::Access;
pub use file::{FrozenFiles, HeldFile, LockMode, read_exact_at, remove_file, rename, write_all_at};
pub(crate) use hooks::at_load;
pub use hooks::{
    Once, SyscallGuard, ThreadExitHook, admit_unhandled_signals, at_exit, at_fork, has_left, hold_signals, is_alone,
    is_uninterrupted, lock, release_signals, uninterrupted,
};
pub use mapping::{Mapping, check_size_limit};
pub use system::{
    CLOCK_STEP_NS, ThreadClock, boot_id, children_cpu_ns, epoch_ns, fence_all_threads, has_fence_for_all_threads,
    has_mapped, host_name, kernel_trusts_cycles, monotonic_ns, nap, parent_pid, peak_and_faults, peak_memory,
    process_cpu_ns, process_exists, random, thread_number, usage_of,
};
