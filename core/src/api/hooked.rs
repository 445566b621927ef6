//! What the hooks of `run --auto` need, which record calls that the program did not mark.

use std::sync::Arc;

use ppamltracer_format::fact::Fact;
use ppamltracer_format::loss::{Loss, LossCause};
use ppamltracer_format::note::Note;

use super::phase::Phase;
use crate::base::{Error, ErrorKind, Handle, Result, catch_panic};
use crate::files::Board;
use crate::process::{WordStream, registry};
use crate::sys::{self, SyscallGuard};
use crate::thread;

/// Runs code that takes locks or makes system calls. Signals, cancellation, `errno` and panics stay out of the host's way.
#[inline(always)]
pub fn as_guest<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    sys::uninterrupted(move || {
        let _syscalls = SyscallGuard::enter();
        catch_panic(act)
    })
}

#[doc(hidden)]
impl Handle {
    /// Whether it has been opened more than once, which [`Binding::is_shared`](crate::Binding::is_shared) allows.
    pub fn has_other_users(self) -> bool {
        thread::guarded(|| registry::users(self)).is_ok_and(|users| users > 1)
    }

    /// Says that this thread has worked for the tracer since that moment on the monotonic clock. Net times leave it out.
    pub fn note_pause(self, since_ns: u64) {
        self.with_stream(None, |stream| {
            stream.sink.note_pause(sys::monotonic_ns().saturating_sub(since_ns));
            Ok(())
        });
    }

    /// Says that the hooks of functions that are not recorded have taken about so long. Net times leave it out.
    pub fn note_hooks(self, task: Option<u64>, ns: u64) {
        self.with_stream(task, |stream| {
            let ns_per_tick = stream.sink.clock.ns_per_tick();
            stream.note_hooks(task, (ns + ns_per_tick / 2) / ns_per_tick)
        });
    }

    /// Whether a signal handler has interrupted this thread in an event. Until it returns, the thread can record nothing.
    pub fn is_in_event(self) -> bool {
        thread::is_in_event(self)
    }

    /// It fails only where the next event will, and that is counted.
    fn with_stream<T>(self, task: Option<u64>, act: impl FnOnce(&mut WordStream) -> Result<T>) -> Option<T> {
        thread::with_recorder(self, |recorder| recorder.with_stream_of(task, act)).ok()
    }

    /// Adds a warning to the trace's summary, if the trace can be written.
    pub fn remark(self, text: &str) {
        let _ = self.add_notes([Fact::Remark(text.to_owned()).note()]);
    }

    /// Appends to the trace's journal, in one write.
    pub fn add_notes(self, notes: impl IntoIterator<Item = Note>) -> Result<()> {
        thread::with_recorder(self, |it| {
            let added = it.shared().writer.with_definitions(|locked| locked.note(notes));
            added.map_err(|error| error.during(ErrorKind::Record))
        })
    }

    /// Where this process's chains put their progress. `None` if tracing is disabled.
    pub fn board(self) -> Result<Option<Arc<Board>>> {
        if self.is_disabled() {
            return Ok(None);
        }
        thread::with_recorder(self, |it| {
            it.shared().writer.board().map(Some).map_err(|error| error.during(ErrorKind::Record))
        })
    }

    /// Counts events that a hook could not record.
    pub fn count_lost(self, events: u64, cause: LossCause) {
        self.count_loss(Loss::new(events, cause));
    }

    /// The same where the events are lost to a failure.
    pub fn count_lost_to(self, events: u64, failure: &Error) {
        self.count_loss(Loss { events, causes: failure.loss_causes() });
    }

    fn count_loss(self, loss: Loss) {
        let _ = thread::with_recorder(self, |recorder| {
            recorder.shared().first_side.count_lost(loss);
            Ok(())
        });
    }
}

#[doc(hidden)]
impl Phase {
    /// Records a start or a stop that had to wait, at its own moment on the monotonic clock. A failure is counted.
    pub fn record_late(self, is_start: bool, task: Option<u64>, at_ns: u64) {
        let _ = thread::record_with(self.tracer, |recorder| recorder.record_late(self.id, is_start, task, at_ns));
    }

    /// How many of its calls a task, or else this thread, has open.
    pub fn open_calls(self, task: Option<u64>) -> usize {
        self.tracer.with_stream(task, |stream| Ok(stream.open_calls(task, self.id))).unwrap_or(0)
    }
}

/// For a signal handler that is about to leave for good. The thread can then record again at once.
///
/// # Safety
/// The thread must return to no event that a handler has interrupted.
pub unsafe fn give_up_events() {
    let _ = thread::guarded(|| {
        thread::give_up_events();
        Ok(())
    });
}

/// Tells the traces of this process that it is about to call `exec` or `_exit`, or else that it has stayed after all.
pub fn note_departure(is_leaving: bool) {
    let _ = thread::guarded(|| {
        for recorder in registry::recorders()? {
            // Without the note, the program only seems to have been killed.
            let _ = recorder.writer.note_departure(is_leaving);
        }
        Ok(())
    });
}
