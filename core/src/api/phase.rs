//! Phases, the ways to time a call of one, and counters.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use super::event::Event;
use crate::base::{ErrorKind, Handle, Id, Key, Result, Value};
use crate::calls::{self, SpanId, StopToken};
use crate::thread;
use crate::time::Interval;

/// A named kind of work, from [`Handle::phase`].
///
/// A start whose values are refused records nothing. A stop whose values are refused ends the
/// call without them. Both return the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    pub(crate) tracer: Handle,
    pub(crate) id: Id,
}

impl Phase {
    /// The tracer that it belongs to.
    pub fn tracer(self) -> Handle {
        self.tracer
    }

    /// Starts a call on this thread. Calls nest, and may be recursive.
    #[inline(always)]
    pub fn start(self) -> Result<()> {
        self.starting(None).record().map(drop)
    }

    /// Stops this thread's latest open call of the phase, or else the latest in the process. If
    /// there is none, the stop is counted as unmatched, and succeeds.
    #[inline(always)]
    pub fn stop(self) -> Result<()> {
        self.stopping(None).record().map(drop)
    }

    /// [`Phase::start`], with values on the call.
    #[inline(always)]
    pub fn start_with(self, values: &[Value<'_>]) -> Result<()> {
        self.starting(None).record_with(values).map(drop)
    }

    /// [`Phase::stop`], with values on the call. They replace the start's values of the same key.
    #[inline(always)]
    pub fn stop_with(self, values: &[Value<'_>]) -> Result<()> {
        self.stopping(None).record_with(values).map(drop)
    }

    /// Starts a call that stops when the guard is dropped.
    #[inline]
    pub fn scope(self) -> Result<Scope> {
        self.scope_with(&[])
    }

    /// [`Phase::scope`], with values on the call.
    #[inline]
    pub fn scope_with(self, values: &[Value<'_>]) -> Result<Scope> {
        match self.start_with(values) {
            Ok(()) => Ok(Scope { phase: self, on_this_thread: PhantomData }),
            Err(error) => {
                // A start that was lost awaits its stop, and would otherwise take that of the call around it.
                if error.kind() == ErrorKind::Record {
                    let _ = self.stop();
                }
                Err(error)
            }
        }
    }

    /// Sets the latest open call on a task, or else on this thread, apart from all stops but
    /// [`Phase::stop_reserved`]. It is for a call that turns out to outlive the function that started it.
    #[doc(hidden)]
    pub fn reserve(self, task: Option<u64>) -> Result<Option<u64>> {
        if self.tracer.is_disabled() {
            return Ok(None);
        }
        thread::with_recorder(self.tracer, |recorder| {
            recorder.with_stream_of(task, |stream| Ok(stream.reserve(task, self.id).map(|reservation| reservation.0)))
        })
    }

    /// Stops the call that [`Phase::reserve`] gave this reservation for, on the same task or thread.
    #[doc(hidden)]
    pub fn stop_reserved(self, task: Option<u64>, reservation: u64) -> Result<()> {
        thread::record_with(self.tracer, |it| {
            it.with_stream_of(task, |stream| stream.stop_reserved(StopToken(reservation)))
        })
    }

    /// Starts a call that may overlap others, and may end on any thread.
    #[inline]
    pub fn begin(self) -> Result<Span> {
        self.beginning(None).record().map(Span::from_bits)
    }

    /// [`Phase::begin`], with values on the call.
    pub fn begin_with(self, values: &[Value<'_>]) -> Result<Span> {
        self.beginning(None).record_with(values).map(Span::from_bits)
    }

    /// [`Phase::begin_with`], on a lane of this name.
    pub fn begin_on(self, lane: impl AsRef<[u8]>, values: &[Value<'_>]) -> Result<Span> {
        self.beginning(Some(lane.as_ref())).record_with(values).map(Span::from_bits)
    }

    /// The phase as seen from a green thread or coroutine with this id.
    pub fn on_task(self, task: u64) -> Task {
        Task { phase: self, id: task }
    }

    /// Records a call that has already finished, on a lane of this name. Calls may come in any
    /// order. One that lies within a call of another phase on its lane is nested in that call.
    pub fn record(self, lane: impl AsRef<[u8]>, interval: Interval, values: &[Value<'_>]) -> Result<()> {
        self.finished(lane.as_ref(), interval).record_with(values).map(drop)
    }
}

/// The events of a phase, for bindings. Without a task, a call is on this thread.
#[doc(hidden)]
impl Phase {
    #[inline(always)]
    pub fn starting(self, task: Option<u64>) -> Event<'static> {
        Event::new(self.tracer, calls::Event::Start { phase: self.id, task })
    }

    #[inline(always)]
    pub fn stopping(self, task: Option<u64>) -> Event<'static> {
        Event::new(self.tracer, calls::Event::Stop { phase: self.id, task })
    }

    #[inline(always)]
    pub fn beginning(self, lane: Option<&[u8]>) -> Event<'_> {
        Event::new(self.tracer, calls::Event::Begin { phase: self.id, lane })
    }

    #[inline(always)]
    pub fn finished(self, lane: &[u8], interval: Interval) -> Event<'_> {
        Event::new(self.tracer, calls::Event::PastCall { phase: self.id, lane, interval })
    }
}

/// A running call that stops when this is dropped. It cannot leave its thread; a [`Span`] can.
///
/// A stop that fails on drop is counted, and [`Tracer::close`](crate::Tracer::close) reports it.
#[derive(Debug)]
#[must_use = "the call stops as soon as the guard is dropped"]
pub struct Scope {
    phase: Phase,
    on_this_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Stops the call now, with values on it.
    #[inline]
    pub fn stop_with(self, values: &[Value<'_>]) -> Result<()> {
        ManuallyDrop::new(self).phase.stop_with(values)
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        let _ = self.phase.stop();
    }
}

/// A running call with a lane to itself. Dropping it ends it.
#[derive(Debug)]
#[must_use = "the call ends as soon as the span is dropped"]
pub struct Span {
    tracer: Handle,
    id: SpanId,
}

impl Span {
    /// Ends the call.
    #[inline]
    pub fn end(self) -> Result<()> {
        Self::ending(self.into_bits()).record().map(drop)
    }

    /// Ends the call, with values on it.
    pub fn end_with(self, values: &[Value<'_>]) -> Result<()> {
        Self::ending(self.into_bits()).record_with(values).map(drop)
    }

    /// The event that ends the span with these bits, for bindings.
    #[doc(hidden)]
    #[inline(always)]
    pub fn ending([tracer, id]: [u64; 2]) -> Event<'static> {
        Event::new(Handle(tracer), calls::Event::End(SpanId(id)))
    }

    /// The span as two numbers, for bindings. The call goes on.
    #[inline]
    pub fn into_bits(self) -> [u64; 2] {
        let span = ManuallyDrop::new(self);
        [span.tracer.0, span.id.0]
    }

    /// The span from [`Span::into_bits`]. Ending it a second time counts as an unmatched stop.
    #[inline]
    pub fn from_bits([tracer, id]: [u64; 2]) -> Self {
        Self { tracer: Handle(tracer), id: SpanId(id) }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let _ = Self::ending([self.tracer.0, self.id.0]).record();
    }
}

/// A phase on one task. The calls of a task nest like those of a thread, whichever threads run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    phase: Phase,
    id: u64,
}

impl Task {
    /// Starts a call on the task.
    #[inline]
    pub fn start(self) -> Result<()> {
        self.phase.starting(Some(self.id)).record().map(drop)
    }

    /// Stops a call, by the rule of [`Phase::stop`].
    #[inline]
    pub fn stop(self) -> Result<()> {
        self.phase.stopping(Some(self.id)).record().map(drop)
    }

    /// [`Task::start`], with values on the call.
    pub fn start_with(self, values: &[Value<'_>]) -> Result<()> {
        self.phase.starting(Some(self.id)).record_with(values).map(drop)
    }

    /// [`Task::stop`], with values on the call.
    pub fn stop_with(self, values: &[Value<'_>]) -> Result<()> {
        self.phase.stopping(Some(self.id)).record_with(values).map(drop)
    }
}

/// A series of numbers over time, from [`Handle::counter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub(crate) tracer: Handle,
    pub(crate) id: Id,
}

impl Counter {
    /// Records the counter's value now, on this thread's lane.
    #[inline]
    pub fn sample(self, value: f64) -> Result<()> {
        Event::new(self.tracer, calls::Event::Sample { counter: self.id, value }).record().map(drop)
    }
}

macro_rules! as_two_words {
    ($($name:ident),*) => {$(
        impl $name {
            /// The value as two numbers, for bindings.
            #[inline(always)]
            pub fn to_bits(self) -> [u64; 2] {
                [self.tracer.0, self.id.0.into()]
            }

            /// The value from `to_bits`. Other numbers give errors or a wrong trace, but are memory-safe.
            #[inline(always)]
            pub fn from_bits([tracer, id]: [u64; 2]) -> Self {
                Self { tracer: Handle(tracer), id: Id(id as u32) }
            }
        }
    )*};
}

as_two_words!(Phase, Key, Counter);
