//! One thread's use of one recorder.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use super::recorder::{Recorder, Role, StreamLock, enter, with_stream};
use super::slots::Slot;
use super::spin::Patience;
use super::stream::Stream;
use super::tasks::Spread;
use crate::error::{Error, Result};
use crate::store::definitions::Kind;
use crate::store::encode::Tag;
use crate::sys;
use crate::tracer::Handle;
use crate::value::Values;

/// A seat never moves, and `local` keeps it on its thread, which is therefore the owner of `stream`.
pub struct Seat {
    pub tracer: Handle,
    recorder: Arc<Recorder>,
    slot: Option<&'static Slot>,
    /// Taken at the first plain call. A failure stays, so that events fail quickly.
    stream: OnceCell<Result<Arc<StreamLock>>>,
    /// Spreads different threads' spans over the task streams.
    pub spread: Spread,
    pub counts_cycles: bool,
    /// The keys that this thread has asked for, which some bindings do in every call.
    keys: RefCell<HashMap<Box<[u8]>, Tag>>,
}

impl Seat {
    pub fn new(tracer: Handle, recorder: Arc<Recorder>, slot: Option<&'static Slot>, spread: Spread) -> Self {
        let counts_cycles = recorder.member.timebase.counts_cycles;
        Self { tracer, recorder, slot, stream: OnceCell::new(), spread, counts_cycles, keys: RefCell::default() }
    }

    #[inline(always)]
    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    pub fn stream(&self) -> Option<&StreamLock> {
        self.stream.get()?.as_deref().ok()
    }

    pub fn open_slot(&self) {
        self.slot.inspect(|slot| slot.fill(self));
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
        self.stream().inspect(|stream| stream.tear());
        // SAFETY: the event is gone, and while the bias was raised no other could take the quick path.
        unsafe {
            self.recorder.task_streams.iter().for_each(|stream| stream.release_if_abandoned());
            self.recorder.batch.release_if_abandoned();
        }
        slot.bias.lower();
    }

    pub fn known_key(&self, name: &[u8]) -> Option<Tag> {
        self.keys.try_borrow().ok()?.get(name).copied()
    }

    pub fn define(&self, kind: Kind, name: &[u8], location: Option<(&[u8], u32)>) -> Result<Tag> {
        let tag = self.recorder.member.define(kind, name, location)?;
        if let (Kind::Key, Ok(mut keys)) = (kind, self.keys.try_borrow_mut()) {
            keys.insert(name.into(), tag);
        }
        Ok(tag)
    }

    pub fn take_stream(&self) -> Result<()> {
        self.with_stream(None, |_| Ok(()))
    }

    /// `name` is for the first lane, should a new stream be needed.
    fn with_stream<T>(&self, name: Option<&[u8]>, act: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
        if self.stream.get().is_none() {
            let _ = self.stream.set(self.recorder.lend_stream(name));
            self.open_slot();
            if let (Some(slot), Some(stream)) = (self.slot, self.stream()) {
                let may_drop_fence =
                    self.recorder.member.timebase.may_read_cycles() && sys::has_fence_for_all_threads();
                let mut guard = enter(stream, &mut { Patience::FULL })?;
                if guard.is_some() {
                    guard.adopt(&slot.bias, self.tracer.0, may_drop_fence);
                }
            }
        }
        with_stream(self.stream.get().ok_or(Error::CLOSED)?.as_deref().map_err(Error::clone)?, act)
    }

    fn with_lane(&self, name: Option<&[u8]>, act: impl FnOnce(&mut Stream, Result<usize>) -> Result<()>) -> Result<()> {
        self.with_stream(name, |stream| {
            let id = stream.id;
            let lane = stream.home(name, || self.recorder.define_lane(id, Role::Thread, name));
            act(stream, lane)
        })
    }

    pub fn start(&self, phase: Tag, values: impl Values) -> Result<()> {
        self.with_lane(None, |stream, lane| stream.start_nested(stream.tenant(), lane, phase, values))
    }

    pub fn stop(&self, phase: Tag, values: impl Values) -> Result<()> {
        // Setting up a stream must not be charged to a call that another thread started.
        let arrival = self.stream.get().is_none().then(|| self.recorder.member.timebase.now());
        let (tick, stopped) = self.with_stream(None, |stream| {
            let tick = arrival.unwrap_or_else(|| stream.text.now());
            Ok((tick, stream.stop(stream.tenant(), phase, tick, values)?))
        })?;
        if stopped || self.recorder.stop_elsewhere(phase, tick, values)? {
            return Ok(());
        }
        self.with_stream(None, |stream| stream.note_unmatched(phase.id(), tick))
    }

    /// Runs `act` on the stream of a task, or else of this thread.
    pub fn with_stream_of<T>(&self, task: Option<u64>, act: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
        match task {
            Some(task) => self.recorder.with_task_stream(Spread::of(task), act),
            None => self.with_stream(None, act),
        }
    }

    pub fn sample(&self, counter: Tag, value: f64) -> Result<()> {
        self.with_lane(None, |stream, lane| stream.sample(lane?, counter, value))
    }

    pub fn name_lane(&self, name: &[u8]) -> Result<()> {
        self.with_lane(Some(name), |_, lane| lane.map(drop))
    }
}

/// Never while it is in an event.
impl Drop for Seat {
    fn drop(&mut self) {
        self.slot.inspect(|slot| slot.clear());
        let Some(Ok(stream)) = self.stream.take() else { return };
        if let Ok(mut guard) = stream.lock(&mut { Patience::FULL }) {
            guard.disown();
        }
        let vacate = |stream: &mut Stream| {
            stream.vacate();
            Ok(())
        };
        if !self.recorder.is_closed() && with_stream(&stream, vacate).is_ok() {
            self.recorder.take_back(stream);
        }
    }
}
