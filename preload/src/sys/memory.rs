//! Our own memory, and the program's.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, c_char};
use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr, slice};

use dlmalloc::GlobalDlmalloc;
use memmap2::Mmap;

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
pub extern "C" fn protect_allocator() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Ordering::Relaxed) {
        // SAFETY: nothing has been allocated yet.
        unsafe { dlmalloc::enable_alloc_after_fork() };
    }
}

#[used]
#[unsafe(link_section = ".init_array.00101")]
static AT_LOAD: extern "C" fn() = protect_allocator;

pub fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: the process runs this file's code, and so already relies on nobody changing it in place.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// So many values, whose pages take no memory until they are used. It is empty if that fails.
///
/// # Safety
/// Zeros must be a valid `T`.
pub unsafe fn map_zeroed<T>(len: usize) -> &'static [T] {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
    // SAFETY: the kernel chooses the address, so no existing memory is affected, and it fills the pages with zeros.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), len * size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if start == libc::MAP_FAILED { &[] } else { slice::from_raw_parts(start.cast(), len) }
    }
}

/// # Safety
/// The values are empty or came from [`map_zeroed`], and are not used again.
pub unsafe fn unmap<T>(values: &'static [T]) {
    if !values.is_empty() {
        // SAFETY: as the caller promises.
        unsafe { libc::munmap(values.as_ptr().cast_mut().cast(), size_of_val(values)) };
    }
}

/// Changes a word, even in a page that is read-only. The page keeps its protection.
///
/// # Safety
/// Whatever reads the word must be able to take this value.
pub unsafe fn overwrite(address: usize, value: usize) -> io::Result<()> {
    OpenOptions::new().write(true).open("/proc/self/mem")?.write_all_at(&value.to_ne_bytes(), address as u64)
}

/// # Safety
/// The address is 0, or that of a C string.
pub unsafe fn text_at(address: usize) -> String {
    // SAFETY: as the caller promises.
    let text = (address != 0).then(|| unsafe { CStr::from_ptr(address as *const c_char) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}
