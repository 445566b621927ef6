//! One thread's use of one recorder.

use std::cell::OnceCell;
use std::sync::Arc;

use super::local::Local;
use super::recorder::{Own, Recorder, Role, StreamLock};
use super::shortcut;
use super::stream::Stream;
use super::tasks::Spread;
use crate::error::{Error, Result};
use crate::store::encode::Tag;
use crate::tracer::Handle;
use crate::value::Values;

/// A seat never moves, and `local` keeps it on its thread, which is therefore the owner of `stream`.
pub struct Seat {
    pub tracer: Handle,
    pub local: &'static Local,
    recorder: Arc<Recorder>,
    /// Taken at the first plain call. A failure stays, so that events fail quickly.
    stream: OnceCell<Result<Arc<StreamLock>>>,
    /// Spreads different threads' spans over the task streams.
    pub spread: Spread,
}

impl Seat {
    pub fn new(tracer: Handle, recorder: Arc<Recorder>, local: &'static Local, spread: Spread) -> Self {
        Self { tracer, local, recorder, stream: OnceCell::new(), spread }
    }

    #[inline(always)]
    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    pub fn stream(&self) -> Option<&StreamLock> {
        self.stream.get()?.as_deref().ok()
    }

    #[inline(always)]
    pub fn own(&self) -> Own<'_> {
        // SAFETY: the recorder lent the stream to this seat alone, and a seat stays on its thread.
        unsafe { Own::new(self.stream()) }
    }

    pub fn take_stream(&self) -> Result<()> {
        self.with_stream(None, |_, _| Ok(()))
    }

    /// `name` is for the first lane, should a new stream be needed.
    fn own_stream(&self, name: Option<&[u8]>) -> Result<&StreamLock> {
        if self.stream.get().is_none() {
            let lent = self.recorder.lend_stream(name).and_then(|stream| {
                stream.visit().map_err(|_| Error::REENTERED)?.adopt();
                Ok(stream)
            });
            let _ = self.stream.set(lent);
            shortcut::add(self);
        }
        self.stream.get().ok_or(Error::CLOSED)?.as_deref().map_err(Error::clone)
    }

    fn with_stream<T>(&self, name: Option<&[u8]>, act: impl FnOnce(&Recorder, &mut Stream) -> Result<T>) -> Result<T> {
        let lock = self.own_stream(name)?;
        // Without the cycle counter every event comes this way, and is spared the mutex.
        // SAFETY: this thread owns the stream.
        if let Some(mut quick) = unsafe { lock.try_as_owner() }
            && let Some(stream) = quick.get().as_mut().filter(|stream| stream.is_ready() && name.is_none())
        {
            return stream.at_rest(|stream| act(&self.recorder, stream));
        }
        self.own().with(lock, |stream| act(&self.recorder, stream))
    }

    fn with_lane(&self, name: Option<&[u8]>, act: impl FnOnce(&mut Stream, Result<usize>) -> Result<()>) -> Result<()> {
        self.with_stream(name, |recorder, stream| {
            let id = stream.id;
            let lane = stream.home(name, || recorder.define_lane(id, Role::Thread, name));
            act(stream, lane)
        })
    }

    pub fn start(&self, phase: Tag, values: impl Values) -> Result<()> {
        self.with_lane(None, |stream, lane| stream.start_nested(stream.tenant(), lane, phase, values))
    }

    pub fn stop(&self, phase: Tag, values: impl Values) -> Result<()> {
        // Setting up a stream must not be charged to a call that another thread started.
        let arrival = self.stream.get().is_none().then(|| self.recorder.member.timebase.now());
        let (tick, stopped) = self.with_stream(None, |_, stream| {
            let tick = arrival.unwrap_or_else(|| stream.text.now());
            Ok((tick, stream.stop(stream.tenant(), phase, tick, values)?))
        })?;
        if stopped || self.recorder.stop_elsewhere(phase, tick, values, self.own())? {
            return Ok(());
        }
        self.with_stream(None, |_, stream| stream.note_unmatched(phase.id(), tick))
    }

    pub fn sample(&self, counter: Tag, value: f64) -> Result<()> {
        self.with_lane(None, |stream, lane| stream.sample(lane?, counter, value))
    }

    pub fn name_lane(&self, name: &[u8]) -> Result<()> {
        self.with_lane(Some(name), |_, lane| lane.map(drop))
    }

    pub fn flush(&self) -> Result<()> {
        self.recorder.flush(self.own())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        shortcut::remove(self.tracer);
        let Some(Ok(stream)) = self.stream.take() else { return };
        // SAFETY: this thread still owns the stream.
        let vacated = unsafe { stream.lock_as_owner() }.map(|mut guard| {
            guard.iter_mut().for_each(|stream| stream.at_rest(Stream::vacate));
            guard.disown();
        });
        match vacated {
            Ok(()) => self.recorder.take_back(stream),
            // A signal handler is ending the thread in mid-event, and that event still points here.
            Err(_) => std::mem::forget(stream),
        }
    }
}
