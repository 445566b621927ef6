//! Everything that depends on the operating system or the processor: Linux with glibc, on x86-64 or aarch64.

mod loader;
mod memory;
pub mod process;
pub mod wrap;

pub use loader::{DEEP_BINDING, Hook, Library, Segment, has_other_hooks, in_the_c_library, libraries, real_dlclose};
pub use memory::{map, map_zeroed, overwrite, protect_allocator, text_at, unmap};
pub(crate) use process::at_load;
pub use process::{
    HeldSignals, ThreadExit, at_exit, at_fork, command_line, is_unannounced_child, link_to_program, mark_this_process,
    stack_and_link,
};
