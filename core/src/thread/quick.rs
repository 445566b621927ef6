//! The quick path. It takes no lock that it would wait long for, makes no system call that can fail, and neither
//! allocates nor panics. Each function gives `None`, having recorded nothing, if the slow path is needed.

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::ids::Location;

use super::context::ThreadContext;
use super::slots::{self, Slot};
use crate::base::{Handle, Values};
use crate::calls::{Event, SpanId};
use crate::process::{PastCall, Shard};
use crate::sink::{Moment, Record, Sink};
use crate::sys;

#[inline(always)]
pub fn try_record(tracer: Handle, event: Event<'_>, values: impl Values) -> Option<SpanId> {
    let shard = match event {
        Event::Start { phase, task: None } => {
            return for_thread(tracer, move || (Event::Start { phase, task: None }, values));
        }
        Event::Stop { phase, task: None } => {
            return for_thread(tracer, move || (Event::Stop { phase, task: None }, values));
        }
        Event::Sample { counter, value } => {
            return for_thread(tracer, move || (Event::Sample { counter, value }, values));
        }
        Event::Start { task: Some(task), .. } | Event::Stop { task: Some(task), .. } => Some(Shard::of(task)),
        Event::End(span) => Some(Shard(span.stream())),
        Event::Begin { .. } | Event::PastCall { .. } => None,
    };
    with_context(
        tracer,
        #[inline(always)]
        |context| on_shared_lane(context, shard.unwrap_or(context.shard), event, values),
    )
}

