//! One thread's use of one tracer.

use std::cell::OnceCell;
use std::sync::Arc;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::ids::Location;

use super::context::ThreadContext;
use super::slots::Slot;
use crate::base::{Checked, Error, Handle, Id, Result};
use crate::calls::{Event, SpanId};
use crate::process::{LaneKind, PastCall, Recorder, Shard, StreamLock, WordStream, enter, with_stream};
use crate::sink::Sink;
use crate::sync::Patience;
use crate::sys;

/// One thread's way into one tracer. It never moves, and stays on its thread, which is therefore the owner of `stream`.
pub struct ThreadRecorder {
    pub tracer: Handle,
    context: ThreadContext,
    slot: Option<&'static Slot>,
    /// Taken at the first plain call. A failure stays, so that events fail quickly.
    stream: OnceCell<Result<Arc<StreamLock>>>,
}

impl ThreadRecorder {
    pub fn new(tracer: Handle, context: ThreadContext, slot: Option<&'static Slot>) -> Self {
        Self { tracer, context, slot, stream: OnceCell::new() }
    }

    /// The tracer's recorder for the whole process.
    pub fn shared(&self) -> &Recorder {
        &self.context.recorder
    }

    pub fn open_slot(&self) {
        self.slot.inspect(|slot| slot.fill(self.tracer, &self.context));
    }

    pub fn shut_slot(&self) {
        self.slot.inspect(|slot| slot.shut());
    }

    /// Whether a signal handler has interrupted an event on the quick path.
    pub fn is_in_event(&self) -> bool {
        self.slot.is_some_and(|slot| slot.bias.raised_at().is_some())
    }

    /// Frees what an interrupted event holds, if it is gone. Whoever next locks those streams repairs them.
    ///
    /// # Safety
    /// If `is_gone` says so of the event's stack pointer, the event must never resume.
    pub unsafe fn give_up_event_if(&self, is_gone: impl FnOnce(usize) -> bool) {
        let Some(slot) = self.slot.filter(|slot| slot.bias.raised_at().is_some_and(is_gone)) else { return };
        slot.bias.withdraw();
        self.stream.get().into_iter().flatten().for_each(|stream| stream.tear());
        // SAFETY: the event is gone, and while the bias was raised no other could take the quick path.
        unsafe { self.shared().release_abandoned_locks() };
        slot.bias.lower();
    }

    pub fn define(&self, kind: Kind, name: &[u8], location: Option<Location<'_>>) -> Result<u32> {
        self.shared().define(kind, name, location).inspect(|&id| self.context.remember(kind, name, id))
    }

    pub fn take_stream(&self) -> Result<()> {
        self.with_stream(None, |_| Ok(()))
    }

    /// `name` is for the first lane, should a new stream be needed. Afterwards the quick path is open, if it can be.
    fn with_stream<T>(&self, name: Option<&[u8]>, act: impl FnOnce(&mut WordStream) -> Result<T>) -> Result<T> {
        let is_new = self.stream.get().is_none();
        let lock = self.stream.get_or_init(|| self.shared().lend_stream(name)).as_ref().map_err(Error::clone)?;
        let mut guard = enter(lock, &mut { Patience::FULL })?;
        if let Some(slot) = self.slot.filter(|_| is_new && guard.is_some()) {
            let may_drop_fence = self.shared().writer.timebase.may_read_cycles() && sys::has_fence_for_all_threads();
            guard.adopt(&slot.bias, self.tracer.0, may_drop_fence);
        }
        let stream = guard.as_mut().ok_or(Error::CLOSED)?;
        if let Some(meter) = self.shared().writer.usage.as_ref().filter(|_| is_new) {
            stream.sink.watch_thread(meter.clone());
        }
        let result = act(stream);
        if let Some((slot, lane)) = self.slot.zip(stream.own_lane()).filter(|_| !self.shared().new_phases.is_in_burst())
        {
            slot.point_at(lane);
            guard.readmit();
        }
        result
    }

