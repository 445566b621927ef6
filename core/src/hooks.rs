//! What becomes of the open tracers at a fork and at exit.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use crate::process::registry;
use crate::sync::Patience;
use crate::sys::{self, FrozenFiles};
use crate::thread::{self, ForkPause};

// A fork that has begun does not run handlers that are registered meanwhile, so ours cannot wait for the first tracer.
sys::at_load!(AT_LOAD = install_once);

extern "C" fn install_once() {
    static ONCE: sys::Once = sys::Once::new();
    extern "C" fn install() {
        sys::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        sys::at_exit(close_all);
    }
    ONCE.run(install);
}

/// The host's constructors may run before ours. The reference also pulls ours out of a static library.
pub fn install() {
    std::hint::black_box(&AT_LOAD)();
}

extern "C" fn close_all() {
    let open = thread::guarded(|| {
        thread::give_up_events();
        registry::handles()
    });
    // There is nobody left to tell of a failure, but the trace itself shows it.
    open.into_iter().flatten().for_each(|tracer| drop(thread::close(tracer)));
    let _ = thread::guarded(registry::stop_watching_threads);
    thread::thread_ended(std::ptr::null_mut());
}

/// The two locks that a child needs. It abandons everything behind the others.
struct ForkLocks {
    registry: registry::FrozenRegistry,
    files: FrozenFiles,
    thread: ForkPause,
}

thread_local! {
    static FROZEN: Cell<Option<ManuallyDrop<ForkLocks>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    if registry::is_unusable() || !sys::hold_signals(sys::stack_pointer()) {
        return;
    }
    // The child may use any phase, and outlive us.
    let _ = thread::guarded(|| {
        let mut bursting = registry::recorders()?.into_iter().filter(|recorder| recorder.new_phases.is_in_burst());
        bursting.try_for_each(|recorder| recorder.new_phases.end_burst(&recorder.writer, &mut { Patience::FULL }))
    });
    match ForkPause::new() {
        Some(thread) => {
            let frozen = ForkLocks { registry: registry::FrozenRegistry::new(), files: FrozenFiles::freeze(), thread };
            FROZEN.set(Some(ManuallyDrop::new(frozen)));
        }
        None => sys::release_signals(),
    }
}

extern "C" fn after_fork_in_parent() {
    if let Some(ForkLocks { registry, files, thread }) = FROZEN.take().map(ManuallyDrop::into_inner) {
        drop((registry, files));
        thread.resume_in_parent();
        sys::release_signals();
    }
}

extern "C" fn after_fork_in_child() {
    thread::release_all_slots();
    let Some(ForkLocks { mut registry, files, thread }) = FROZEN.take().map(ManuallyDrop::into_inner) else {
        return registry::make_unusable();
    };
    registry.abandon_recorders();
    // SAFETY: held files belong to recorders, never used again, or to threads that the child lacks.
    unsafe { files.close_all() };
    drop(registry);
    thread.resume_in_child();
    sys::release_signals();
}
