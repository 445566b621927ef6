//! Memory, forks and exits.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use dlmalloc::GlobalDlmalloc;

/// A function's first call may come from the program's own `malloc`, or from a signal handler that has interrupted it.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

// SAFETY: it only passes requests on.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        protect_allocator();
        // SAFETY: the caller's promise is passed on.
        unsafe { GlobalDlmalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { GlobalDlmalloc.dealloc(pointer, layout) }
    }
}

/// The first handlers to be registered are the last to run before a fork, and the core's allocate. So this comes before
/// the core's constructor, and before any tracer that another library's constructor opens.
extern "C" fn protect_allocator() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Ordering::Relaxed) {
        // SAFETY: nothing has been allocated yet.
        unsafe { dlmalloc::enable_alloc_after_fork() };
    }
}

#[used]
#[unsafe(link_section = ".init_array.00101")]
static AT_LOAD: extern "C" fn() = protect_allocator;

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(hook) };
}

/// `hook` is always the same.
pub fn at_thread_exit(hook: extern "C" fn(*mut c_void)) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: `key` is valid for the write, the value is never dereferenced, and this library is never unloaded.
    unsafe {
        let key = KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(hook)) == 0).then_some(key));
        key.map(|key| libc::pthread_setspecific(key, std::ptr::dangling()));
    }
}

/// For what cannot be said in the trace.
pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "ppamltracer: {message}");
}
