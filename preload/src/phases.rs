//! The tracer, and the phase of each function. Both are made when they are first needed.

use std::env;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ppamltracer_core::{Handle, Options, Phase, as_guest, monotonic_ns, variable};
use ppamltracer_functions::{Filter, Known, Table};

use crate::names::Names;
use crate::sys;

/// What the two hooks add to a start and its stop, roughly.
const HOOK_COST: Duration = Duration::from_nanos(12);

static TABLE: Table = Table::new();
/// The bits of its handle, or 0 until the first call.
static TRACER: AtomicU64 = AtomicU64::new(0);
/// Only used with signals held back.
static LEARNER: Mutex<Option<Learner>> = Mutex::new(None);

struct Learner {
    /// `None` if it could not be opened.
    tracer: Option<Handle>,
    filter: Filter,
    names: Names,
    addresses: Vec<usize>,
}

fn lock() -> MutexGuard<'static, Option<Learner>> {
    LEARNER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The inner `None` is for a function that is not recorded.
#[inline(always)]
pub fn known(function: usize) -> Option<Option<Phase>> {
    TABLE.get(function).map(|known| match known {
        Known::Phase(id) => Some(Phase::from_bits([TRACER.load(Ordering::Relaxed), id])),
        Known::Ignored => None,
    })
}

/// As [`known`], after defining the phase. `None` if that fails. `once_open` runs after the first.
pub fn learn(function: usize, once_open: impl FnOnce()) -> Option<Option<Phase>> {
    // Before our lock: the loader holds its own while it runs a library's constructors, which may be instrumented.
    let (since_ns, library) = (monotonic_ns(), sys::library_at(function));
    let mut learner = lock();
    let is_first = learner.is_none();
    let Learner { tracer, filter, names, addresses } = learner.get_or_insert_with(|| {
        let learner = Learner::new();
        once_open();
        learner
    });
    if known(function).is_none() {
        let description = tracer.map(|_| names.describe(library, function)).filter(|it| it.is_chosen_by(filter));
        let known = match tracer.zip(description) {
            Some((tracer, it)) => Known::Phase(tracer.phase_at(&it.name, it.location()).ok()?.to_bits()[1]),
            None => Known::Ignored,
        };
        TABLE.set(function, Some(known)).then(|| addresses.push(function))?;
        tracer.filter(|_| !is_first).inspect(|tracer| tracer.note_pause(since_ns));
    }
    known(function)
}

impl Learner {
    fn new() -> Self {
        let opened = Options::new().binding_cost(HOOK_COST).shared().open();
        let tracer = opened.map(|it| it.into_handle()).inspect_err(|error| sys::complain(error.message())).ok();
        let tracer = tracer.filter(|tracer| !tracer.is_disabled());
        TRACER.store(tracer.map_or(0, Handle::to_bits), Ordering::Relaxed);
        let filter = Filter::new(&env::var(variable::AUTO_FUNCTIONS).unwrap_or_default());
        Self { tracer, filter, names: Names::default(), addresses: Vec::new() }
    }
}

/// While it is held, no other thread is learning a function.
pub struct Frozen {
    _learner: MutexGuard<'static, Option<Learner>>,
}

pub fn freeze() -> Frozen {
    Frozen { _learner: lock() }
}

pub fn count_lost(events: u64) {
    if events > 0 {
        Handle::from_bits(TRACER.load(Ordering::Relaxed)).count_lost(events);
    }
}

pub fn forget_unloaded() {
    let forget = || {
        let loaded = sys::libraries();
        if let Some(Learner { names, addresses, .. }) = &mut *lock() {
            names.keep_only(&loaded);
            let is_gone = |address: &mut usize| !loaded.iter().any(|library| library.addresses.contains(address));
            addresses.extract_if(.., is_gone).for_each(|address| _ = TABLE.set(address, None));
        }
        Ok(())
    };
    if TRACER.load(Ordering::Relaxed) != 0 {
        let _ = as_guest(forget);
    }
}
