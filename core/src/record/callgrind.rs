//! Under `ppamltracer cache --run`, starts and stops tell Callgrind which phase each thread is in.
//!
//! They are then not recorded: times under Valgrind mean nothing, and writing them would slow the
//! run and disturb the simulated caches. No thread gets a slot, so all events come here from
//! the slow path, and the quick path knows nothing of this.
//!
//! Shared state is only ever tried, never waited for, since a fork may have left it locked.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use super::lanes::MAX_DEPTH;
use super::{SpanId, registry};
use crate::error::Result;
use crate::phase::Phase;
pub use crate::store::label::Method;
use crate::store::label::{self, Label, METHOD_VARIABLE};
use crate::sys::{self, valgrind};
use crate::tracer::Handle;

/// Dumping is given up after about a thousand calls. In a large program a dump takes tens of
/// milliseconds and hundreds of kilobytes, so there it is given up by its time.
const MAX_DUMPS: u64 = 2500;
const MAX_DUMPING_NS: u64 = 2_000_000_000;
const MIN_DUMPS: u64 = 50;
const MAX_UNMEASURED_PHASES: usize = 1000;
const MAX_STRAY_STOPS: usize = 1 << 16;

static METHOD: OnceLock<Option<Method>> = OnceLock::new();
static DUMPS: AtomicU64 = AtomicU64::new(0);
static DUMPING_NS: AtomicU64 = AtomicU64::new(0);
static UNMEASURED: Mutex<BTreeSet<Vec<u8>>> = Mutex::new(BTreeSet::new());
/// Numbers the starts, and so the spans.
static STARTS: AtomicU64 = AtomicU64::new(0);
/// Stops that found no call on their own thread, each with the number of the next start.
static STRAY_STOPS: Mutex<VecDeque<(Option<Boundary>, u64)>> = Mutex::new(VecDeque::new());
/// How many there have ever been.
static STRAY_COUNT: AtomicU64 = AtomicU64::new(0);

/// Must come before the first tracer opens.
pub fn configure() {
    METHOD.get_or_init(|| {
        crate::options::read(METHOD_VARIABLE)
            .filter(|_| valgrind::is_running())
            .and_then(|text| Method::decode(text.as_bytes()))
    });
}

#[inline(always)]
pub fn method() -> Option<&'static Method> {
    METHOD.get()?.as_ref()
}

/// A start or a stop, with its task if it has one.
#[derive(Clone, Copy)]
pub enum Boundary {
    Start(Phase, Option<u64>),
    Stop(Phase, Option<u64>),
    Begin(Phase),
    End(SpanId),
}

struct Call {
    start: Boundary,
    number: u64,
    name: usize,
}

impl Call {
    fn is_ended_by(&self, stop: Boundary) -> bool {
        match (self.start, stop) {
            (Boundary::Start(phase, task), Boundary::Stop(other, by)) => phase == other && (task == by || by.is_none()),
            (Boundary::Begin(_), Boundary::End(span)) => span.0 == self.number,
            _ => false,
        }
    }
}

struct Name {
    tracer: Handle,
    text: Vec<u8>,
    is_chosen: bool,
    is_announced: bool,
}

/// The calls that started on one thread. Costs go to the latest that is still open.
#[derive(Default)]
struct Calls {
    open: Vec<Call>,
    names: Vec<Name>,
    indexes: BTreeMap<(u64, u64), usize>,
    /// How many stray stops it has looked at.
    seen_strays: u64,
    last_label: Option<usize>,
}

/// One thread's state.
pub struct Meter {
    /// `None` while it is as Callgrind started the thread.
    is_collecting: Cell<Option<bool>>,
    calls: RefCell<Option<Box<Calls>>>,
}

impl Meter {
    pub const fn new() -> Self {
        Self { is_collecting: Cell::new(None), calls: RefCell::new(None) }
    }

    #[inline(always)]
    fn collect(&self, method: &Method, wanted: bool) {
        if self.is_collecting.replace(Some(wanted)).unwrap_or(!matches!(method, Method::Toggle(_))) != wanted {
            valgrind::toggle_collection();
        }
    }

    /// Our own work is not counted.
    #[inline(always)]
    fn uncounted<T>(&self, method: &Method, act: impl FnOnce(&mut Calls) -> T) -> T {
        self.collect(method, false);
        let mut calls = self.calls.borrow_mut();
        let calls = calls.get_or_insert_default();
        let result = act(calls);
        let is_chosen = calls.innermost().is_some_and(|name| calls.names[name].is_chosen);
        self.collect(method, is_chosen || !matches!(method, Method::Toggle(_)));
        result
    }

    /// Returns what stands for the call, if it starts one.
    #[inline(never)]
    pub fn cross(&self, method: &Method, boundary: Boundary) -> Result<SpanId> {
        self.uncounted(method, |calls| {
            let before = calls.innermost();
            let number = calls.apply(method, boundary)?;
            if STRAY_COUNT.load(Relaxed) != calls.seen_strays {
                calls.apply_stray_stops();
            }
            if calls.innermost() != before {
                calls.mark(method);
            }
            Ok(SpanId(number))
        })
    }

