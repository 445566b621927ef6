//! The sink that tells Callgrind which phase a thread is in, under `ppamltracer cache --run`.
//!
//! The calls are then not recorded: times under Valgrind mean nothing, and writing them would slow the run and disturb
//! the simulated caches. Shared state is only ever tried, never waited for, since a fork may have left it locked.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use ppamltracer_format::label::{self, AttributionMethod, DumpLabel};

use super::interface::{Record, Sink};
use crate::base::{Id, Result, Values};
use crate::sys::{self, valgrind};

/// Dumping is given up after about a thousand calls. In a large program a dump takes tens of
/// milliseconds and hundreds of kilobytes, so there it is given up by its time.
const MAX_DUMPS: u64 = 2500;
const MAX_DUMPING_NS: u64 = 2_000_000_000;
const MIN_DUMPS: u64 = 50;
const MAX_UNMEASURED_PHASES: usize = 1000;

/// Set when the first tracer with this sink opens.
pub static METHOD: OnceLock<AttributionMethod> = OnceLock::new();
static DUMPS: AtomicU64 = AtomicU64::new(0);
static DUMPING_NS: AtomicU64 = AtomicU64::new(0);
static UNMEASURED: Mutex<BTreeSet<Vec<u8>>> = Mutex::new(BTreeSet::new());

struct Name {
    text: Vec<u8>,
    is_chosen: bool,
    is_announced: bool,
}

/// The calls that started on one thread. Costs go to the latest that is still open.
pub struct CallgrindSink {
    method: &'static AttributionMethod,
    /// The lane and phase of each, in the order of their starts.
    open: Vec<(Id, Id)>,
    names: Vec<Name>,
    lane: Id,
    /// Counting starts stands in for a clock.
    starts: u64,
    /// The innermost phase as Callgrind last heard of it, and as it stands in the last dump's label.
    told: Option<usize>,
    last_label: Option<usize>,
}

impl Sink for CallgrindSink {
    #[inline(always)]
    fn try_now(&mut self) -> Option<u64> {
        Some(self.starts + 1)
    }

    #[inline(always)]
    fn try_put(&mut self, lane: Option<Id>, tick: u64, record: Record, values: impl Values) -> Option<()> {
        self.put(lane.unwrap_or(self.lane), tick, record, values).ok()
    }

    fn make_room(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, lane: Id, _: u64, record: Record, _: impl Values) -> Result<()> {
        self.lane = lane;
        match record {
            Record::Enter(phase) => {
                self.open.push((lane, phase));
                self.starts += 1;
            }
            Record::Leave(phase) => match self.open.iter().rposition(|&call| call == (lane, phase)) {
                Some(index) if index + 1 == self.open.len() => drop(self.open.pop()),
                index => drop(index.map(|index| self.open.remove(index))),
            },
            Record::Suspend(_) | Record::Resume(_) | Record::Sample(..) | Record::Unmatched(_) | Record::Hooks(_) => {}
        }
        Ok(())
    }

    fn publish(&mut self) {}

    fn now(&mut self) -> u64 {
        self.starts
    }

    fn lane(&self) -> Id {
        self.lane
    }
}

impl CallgrindSink {
    pub fn new(method: &'static AttributionMethod) -> Self {
        Self { method, open: Vec::new(), names: Vec::new(), lane: Id(0), starts: 0, told: None, last_label: None }
    }

    pub fn define_phase(&mut self, name: &[u8]) -> Id {
        let text = label::shortened(name).to_vec();
        let is_chosen = matches!(self.method, AttributionMethod::Toggle(chosen) if *chosen == text);
        self.names.push(Name { text, is_chosen, is_announced: false });
        Id(self.names.len() as u32 - 1)
    }

    /// Charges no more to the open calls of these phases.
    pub fn forget(&mut self, is_gone: impl Fn(Id) -> bool) {
        self.open.retain(|&(_, phase)| !is_gone(phase));
    }

    #[inline(always)]
    fn innermost(&self) -> Option<usize> {
        self.open.last().map(|&(_, phase)| phase.0 as usize)
    }

    /// Tells Callgrind of a change of phase. Returns whether it should collect costs now.
    #[inline(always)]
    pub fn settle(&mut self) -> bool {
        if self.innermost() != self.told {
            self.tell();
        }
        !matches!(self.method, AttributionMethod::Toggle(_)) || self.told.is_some_and(|name| self.names[name].is_chosen)
    }

    /// Tells Callgrind of the innermost phase.
    #[inline(always)]
    pub fn tell(&mut self) {
        self.told = self.innermost();
        if is_dumping(self.method) {
            self.last_label = self.told;
            dump(DumpLabel::next(self.told.map(|name| self.names[name].text.as_slice())));
        } else if !matches!(self.method, AttributionMethod::Toggle(_)) {
            // The phase of the last label has no end in the dumps.
            for name in self.last_label.take().into_iter().chain(self.told) {
                if !self.names[name].is_announced {
                    announce(&mut self.names[name]);
                }
            }
        }
    }
}

#[inline(always)]
fn is_dumping(method: &AttributionMethod) -> bool {
    let dumps = DUMPS.load(Relaxed);
    let is_practical = || dumps < MIN_DUMPS || (dumps < MAX_DUMPS && DUMPING_NS.load(Relaxed) < MAX_DUMPING_NS);
    matches!(method, AttributionMethod::Dump)
        || (matches!(method, AttributionMethod::DumpWhilePractical) && is_practical())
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
        dump(DumpLabel::unmeasured(&name.text));
    }
}