    /// Runs `act` on the stream of a task, or else of this thread.
    pub fn with_stream_of<T>(&self, task: Option<u64>, act: impl FnOnce(&mut WordStream) -> Result<T>) -> Result<T> {
        match task {
            Some(task) => self.shared().with_task_stream(Shard::of(task), act),
            None => self.with_stream(None, act),
        }
    }

    /// An event must come after the definition of its phase.
    fn end_burst(&self) {
        let shared = self.shared();
        if shared.new_phases.is_in_burst() {
            // Closing the tracer reports a failure that lasts.
            let _ = shared.new_phases.end_burst(&shared.writer, &mut { Patience::FULL });
        }
    }

    /// Records a start or a stop at a moment on the monotonic clock that has passed, or at the last event if that is later.
    pub fn record_late(&self, phase: Id, is_start: bool, task: Option<u64>, at_ns: u64) -> Result<()> {
        self.end_burst();
        let timebase = &self.shared().writer.timebase;
        let tick = timebase.since_zero(at_ns) / timebase.resolution.ns_per_tick();
        let kind = if task.is_some() { LaneKind::Task } else { LaneKind::Thread };
        self.with_stream_of(task, |stream| {
            if is_start {
                stream.start_at(task, phase, tick, self.shared().lane_maker(stream, kind, None))
            } else if stream.stop(task, phase, tick, ())? {
                Ok(())
            } else {
                stream.note_unmatched(Some(phase), tick)
            }
        })
    }

    pub fn record(&self, event: Event<'_>, values: Checked<'_>) -> Result<SpanId> {
        self.end_burst();
        let shared = self.shared();
        let define = |stream: &WordStream| shared.lane_maker(stream, LaneKind::Thread, None);
        match event {
            Event::Start { phase, task: None } => {
                self.with_stream(None, |it| it.start(None, phase, values, define(it)))
            }
            Event::Start { phase, task: Some(task) } => shared.start_task(task, phase, values),
            Event::Stop { phase, task: None } => self.stop(phase, values),
            Event::Stop { phase, task: Some(task) } => shared.stop_task(task, phase, values),
            Event::Begin { phase, lane } => return shared.begin(self.context.shard, phase, lane, values),
            Event::End(span) => shared.end(span, values),
            Event::Sample { counter, value } => self.with_stream(None, |it| it.sample(counter, value, define(it))),
            Event::PastCall { phase, lane, interval } => shared.record(PastCall { phase, lane, interval }, values),
        }
        .map(|()| SpanId::default())
    }

    fn stop(&self, phase: Id, values: Checked<'_>) -> Result<()> {
        // Setting up a stream must not be charged to a call that another thread started.
        let arrival = self.stream.get().is_none().then(|| self.shared().writer.timebase.now());
        let (tick, stopped) = self.with_stream(None, |stream| {
            let tick = arrival.unwrap_or_else(|| stream.sink.now());
            Ok((tick, stream.stop(None, phase, tick, values)?))
        })?;
        if stopped || self.shared().stop_elsewhere(phase, tick, values)? {
            return Ok(());
        }
        self.with_stream(None, |stream| stream.note_unmatched(Some(phase), tick))
    }

    pub fn unname_lane(&self) -> Result<()> {
        self.with_stream(None, |stream| {
            stream.leave_home();
            Ok(())
        })
    }

    pub fn name_lane(&self, name: &[u8]) -> Result<()> {
        let name = Some(name);
        self.with_stream(name, |it| it.home(name, self.shared().lane_maker(it, LaneKind::Thread, name)).map(drop))
    }
}

/// Never while it is in an event.
impl Drop for ThreadRecorder {
    fn drop(&mut self) {
        self.slot.inspect(|slot| slot.clear());
        let Some(Ok(stream)) = self.stream.take() else { return };
        if let Ok(mut guard) = stream.lock(&mut { Patience::FULL }) {
            guard.disown();
        }
        let vacate = |stream: &mut WordStream| {
            stream.vacate();
            stream.sink.forget_thread();
            Ok(())
        };
        if !self.shared().is_closed() && with_stream(&stream, vacate).is_ok() {
            self.shared().take_back(stream);
        }
    }
}
