//! Phases, and the ways to time a call of one.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use crate::clock::Interval;
use crate::error::{ErrorKind, Result};
use crate::record::{Boundary, Finished, SpanId, Spread, Ticket, local};
use crate::store::definitions::Kind;
use crate::store::encode::Tag;
use crate::tracer::{Handle, check_name};
use crate::value::{Checked, Value, Values};

/// A named kind of work, from [`Handle::phase`].
///
/// A start whose values are refused records nothing. A stop whose values are refused ends the
/// call without them. Both return the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    pub(crate) tracer: Handle,
    pub(crate) tag: Tag,
}

impl Phase {
    /// The tracer that it belongs to.
    pub fn tracer(self) -> Handle {
        self.tracer
    }

    /// Starts a call on this thread. Calls nest, and may be recursive.
    #[inline(always)]
    pub fn start(self) -> Result<()> {
        self.start_checked(())
    }

    /// Stops this thread's latest open call of the phase, or else the latest in the process. If
    /// there is none, the stop is counted as unmatched, and succeeds.
    #[inline(always)]
    pub fn stop(self) -> Result<()> {
        self.stop_checked(())
    }

    /// [`Phase::start`], with values on the call.
    #[inline(always)]
    pub fn start_with(self, values: &[Value<'_>]) -> Result<()> {
        self.tracer.unless_disabled(
            #[inline(always)]
            || self.start_checked(Checked::new(self.tracer, values)?),
        )
    }

    /// [`Phase::stop`], with values on the call. They replace the start's values of the same key.
    #[inline(always)]
    pub fn stop_with(self, values: &[Value<'_>]) -> Result<()> {
        ending(
            self.tracer,
            values,
            #[inline(always)]
            |values| self.stop_checked(values),
        )
    }

    /// The part of [`Phase::start`] that cannot fail or panic, for bindings that count instructions.
    /// If it returns `false`, it has done nothing, and `start` must be called.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_start(self) -> bool {
        local::at_once(
            self.tracer,
            #[inline(always)]
            |text, count| text.try_start(count, self.tag, ()),
        )
    }

    /// As [`Phase::try_start`], for [`Phase::stop`].
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_stop(self) -> bool {
        local::at_once(
            self.tracer,
            #[inline(always)]
            |text, count| text.try_stop(count, self.tag, ()),
        )
    }

    #[inline(always)]
    fn start_checked(self, values: impl Values) -> Result<()> {
        let quick = local::quickly(
            self.tracer,
            #[inline(always)]
            move |text, count| text.try_start(count, self.tag, values),
        );
        if quick || self.tracer.is_disabled() {
            Ok(())
        } else {
            local::record_boundary(self.tracer, Boundary::Start(self, None), move |seat| seat.start(self.tag, values))
        }
    }

    #[inline(always)]
    fn stop_checked(self, values: impl Values) -> Result<()> {
        let quick = local::quickly(
            self.tracer,
            #[inline(always)]
            move |text, count| text.try_stop(count, self.tag, values),
        );
        if quick || self.tracer.is_disabled() {
            Ok(())
        } else {
            local::record_boundary(self.tracer, Boundary::Stop(self, None), move |seat| seat.stop(self.tag, values))
        }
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
        let ticket =
            local::with_seat(self.tracer, |seat| seat.with_stream_of(task, |it| Ok(it.reserve(task, self.tag))));
        Ok(ticket?.map(|ticket| ticket.0))
    }

    /// Stops the call that [`Phase::reserve`] gave this ticket for, on the same task or thread.
    #[doc(hidden)]
    pub fn stop_reserved(self, task: Option<u64>, ticket: u64) -> Result<()> {
        local::record(self.tracer, |seat| seat.with_stream_of(task, |stream| stream.stop_reserved(Ticket(ticket))))
    }

    /// Starts a call that may overlap others, and may end on any thread.
    #[inline]
    pub fn begin(self) -> Result<Span> {
        self.begin_span(None, ())
    }

    /// [`Phase::begin`], with values on the call.
    pub fn begin_with(self, values: &[Value<'_>]) -> Result<Span> {
        if self.tracer.is_disabled() { self.begin() } else { self.begin_span(None, Checked::new(self.tracer, values)?) }
    }

    /// [`Phase::begin_with`], on a lane of this name.
    pub fn begin_on(self, lane: impl AsRef<[u8]>, values: &[Value<'_>]) -> Result<Span> {
        if self.tracer.is_disabled() {
            return self.begin();
        }
        check_name(Kind::Lane, lane.as_ref())?;
        self.begin_span(Some(lane.as_ref()), Checked::new(self.tracer, values)?)
    }

    #[inline(always)]
    fn begin_span(self, lane: Option<&[u8]>, values: impl Values) -> Result<Span> {
        if self.tracer.is_disabled() {
            return Ok(Span { tracer: self.tracer, id: SpanId::default() });
        }
        let quick = local::quickly_shared(
            self.tracer,
            |seat| seat.spread,
            #[inline(always)]
            |stream, count, spread| stream.try_begin(count, spread, self.tag, lane, values),
        );
        let id = match quick {
            Some(id) => id,
            None => local::record_boundary(self.tracer, Boundary::Begin(self), move |seat| {
                seat.recorder().begin(seat.spread, self.tag, lane, values)
            })?,
        };
        Ok(Span { tracer: self.tracer, id })
    }

    /// The phase as seen from a green thread or coroutine with this id.
    pub fn on_task(self, task: u64) -> Task {
        Task { phase: self, id: task }
    }

    /// Records a call that has already finished, on a lane of this name. Calls may come in any
    /// order. One that lies within a call of another phase on its lane is nested in that call.
    pub fn record(self, lane: impl AsRef<[u8]>, interval: Interval, values: &[Value<'_>]) -> Result<()> {
        self.tracer.unless_disabled(|| {
            check_name(Kind::Lane, lane.as_ref())?;
            let values = Checked::new(self.tracer, values)?;
            let call = Finished { phase: self.tag, lane: lane.as_ref(), interval, values };
            match local::quickly_with_seat(self.tracer, |seat| seat.recorder().try_record(call)) {
                Some(()) => Ok(()),
                None => local::record(self.tracer, move |seat| seat.recorder().record(call)),
            }
        })
    }
}

/// Ends a call whether or not its values are acceptable.
#[inline(always)]
fn ending<'a>(tracer: Handle, values: &'a [Value<'a>], end: impl FnOnce(Checked<'a>) -> Result<()>) -> Result<()> {
    if tracer.is_disabled() {
        return Ok(());
    }
    let checked = Checked::new(tracer, values);
    end(checked.as_ref().copied().unwrap_or_default())?;
    checked.map(drop)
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
        ManuallyDrop::new(self).finish(())
    }

    /// Ends the call, with values on it.
    pub fn end_with(self, values: &[Value<'_>]) -> Result<()> {
        let span = ManuallyDrop::new(self);
        ending(span.tracer, values, |values| span.finish(values))
    }

    #[inline(always)]
    fn finish(&self, values: impl Values) -> Result<()> {
        let Self { tracer, id } = *self;
        let quick = local::quickly_shared(
            tracer,
            |_| id.spread(),
            #[inline(always)]
            |stream, count, _| stream.try_end(count, id, values),
        );
        if quick.is_some() || tracer.is_disabled() {
            Ok(())
        } else {
            local::record_boundary(tracer, Boundary::End(id), move |seat| seat.recorder().end(id, values))
        }
    }

    /// The span as two numbers, for bindings. The call goes on.
    pub fn into_bits(self) -> [u64; 2] {
        let span = ManuallyDrop::new(self);
        [span.tracer.0, span.id.0]
    }

    /// The span from [`Span::into_bits`]. Ending it a second time counts as an unmatched stop.
    pub fn from_bits([tracer, id]: [u64; 2]) -> Self {
        Self { tracer: Handle(tracer), id: SpanId(id) }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let _ = self.finish(());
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
        self.start_checked(())
    }

    /// Stops a call, by the rule of [`Phase::stop`].
    #[inline]
    pub fn stop(self) -> Result<()> {
        self.stop_checked(())
    }

    /// [`Task::start`], with values on the call.
    pub fn start_with(self, values: &[Value<'_>]) -> Result<()> {
        self.phase.tracer.unless_disabled(|| self.start_checked(Checked::new(self.phase.tracer, values)?))
    }

    /// [`Task::stop`], with values on the call.
    pub fn stop_with(self, values: &[Value<'_>]) -> Result<()> {
        ending(self.phase.tracer, values, |values| self.stop_checked(values))
    }

    #[inline(always)]
    fn start_checked(self, values: impl Values) -> Result<()> {
        let Phase { tracer, tag } = self.phase;
        let quick = local::quickly_shared(
            tracer,
            |_| Spread::of(self.id),
            #[inline(always)]
            |stream, count, _| stream.try_start_task(count, self.id, tag, values),
        );
        if quick.is_some() || tracer.is_disabled() {
            Ok(())
        } else {
            local::record_boundary(tracer, Boundary::Start(self.phase, Some(self.id)), move |seat| {
                seat.recorder().start_task(self.id, tag, values)
            })
        }
    }

    #[inline(always)]
    fn stop_checked(self, values: impl Values) -> Result<()> {
        let Phase { tracer, tag } = self.phase;
        let quick = local::quickly_shared(
            tracer,
            |_| Spread::of(self.id),
            #[inline(always)]
            |stream, count, _| stream.try_stop_task(count, self.id, tag, values),
        );
        if quick.is_some() || tracer.is_disabled() {
            Ok(())
        } else {
            local::record_boundary(tracer, Boundary::Stop(self.phase, Some(self.id)), move |seat| {
                seat.recorder().stop_task(self.id, tag, values)
            })
        }
    }
}
