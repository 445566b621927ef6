//! Keeping the host's signal handlers out of our locks.
//!
//! A handler may jump away, park its thread or end it. Only the quick path is written to survive that, so all other
//! code runs with signals held back.

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use super::stack::on_own_stack;

/// Holding one of these back would kill the process instead of running its handler.
const FAULTS: [libc::c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
/// The kernel puts more than this on the stack between a function and the handler that interrupts it.
const MIN_SIGNAL_FRAME: usize = 1024;

// SAFETY: zeros are the empty set.
const NO_SIGNALS: libc::sigset_t = unsafe { std::mem::zeroed() };

thread_local! {
    /// Where the host's stack stood when it called us, or 0 if signals are not held back.
    static STACK: Cell<usize> = const { Cell::new(0) };
    static HOSTS_MASK: Cell<libc::sigset_t> = const { Cell::new(NO_SIGNALS) };
    static HOSTS_CANCEL_TYPE: Cell<libc::c_int> = const { Cell::new(0) };
}

unsafe extern "C" {
    fn pthread_setcanceltype(kind: libc::c_int, previous: *mut libc::c_int) -> libc::c_int;
}

/// Runs `body` with signals held back, on a stack of ours. A panic in it aborts.
///
/// `pthread_exit` in a handler unwinds the code that it interrupted, and Rust aborts if that has a landing pad.
/// As this cannot unwind, the compiler gives its callers none.
#[cold]
#[inline(never)]
pub extern "C" fn uninterrupted<T>(body: impl FnOnce() -> T) -> T {
    // Neither of these has a destructor, which would need a landing pad.
    let mut body = ManuallyDrop::new(Some(body));
    let mut result = MaybeUninit::uninit();
    let mut run = || {
        if let Some(body) = body.take() {
            result.write(body());
        }
    };
    let is_outermost = hold_signals(crate::sys::cpu::stack_pointer());
    on_own_stack(&mut (&mut run as &mut dyn FnMut()));
    if is_outermost {
        release_signals();
    }
    // SAFETY: `run` has been called, and has returned.
    unsafe { result.assume_init() }
}

/// Whether this thread is within [`uninterrupted`]. Any of the host's code that runs then was called by us.
pub fn is_uninterrupted() -> bool {
    STACK.get() != 0
}

/// `false` if they are held back already.
#[inline(never)]
pub fn hold_signals(stack: usize) -> bool {
    if STACK.get() != 0 {
        return false;
    }
    // SAFETY: each set is valid for the writes, and any bytes are a set.
    unsafe {
        let mut held = NO_SIGNALS;
        libc::sigfillset(&mut held);
        FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(&mut held, fault));
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, HOSTS_MASK.with(Cell::as_ptr));
        // An asynchronous `pthread_cancel` is a signal that cannot be held back.
        pthread_setcanceltype(super::os::CANCEL_DEFERRED, HOSTS_CANCEL_TYPE.with(Cell::as_ptr));
    }
    STACK.set(stack);
    true
}

#[inline(never)]
pub fn release_signals() {
    STACK.set(0);
    // A handler may run as soon as the mask is back, and change the thread's copy.
    let mut cancel_type = HOSTS_CANCEL_TYPE.get();
    // SAFETY: the mask is valid for reading, and the type for the write.
    unsafe {
        libc::pthread_sigmask(libc::SIG_SETMASK, HOSTS_MASK.with(Cell::as_ptr), ptr::null_mut());
        pthread_setcanceltype(cancel_type, &mut cancel_type);
    }
}

/// For a long wait: delivers the pending signals that have no handler, such as a SIGTERM that ends the process.
pub fn admit_unhandled_signals() {
    if STACK.get() == 0 {
        return;
    }
    // SAFETY: each struct is valid for the writes, and any bytes are a set or an action.
    unsafe {
        let [mut pending, mut admitted, mut held] = [NO_SIGNALS; 3];
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigpending(&mut pending);
        for signal in 1..=64 {
            if libc::sigismember(&pending, signal) == 1
                && libc::sigismember(&HOSTS_MASK.get(), signal) == 0
                && libc::sigaction(signal, ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
            {
                libc::sigaddset(&mut admitted, signal);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &admitted, &mut held);
                libc::pthread_sigmask(libc::SIG_SETMASK, &held, ptr::null_mut());
            }
        }
    }
}

/// Whether this thread has surely jumped out of the function whose stack stood at `frame`. Otherwise we may have been
/// called by a handler that will return there.
pub fn has_left(frame: usize) -> bool {
    let (stack, _syscalls) = (STACK.get(), super::guard::SyscallGuard::enter());
    stack + MIN_SIGNAL_FRAME > frame
        && !is_on_signal_stack(stack)
        && super::os::thread_stack().is_some_and(|own| own.contains(&stack) && own.contains(&frame))
}

/// The kernel's own flag would speak of the stack that we have moved to, and not of the host's.
fn is_on_signal_stack(address: usize) -> bool {
    // SAFETY: the struct is valid for the write, and zeros are a valid one.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack) != 0 || address.wrapping_sub(stack.ss_sp.addr()) < stack.ss_size
    }
}
