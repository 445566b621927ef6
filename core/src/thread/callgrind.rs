//! A thread's starts and stops on their way to Callgrind.
//!
//! Callgrind counts by thread, so each thread has one stream for all its tracers, tasks and spans. That needs no lock
//! and no system call, which would disturb what is measured.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::label::AttributionMethod;

use crate::base::{Error, Handle, Id, Result};
use crate::calls::{Event, SpanId, Stream};
use crate::process::registry;
use crate::sink::callgrind::{CallgrindSink, METHOD};
use crate::sync::Patience;
use crate::sys::{SyscallGuard, valgrind};

const MAX_STRAY_STOPS: usize = 1 << 16;

/// Stops that found no call on their own thread. It is only ever tried, since a fork may have left it locked.
static STRAY_STOPS: Mutex<VecDeque<Option<(Handle, Event<'static>)>>> = Mutex::new(VecDeque::new());
/// How many there have ever been.
static STRAY_COUNT: AtomicU64 = AtomicU64::new(0);

pub struct ThreadProfiler {
    /// `None` while it is as Callgrind started the thread.
    is_collecting: Cell<Option<bool>>,
    calls: RefCell<Option<Box<ProfilerState>>>,
}

struct ProfilerState {
    stream: Stream<CallgrindSink>,
    /// The sink's id for each tracer's phase.
    ids: BTreeMap<(u64, Id), Id>,
    lanes: Cell<u32>,
    /// How many stray stops it has looked at.
    seen_strays: u64,
}

impl ThreadProfiler {
    pub const fn new() -> Self {
        Self { is_collecting: Cell::new(None), calls: RefCell::new(None) }
    }

    #[inline(always)]
    fn is_collecting(&self, method: &AttributionMethod) -> bool {
        self.is_collecting.get().unwrap_or(!matches!(method, AttributionMethod::Toggle(_)))
    }

    #[inline(always)]
    fn collect(&self, method: &AttributionMethod, wanted: bool) {
        if self.is_collecting(method) != wanted {
            self.is_collecting.set(Some(wanted));
            valgrind::toggle_collection();
        }
    }

    /// Our own work is not counted. `None` unless Callgrind is in use.
    #[inline(always)]
    fn uncounted<T>(&self, act: impl FnOnce(&mut ProfilerState) -> T) -> Option<T> {
        let method = METHOD.get()?;
        self.collect(method, false);
        let mut calls = self.calls.borrow_mut();
        let calls = calls.get_or_insert_with(|| ProfilerState::new(method));
        let result = act(calls);
        self.collect(method, calls.stream.sink.settle());
        Some(result)
    }

    /// Nor is our work on names, samples and finished calls, which leaves the thread in its phase.
    pub fn paused<T>(&self, act: impl FnOnce() -> T) -> T {
        let Some(method) = METHOD.get() else { return act() };
        let was_collecting = self.is_collecting(method);
        self.collect(method, false);
        let result = act();
        self.collect(method, was_collecting);
        result
    }

    /// `on_new_phase` runs when this thread first starts a phase.
    #[inline(never)]
    pub fn record(&self, tracer: Handle, event: Event<'_>, on_new_phase: fn()) -> Result<SpanId> {
        let recorded = self.uncounted(|calls| {
            if STRAY_COUNT.load(Relaxed) != calls.seen_strays {
                calls.take_stray_stops();
            }
            calls.record(tracer, event, on_new_phase)
        });
        recorded.unwrap_or(Err(Error::CLOSED))
    }

    /// A forked child inherits the counts so far, and starts a profile that knows of no phase.
    pub fn mark_fork(&self) {
        self.uncounted(|calls| calls.stream.sink.tell());
    }

    /// Ends this thread's calls in a tracer, or all of them.
    pub fn end_calls(&self, tracer: Option<Handle>) {
        if self.calls.borrow().is_some() {
            self.uncounted(|ProfilerState { stream, ids, .. }| {
                let gone = ids.iter().filter(|(key, _)| tracer.is_none_or(|tracer| tracer.0 == key.0));
                let gone = std::collections::BTreeSet::from_iter(gone.map(|(_, &id)| id));
                stream.sink.forget(|phase| gone.contains(&phase));
            });
            self.calls.borrow_mut().take_if(|_| tracer.is_none());
        }
    }
}

impl ProfilerState {
    #[cold]
    fn new(method: &'static AttributionMethod) -> Box<Self> {
        let stream = Stream::new(CallgrindSink::new(method), true);
        Box::new(Self { stream, ids: BTreeMap::new(), lanes: Cell::new(0), seen_strays: STRAY_COUNT.load(Relaxed) })
    }

    #[inline(always)]
    fn record(&mut self, tracer: Handle, event: Event<'_>, on_new_phase: fn()) -> Result<SpanId> {
        let stop = match event {
            Event::Start { phase, .. } | Event::Begin { phase, .. } => {
                let known = self.ids.get(&(tracer.0, phase)).copied();
                let id = known.map_or_else(|| self.learn(tracer, phase).inspect(|_| on_new_phase()), Ok)?;
                let new_lane = || Ok(Id(self.lanes.replace(self.lanes.get() + 1)));
                return match event {
                    Event::Start { task, .. } => self.stream.start(task, id, (), new_lane).map(|()| SpanId::default()),
                    _ => self.stream.begin(0, id, None, (), new_lane),
                };
            }
            Event::Stop { phase, task } => Event::Stop { phase, task },
            Event::End(span) => Event::End(span),
            Event::Sample { .. } | Event::PastCall { .. } => return Ok(SpanId::default()),
        };
        if !self.stop(tracer, stop)? {
            pass_on(tracer, stop);
        }
        Ok(SpanId::default())
    }

    /// `false` if it ends none of this thread's calls.
    #[inline(always)]
    fn stop(&mut self, tracer: Handle, stop: Event<'_>) -> Result<bool> {
        match stop {
            Event::Stop { phase, task } => {
                let Some(&id) = self.ids.get(&(tracer.0, phase)) else { return Ok(false) };
                Ok(self.stream.stop(task, id, 0, ())? || (task.is_none() && self.stream.stop_any(id, 0, ())?))
            }
            Event::End(span) => self.stream.end(span, 0, ()),
            _ => Ok(false),
        }
    }

    #[cold]
    fn learn(&mut self, tracer: Handle, phase: Id) -> Result<Id> {
        let (_syscalls, recorder) = (SyscallGuard::enter(), registry::find(tracer)?);
        recorder.new_phases.end_burst(&recorder.writer, &mut { Patience::FULL })?;
        let id = recorder.writer.with_ids(|ids| {
            let (name, _) = ids.names(Kind::Phase).iter_from(0).find(|&(_, id)| id == phase.0)?;
            Some(self.stream.sink.define_phase(name))
        })?;
        id.inspect(|&id| _ = self.ids.insert((tracer.0, phase), id)).ok_or(Error::CLOSED)
    }

    /// Ends the calls that other threads have stopped.
    #[cold]
    fn take_stray_stops(&mut self) {
        let Ok(mut stops) = STRAY_STOPS.try_lock() else { return };
        let unseen = STRAY_COUNT.load(Relaxed) - std::mem::replace(&mut self.seen_strays, STRAY_COUNT.load(Relaxed));
        let first = stops.len().saturating_sub(unseen as usize);
        for stop in stops.range_mut(first..) {
            stop.take_if(|&mut (tracer, stop)| self.stop(tracer, stop).unwrap_or(true));
        }
    }
}

/// Leaves a stop for the thread that started its call, which sees it at its own next event.
#[cold]
fn pass_on(tracer: Handle, stop: Event<'static>) {
    if let Ok(mut stops) = STRAY_STOPS.try_lock() {
        if stops.len() == MAX_STRAY_STOPS {
            stops.pop_front();
        }
        stops.push_back(Some((tracer, stop)));
        STRAY_COUNT.fetch_add(1, Relaxed);
    }
}
