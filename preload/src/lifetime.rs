//! Forks, and the ways in which a thread or a program ends.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::process;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ppamltracer_core::{LossCause, install_hooks, is_uninterrupted, note_departure};

use crate::coroutines::{self, Parked};
use crate::phases::{self, Frozen};
use crate::{events, remarks, sys, thread};

/// The process whose memory this is. A child of `vfork` shares it, and must leave it alone.
static OWNER: AtomicU32 = AtomicU32::new(0);
static THREAD_EXIT: sys::ThreadExit = sys::ThreadExit::new();

/// What the forking thread holds, in the order of release. A handler's call would otherwise wait for its own thread.
struct Fork {
    _learner: Frozen,
    parked: MutexGuard<'static, Parked>,
    _signals: sys::HeldSignals,
}

thread_local! {
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
    /// The calls that fork handlers have made while we could not learn their functions. `None` outside a fork.
    static MISSED_IN_FORK: Cell<Option<u64>> = const { Cell::new(None) };
}

/// A fork that has begun does not run handlers that are registered meanwhile, so this cannot wait for the first call.
pub fn watch() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        OWNER.store(process::id(), Relaxed);
        sys::mark_this_process();
        // Later handlers run earlier before a fork, and our locks are taken before the core's and the allocator's.
        sys::protect_allocator();
        install_hooks();
        sys::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        // This comes before the core's, so that a thread's calls end while it still has its stream.
        THREAD_EXIT.register(thread_ended);
    }
}

pub fn watch_this_thread() {
    // Another library's constructor may run before ours.
    watch();
    THREAD_EXIT.arm();
}

pub fn watch_exit() {
    extern "C" fn at_exit() {
        thread::end_all_calls();
        coroutines::end_all();
    }
    sys::at_exit(at_exit);
}

extern "C" fn thread_ended(_: *mut c_void) {
    thread::release();
}

fn is_owner() -> bool {
    OWNER.load(Relaxed) == process::id()
}

/// `path` is the address of the new program's, if it has one.
pub fn before_exec(path: Option<usize>) {
    if let Some(path) = path {
        remarks::note_program(path);
    }
    if is_owner() {
        events::catch_up();
        thread::note_exec();
    } else {
        return_to_vfork();
    }
}

pub fn before_abrupt_exit() {
    if is_owner() && !is_uninterrupted() {
        thread::end_all_calls();
        note_departure(true);
    } else {
        return_to_vfork();
    }
}

/// No `jmp_buf` is at this address.
const VFORK_LANDING: usize = 1;

/// The child uses its parent's frames, and its leaving is to them what a jump back to here would be.
pub fn before_vfork() {
    thread::with_frames(|frames| {
        if phases::is_tracing() {
            frames.mark_landing(VFORK_LANDING);
        }
    });
}

fn return_to_vfork() {
    if !is_uninterrupted() {
        thread::with_frames(|frames| {
            frames.land(VFORK_LANDING);
            frames.forget_landing(VFORK_LANDING);
        });
    }
}

pub fn before_raw_fork() {
    if phases::is_tracing() {
        remarks::send(format_args!("the calls of a child that `_Fork` has made are not recorded"));
    }
}

pub fn miss_call_in_fork() {
    MISSED_IN_FORK.set(MISSED_IN_FORK.get().map(|calls| calls + 1));
}

extern "C" fn before_fork() {
    if !is_uninterrupted() {
        let _signals = sys::HeldSignals::new();
        // Whoever holds both has taken them in this order.
        let (parked, _learner) = (coroutines::lock(), phases::freeze());
        FORK.set(Some(ManuallyDrop::new(Fork { _learner, parked, _signals })));
        MISSED_IN_FORK.set(Some(0));
    }
}

extern "C" fn after_fork_in_parent() {
    drop(FORK.take().map(ManuallyDrop::into_inner));
    if let Some(calls) = MISSED_IN_FORK.take().filter(|&calls| calls > 0) {
        phases::tracer().count_lost(2 * calls, LossCause::Handler);
    }
}

extern "C" fn after_fork_in_child() {
    OWNER.store(process::id(), Relaxed);
    sys::mark_this_process();
    MISSED_IN_FORK.set(None);
    if let Some(mut fork) = FORK.take().map(ManuallyDrop::into_inner) {
        fork.parked.disown();
        thread::disown_calls();
    }
}