/// An event with its values, as a closure. Each kind of event then gets functions of its own, whose arguments fit in
/// registers.
pub trait EventFn<V>: Fn() -> (Event<'static>, V) + Copy {}

impl<V, F: Fn() -> (Event<'static>, V) + Copy> EventFn<V> for F {}

#[inline(always)]
fn for_thread<V: Values>(tracer: Handle, parts: impl EventFn<V>) -> Option<SpanId> {
    at_once(tracer, parts, true, move || with_a_fence(tracer, parts)).then(SpanId::default)
}

/// Gives `done` after the usual case of an event on the thread's own lane, and `otherwise` does all others. Only a
/// thread that may read the cycle counter is admitted here.
///
/// Each way out is a jump, so that an event in the same tick as the last needs no stack frame.
#[inline(always)]
pub fn at_once<R, V: Values>(tracer: Handle, parts: impl EventFn<V>, done: R, otherwise: impl FnOnce() -> R) -> R {
    let Some(slot) = slots::find_first(tracer).filter(|slot| slot.bias.try_raise()) else { return otherwise() };
    if !slot.bias.admits(tracer.0) {
        slot.bias.lower();
        return otherwise();
    }
    // SAFETY: the bias has admitted us, and is not lowered yet.
    let (count, sink) = (sys::cycles(), unsafe { slot.own_lane() }.0);
    let slot = Admitted(slot);
    if !sink.is_same_tick(count) {
        return on_new_tick(slot, count, parts, done, otherwise);
    }
    slot.finish(on_own_lane(slot, Moment { count, is_thorough: false }, parts), done, otherwise)
}

#[inline(never)]
fn on_new_tick<R, V: Values>(
    slot: Admitted,
    count: u64,
    parts: impl EventFn<V>,
    done: R,
    otherwise: impl FnOnce() -> R,
) -> R {
    // SAFETY: the caller has just found this, and nothing has changed the sink since.
    unsafe { std::hint::assert_unchecked(!slot.0.own_lane().0.is_same_tick(count)) };
    match on_own_lane(slot, Moment { count, is_thorough: false }, parts) {
        Some(()) => slot.finish(Some(()), done, otherwise),
        None => thoroughly(slot, count, parts, done, otherwise),
    }
}

#[cold]
#[inline(never)]
fn thoroughly<R, V: Values>(
    slot: Admitted,
    count: u64,
    parts: impl EventFn<V>,
    done: R,
    otherwise: impl FnOnce() -> R,
) -> R {
    slot.finish(on_own_lane(slot, Moment { count, is_thorough: true }, parts), done, otherwise)
}

#[cold]
#[inline(never)]
fn with_a_fence<V: Values>(tracer: Handle, parts: impl EventFn<V>) -> bool {
    let Some(slot) = slots::find(tracer).filter(|slot| slot.bias.try_raise()) else { return false };
    if !slot.bias.admits(tracer.0) && !slot.bias.admits_after_fence(tracer.0) {
        slot.bias.lower();
        return false;
    }
    // SAFETY: the bias has admitted us, and is not lowered yet.
    let count = unsafe { slot.own_lane() }.0.moment().count;
    thoroughly(Admitted(slot), count, parts, true, || false)
}

/// A slot whose bias has admitted this thread, and is not lowered yet.
#[derive(Clone, Copy)]
struct Admitted(&'static Slot);

impl Admitted {
    /// No copy may be used afterwards.
    #[inline(always)]
    fn finish<R>(self, recorded: Option<()>, done: R, otherwise: impl FnOnce() -> R) -> R {
        self.0.bias.lower();
        if recorded.is_some() { done } else { otherwise() }
    }
}

#[inline(always)]
fn on_own_lane<V: Values>(slot: Admitted, moment: Moment, parts: impl EventFn<V>) -> Option<()> {
    let (event, values) = parts();
    // SAFETY: as the type says.
    let (sink, calls) = unsafe { slot.0.own_lane() };
    match event {
        Event::Start { phase, .. } => calls.try_start(sink, None, moment, phase, values),
        Event::Stop { phase, .. } => calls.try_stop(sink, None, moment, phase, values),
        Event::Sample { counter, value } => sink.try_put(None, moment, Record::Sample(counter, value), ()).map(drop),
        Event::Begin { .. } | Event::End(_) | Event::PastCall { .. } => None,
    }
}

#[inline(always)]
fn on_shared_lane(context: &ThreadContext, shard: Shard, event: Event<'_>, values: impl Values) -> Option<SpanId> {
    let (recorder, no_span) = (&*context.recorder, |()| SpanId::default());
    if recorder.burst.is_open() {
        return None;
    }
    if let Event::PastCall { phase, lane, interval } = event {
        return recorder.try_record(PastCall { phase, lane, interval }, values).map(no_span);
    }
    // This early, the long chain of loads below overlaps with the read.
    let moment = Moment { count: if context.counts_cycles { sys::cycles() } else { 0 }, is_thorough: true };
    let stream = recorder.task_streams.pick(shard).get()?.as_ref().ok()?;
    // SAFETY: no thread is ever lent a task stream.
    unsafe {
        stream.try_unowned(
            #[inline(always)]
            |stream| match (stream.as_mut()?, event) {
                (it, Event::Start { phase, task }) => it.try_start_task(moment, task?, phase, values).map(no_span),
                (it, Event::Stop { phase, task }) => it.try_stop_task(moment, task?, phase, values).map(no_span),
                (it, Event::Begin { phase, lane }) => it.try_begin(moment, shard.0, phase, lane, values),
                (it, Event::End(span)) => it.try_end(moment, span, values).map(no_span),
                (_, Event::Sample { .. } | Event::PastCall { .. }) => None,
            },
        )
    }
}

/// The id of a name that this thread has asked for before, or of a phase in a burst.
#[inline(always)]
pub fn try_define(tracer: Handle, kind: Kind, name: &[u8], location: Option<Location<'_>>) -> Option<u32> {
    with_context(
        tracer,
        #[inline(always)]
        |context| match &context.recorder {
            recorder if recorder.is_closed() => None,
            recorder if kind == Kind::Phase && recorder.burst.is_open() => recorder.burst.try_define(name, location),
            _ => context.known(kind, name),
        },
    )
}

/// Whether a signal handler has interrupted one of the functions here.
pub fn is_in_event(tracer: Handle) -> bool {
    slots::find(tracer).is_some_and(|slot| slot.bias.raised_at().is_some())
}

#[inline(always)]
fn with_context<T>(tracer: Handle, act: impl FnOnce(&ThreadContext) -> Option<T>) -> Option<T> {
    let slot = slots::find(tracer).filter(|slot| slot.bias.try_raise())?;
    // SAFETY: a context leaves its slot before it is dropped, and is not dropped while the bias is raised.
    let result = match unsafe { slot.context(tracer).as_ref() } {
        Some(context) => act(context),
        None => None,
    };
    slot.bias.lower();
    result
}
