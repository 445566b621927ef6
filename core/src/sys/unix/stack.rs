//! Stacks of our own.
//!
//! The host may call us from a small thread, a coroutine or a signal stack that has just enough room for its own code.
//! Only the quick path runs there.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::os;
use crate::sys::valgrind;

/// Only the pages that are used take memory.
const STACK_LEN: usize = 512 << 10;
/// The lowest part of a stack faults, so that an overflow cannot damage the host. No page is larger than this.
const GUARD_LEN: usize = 64 << 10;

/// Stacks that no thread is using. They are shared, so a thread has nothing to free when it ends.
static SPARE: [AtomicPtr<c_void>; 64] = [const { AtomicPtr::new(ptr::null_mut()) }; 64];

thread_local! {
    static IS_ON_OURS: Cell<bool> = const { Cell::new(false) };
}

type Body<'a> = &'a mut dyn FnMut();

/// Runs `body` on a stack of ours, if one can be had. Signals must be held back. A panic in `body` aborts.
pub extern "C" fn on_own_stack(body: &mut Body<'_>) {
    // Valgrind would take the change of stacks for calls and returns.
    if IS_ON_OURS.get() || valgrind::is_running() {
        return run(body);
    }
    let Some(stack) = take_spare().or_else(map) else { return run(body) };
    IS_ON_OURS.set(true);
    // SAFETY: the stack is ours alone until it is given back, and its end is aligned to a page.
    unsafe { call_on(body, run, stack.byte_add(STACK_LEN)) };
    IS_ON_OURS.set(false);
    give_back(stack);
}

extern "C" fn run(body: &mut Body<'_>) {
    body();
}

fn take_spare() -> Option<*mut c_void> {
    let filled = SPARE.iter().filter(|place| !place.load(Relaxed).is_null());
    filled.map(|place| place.swap(ptr::null_mut(), Acquire)).find(|stack| !stack.is_null())
}

fn give_back(stack: *mut c_void) {
    let is_kept = SPARE.iter().any(|place| place.compare_exchange(ptr::null_mut(), stack, Release, Relaxed).is_ok());
    if !is_kept {
        // SAFETY: this is the range that `map` gave, and nothing runs on it.
        unsafe { libc::munmap(stack, STACK_LEN) };
    }
}

/// Gives the lowest address of a new stack.
fn map() -> Option<*mut c_void> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the kernel chooses the address, so no existing memory is affected, and `errno` is this thread's.
    unsafe {
        let errno = *os::errno();
        let stack = libc::mmap(ptr::null_mut(), STACK_LEN, access, flags, -1, 0);
        if stack != libc::MAP_FAILED {
            libc::mprotect(stack, GUARD_LEN, libc::PROT_NONE);
        }
        *os::errno() = errno;
        (stack != libc::MAP_FAILED).then_some(stack)
    }
}

/// Calls `function(body)` with the stack pointer at `top`. The directives let debuggers find the way back.
///
/// # Safety
/// `top` is the end of a stack that nothing else uses, and is aligned to 16 bytes.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[unsafe(naked)]
unsafe extern "C" fn call_on(body: &mut Body<'_>, function: extern "C" fn(&mut Body<'_>), top: *mut c_void) {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        "mov rbp, rsp",
        ".cfi_def_cfa rbp, 16",
        ".cfi_offset rbp, -16",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
    );
}

/// On other processors the host's stack has to do.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn call_on(body: &mut Body<'_>, function: extern "C" fn(&mut Body<'_>), _: *mut c_void) {
    function(body);
}