    /// A forked child inherits the counts so far, and starts a profile that knows of no phase.
    pub fn mark_fork(&self) {
        if let Some(method) = method() {
            self.uncounted(method, |calls| calls.mark(method));
        }
    }

    /// Ends this thread's calls in a tracer, or all of them.
    pub fn end_calls(&self, tracer: Option<Handle>) {
        let Some(method) = method().filter(|_| self.calls.borrow().is_some()) else { return };
        self.uncounted(method, |calls| {
            let before = calls.innermost();
            calls.open.retain(|call| tracer.is_some_and(|tracer| calls.names[call.name].tracer != tracer));
            if calls.innermost() != before {
                calls.mark(method);
            }
        });
        self.calls.borrow_mut().take_if(|_| tracer.is_none());
    }
}

impl Calls {
    #[inline(always)]
    fn innermost(&self) -> Option<usize> {
        self.open.last().map(|call| call.name)
    }

    #[inline(always)]
    fn apply(&mut self, method: &Method, boundary: Boundary) -> Result<u64> {
        let (Boundary::Start(phase, _) | Boundary::Begin(phase)) = boundary else {
            match self.open.iter().rposition(|call| call.is_ended_by(boundary)) {
                Some(index) if index + 1 == self.open.len() => drop(self.open.pop()),
                Some(index) => drop(self.open.remove(index)),
                None => pass_on(boundary),
            }
            return Ok(0);
        };
        let known = self.indexes.get(&(phase.tracer.0, phase.tag.0)).copied();
        let (name, number) = (known.map_or_else(|| self.learn(method, phase), Ok)?, STARTS.fetch_add(1, Relaxed));
        if self.open.len() < MAX_DEPTH {
            self.open.push(Call { start: boundary, number, name });
        }
        Ok(number)
    }

    #[cold]
    fn learn(&mut self, method: &Method, phase: Phase) -> Result<usize> {
        let _guest = sys::Guest::enter();
        let text = label::shortened(&registry::find(phase.tracer)?.member.phase_name(phase.tag)?).to_vec();
        registry::watch_this_thread();
        let is_chosen = matches!(method, Method::Toggle(chosen) if *chosen == text);
        self.names.push(Name { tracer: phase.tracer, text, is_chosen, is_announced: false });
        self.indexes.insert((phase.tracer.0, phase.tag.0), self.names.len() - 1);
        Ok(self.names.len() - 1)
    }

    /// Ends the calls that other threads have stopped.
    #[cold]
    fn apply_stray_stops(&mut self) {
        let Ok(mut stops) = STRAY_STOPS.try_lock() else { return };
        let unseen = STRAY_COUNT.load(Relaxed) - std::mem::replace(&mut self.seen_strays, STRAY_COUNT.load(Relaxed));
        let first = stops.len().saturating_sub(unseen as usize);
        for (stop, next) in stops.range_mut(first..) {
            let ends = |call: &Call| call.number < *next && stop.is_some_and(|stop| call.is_ended_by(stop));
            if let Some(index) = self.open.iter().rposition(ends) {
                self.open.remove(index);
                *stop = None;
            }
        }
    }

    /// Tells Callgrind of the innermost phase.
    #[inline(always)]
    fn mark(&mut self, method: &Method) {
        let innermost = self.innermost();
        if is_dumping(method) {
            self.last_label = innermost;
            dump(Label::next(innermost.map(|name| self.names[name].text.as_slice())));
        } else if !matches!(method, Method::Toggle(_)) {
            // The phase of the last label has no end in the dumps.
            for name in self.last_label.take().into_iter().chain(innermost) {
                if !self.names[name].is_announced {
                    announce(&mut self.names[name]);
                }
            }
        }
    }
}

#[inline(always)]
fn is_dumping(method: &Method) -> bool {
    let dumps = DUMPS.load(Relaxed);
    let is_practical = || dumps < MIN_DUMPS || (dumps < MAX_DUMPS && DUMPING_NS.load(Relaxed) < MAX_DUMPING_NS);
    matches!(method, Method::Dump) || (matches!(method, Method::DumpWhilePractical) && is_practical())
}

#[cold]
fn dump(label: String) {
    let started = sys::monotonic_ns();
    valgrind::dump(&CString::new(label).unwrap_or_default());
    DUMPS.fetch_add(1, Relaxed);
    DUMPING_NS.fetch_add(sys::monotonic_ns() - started, Relaxed);
}

/// Says, once for all threads, that a phase needs a run of its own.
#[cold]
fn announce(name: &mut Name) {
    name.is_announced = true;
    let is_new = |mut known: std::sync::MutexGuard<'_, BTreeSet<_>>| {
        known.len() < MAX_UNMEASURED_PHASES && known.insert(name.text.clone())
    };
    if UNMEASURED.try_lock().map_or(true, is_new) {
        dump(Label::unmeasured(&name.text));
    }
}

/// Leaves a stop for the thread that started its call, which sees it at its own next event.
#[cold]
fn pass_on(stop: Boundary) {
    if let Ok(mut stops) = STRAY_STOPS.try_lock() {
        if stops.len() == MAX_STRAY_STOPS {
            stops.pop_front();
        }
        stops.push_back((Some(stop), STARTS.load(Relaxed)));
        STRAY_COUNT.fetch_add(1, Relaxed);
    }
}
