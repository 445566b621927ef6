//! Linux and macOS. `os` has what differs between them.

mod access;
mod file;
mod guard;
mod hooks;
mod mapping;
mod signals;
mod stack;
mod system;
mod usage;

mod os;

pub use std::fs::{remove_file, rename};

pub use access::Access;
pub use file::{FrozenFiles, HeldFile, LockMode, read_exact_at, write_all_at};
pub use guard::{SyscallGuard, lock};
pub use hooks::{Once, ThreadExitHook, at_fork, is_alone};
pub use mapping::{Mapping, check_size_limit};
pub(crate) use os::at_load;
pub use os::{CLOCK_STEP_NS, at_exit, boot_id, has_mapped, kernel_trusts_cycles};
pub use signals::{admit_unhandled_signals, has_left, hold_signals, is_uninterrupted, release_signals, uninterrupted};
pub use system::{
    epoch_ns, fence_all_threads, has_fence_for_all_threads, host_name, monotonic_ns, nap, parent_pid, process_exists,
    random, thread_number,
};
pub use usage::{ThreadClock, children_cpu_ns, peak_and_faults, peak_memory, process_cpu_ns, usage_of};
