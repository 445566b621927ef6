//! The quick path. It takes no lock that it would wait long for, makes no system call that can fail, and neither
//! allocates nor panics. Each function gives `None`, having recorded nothing, if the slow path is needed.

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::ids::Location;

use super::context::ThreadContext;
use super::slots;
use crate::base::{Handle, Values};
use crate::calls::{CallStack, Event, SpanId};
use crate::process::{PastCall, Shard};
use crate::sink::{EventWriter, Record, Sink};

#[inline(always)]
pub fn try_record(tracer: Handle, event: Event<'_>, values: impl Values) -> Option<SpanId> {
    let shard = match event {
        Event::Start { task: None, .. } | Event::Stop { task: None, .. } | Event::Sample { .. } => {
            let recorded = on_own_lane(tracer, event, values);
            return recorded.or_else(|| with_more_care(tracer, event.rebuilt(), values)).map(|()| SpanId::default());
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

/// The usual case of an event on the thread's own lane. It calls no function.
#[inline(always)]
pub fn on_own_lane(tracer: Handle, event: Event<'_>, values: impl Values) -> Option<()> {
    let slot = slots::find_first(tracer).filter(|slot| slot.bias.try_raise())?;
    let mut recorded = None;
    if slot.bias.admits(tracer.0) {
        // SAFETY: the bias has admitted us, and is not lowered yet.
        let (sink, calls) = unsafe { slot.own_lane() };
        if let Some(tick) = sink.try_now_by_cycles() {
            recorded = put(sink, calls, tick, event, values);
        }
    }
    slot.bias.lower();
    recorded
}

/// The same after a long gap, without the cycle counter, or while other threads need the stream.
#[cold]
#[inline(never)]
fn with_more_care(tracer: Handle, event: Event<'_>, values: impl Values) -> Option<()> {
    let slot = slots::find(tracer).filter(|slot| slot.bias.try_raise())?;
    let mut recorded = None;
    if slot.bias.admits(tracer.0) || slot.bias.admits_after_fence(tracer.0) {
        // SAFETY: the bias has admitted us, and is not lowered yet.
        let (sink, calls) = unsafe { slot.own_lane() };
        recorded = sink.try_now().and_then(|tick| put(sink, calls, tick, event, values));
    }
    slot.bias.lower();
    recorded
}

#[inline(always)]
fn put(sink: &mut EventWriter, calls: &mut CallStack, tick: u64, event: Event<'_>, values: impl Values) -> Option<()> {
    match event {
        Event::Start { phase, task: None } => calls.try_start(sink, None, tick, phase, values),
        Event::Stop { phase, task: None } => calls.try_stop(sink, None, tick, phase, values),
        Event::Sample { counter, value } => sink.try_put(None, tick, Record::Sample(counter, value), ()),
        _ => None,
    }
}

#[inline(always)]
fn on_shared_lane(context: &ThreadContext, shard: Shard, event: Event<'_>, values: impl Values) -> Option<SpanId> {
    let (recorder, no_span) = (&*context.recorder, |()| SpanId::default());
    if recorder.new_phases.is_in_burst() {
        return None;
    }
    if let Event::PastCall { phase, lane, interval } = event {
        return recorder.try_record(PastCall { phase, lane, interval }, values).map(no_span);
    }
    let stream = recorder.task_streams.pick(shard).get()?.as_ref().ok()?;
    // SAFETY: no thread is ever lent a task stream.
    unsafe {
        stream.try_unowned(
            #[inline(always)]
            |stream| match (stream.as_mut()?, event) {
                (it, Event::Start { phase, task }) => it.try_start_task(task?, phase, values).map(no_span),
                (it, Event::Stop { phase, task }) => it.try_stop_task(task?, phase, values).map(no_span),
                (it, Event::Begin { phase, lane }) => it.try_begin(shard.0, phase, lane, values),
                (it, Event::End(span)) => it.try_end(span, values).map(no_span),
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
            recorder if kind == Kind::Phase && recorder.new_phases.is_in_burst() => {
                recorder.new_phases.try_define(name, location)
            }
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
