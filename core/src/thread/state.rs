//! What a thread keeps for all its tracers, from its first event to its end.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_format::loss::{Loss, LossCause};

use super::callgrind::ThreadProfiler;
use super::context::ThreadContext;
use super::recorder::ThreadRecorder;
use super::slots;
use crate::base::{Error, Handle, Result, SinkKind, catch_panic};
use crate::process::{Recorder, Shard, registry};
use crate::sync::ReentryGuard;
use crate::sys;

/// It has no destructor, so it still works while the thread or the process is ending. `thread_ended` cleans up instead.
/// It is changed only under a [`ReentryGuard`].
pub struct ThreadState {
    /// `thread_ended` has run, and may not run again. A slot must not outlive its thread, whose id another may get.
    has_ended: Cell<bool>,
    /// A bit for each place at which it has a slot.
    places: Cell<u64>,
    /// Events refused for re-entry, where no recorder was at hand to count them.
    missed: Cell<u64>,
    recorders: ManuallyDrop<RefCell<Vec<Rc<ThreadRecorder>>>>,
    pub profiler: ManuallyDrop<ThreadProfiler>,
}

thread_local! {
    static STATE: ThreadState = const {
        ThreadState {
            has_ended: Cell::new(false),
            places: Cell::new(0),
            missed: Cell::new(0),
            recorders: ManuallyDrop::new(RefCell::new(Vec::new())),
            profiler: ManuallyDrop::new(ThreadProfiler::new()),
        }
    };
}

impl ThreadState {
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: it is never dropped, and as it is not `Sync` the reference stays on this thread.
        unsafe { &*STATE.with(std::ptr::from_ref) }
    }

    /// For an event that is refused for re-entry.
    pub fn count_missed(&self, tracer: Handle) {
        let recorders = self.recorders.try_borrow();
        match recorders.iter().flat_map(|all| all.iter()).find(|recorder| recorder.tracer == tracer) {
            Some(recorder) => recorder.shared().first_side.count_lost(Loss::new(1, LossCause::Handler)),
            None => self.missed.update(|missed| missed + 1),
        }
    }

    pub fn report_missed(&self, recorder: &Recorder) {
        if self.missed.get() > 0 {
            recorder.first_side.count_lost(Loss::new(self.missed.take(), LossCause::Handler));
        }
    }

    pub fn existing_recorder(&self, tracer: Handle) -> Option<Rc<ThreadRecorder>> {
        let recorder = self.recorders.borrow().iter().find(|recorder| recorder.tracer == tracer).cloned();
        // SAFETY: the thread has left that event's frame.
        recorder.inspect(|recorder| unsafe { recorder.give_up_event_if(sys::has_left) })
    }

    /// It makes one if need be. Those of closed tracers stay until then: an interrupted event may still point into them.
    pub fn recorder(&self, tracer: Handle) -> Result<Rc<ThreadRecorder>> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        if registry::is_unusable() {
            return Err(Error::CLOSED);
        }
        if let Some(recorder) = self.existing_recorder(tracer) {
            return Ok(recorder);
        }
        let _syscalls = sys::SyscallGuard::enter();
        let context = ThreadContext::new(registry::find(tracer)?, Shard::of(MADE.fetch_add(1, Ordering::Relaxed)));
        let mut recorders = self.recorders.borrow_mut();
        recorders.retain(|recorder| !recorder.shared().is_closed() || recorder.is_in_event());
        let wants_slot = watch_this_thread() && !self.has_ended.get() && tracer.sink() == SinkKind::Trace;
        let slot = wants_slot.then(|| slots::claim(tracer)).flatten();
        const { assert!(registry::USED_PLACES as u32 <= u64::BITS) };
        self.places.update(|places| places | u64::from(slot.is_some()) << tracer.place());
        let recorder = Rc::new(ThreadRecorder::new(tracer, context, slot));
        recorder.open_slot();
        recorders.push(recorder.clone());
        Ok(recorder)
    }
}

/// Whether we will be told of this thread's end.
pub fn watch_this_thread() -> bool {
    registry::watch_this_thread(thread_ended)
}

/// For a thread that will return to none of its events, since it or the process is ending.
pub fn give_up_events() {
    // SAFETY: as this function's callers promise.
    let give_up = |recorder: &Rc<ThreadRecorder>| unsafe { recorder.give_up_event_if(|_| true) };
    ThreadState::current().recorders.try_borrow().iter().flat_map(|all| all.iter()).for_each(give_up);
}

/// Gives up this thread's recorders, so that other threads can have their streams.
pub extern "C" fn thread_ended(_: *mut c_void) {
    let end = || {
        let (_guard, state) = (ReentryGuard::enter()?, ThreadState::current());
        state.has_ended.set(true);
        state.profiler.end_calls(None);
        give_up_events();
        for recorder in state.recorders.take().into_iter().filter(|recorder| !recorder.shared().is_closed()) {
            state.report_missed(recorder.shared());
        }
        slots::release(state.places.take());
        Ok(())
    };
    let _ = sys::uninterrupted(|| catch_panic(end));
}

/// Refuses this thread's events while it forks. Fork handlers that are older than ours run when our
/// locks are held, or when the child still has its parent's buffers.
pub struct ForkPause {
    _guard: ReentryGuard,
}

impl ForkPause {
    pub fn new() -> Option<Self> {
        let (_guard, state) = (ReentryGuard::enter().ok()?, ThreadState::current());
        state.recorders.borrow().iter().for_each(|recorder| recorder.shut_slot());
        state.profiler.mark_fork();
        Some(Self { _guard })
    }

    pub fn resume_in_parent(self) {
        ThreadState::current().recorders.borrow().iter().for_each(|recorder| recorder.open_slot());
    }

    /// Abandons the recorders, which refer to the parent's files, without dropping them.
    pub fn resume_in_child(self) {
        let state = ThreadState::current();
        mem::forget(state.recorders.take());
        state.places.set(0);
        state.profiler.mark_fork();
    }
}
