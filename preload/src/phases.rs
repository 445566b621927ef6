//! The tracer, and the phase of each function. Both are made when they are first needed.

use std::env;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ppamltracer_core::{Binding, Handle, LossCause, Options, Phase, as_guest, monotonic_ns, variable};
use ppamltracer_functions::{Filter, Known, Table};

use crate::names::Names;
use crate::remarks;

/// An address at which no code can be. It counts as a function that is left out.
pub const NO_FUNCTION: usize = 1;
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

/// Its methods do nothing unless [`is_tracing`].
pub fn tracer() -> Handle {
    Handle::from_bits(TRACER.load(Ordering::Relaxed))
}

pub fn is_tracing() -> bool {
    TRACER.load(Ordering::Relaxed) != 0
}

/// A function's phase, which is defined now if need be. `None` if its calls are left out, or if this one is lost.
/// `once_open` runs after the first.
pub fn learn(function: usize, once_open: impl FnOnce()) -> Option<Phase> {
    let since_ns = monotonic_ns();
    let mut learner = lock();
    let is_first = learner.is_none();
    let learner = learner.get_or_insert_with(|| {
        let learner = Learner::new();
        once_open();
        learner
    });
    if known(function).is_none() {
        learner.add(function);
    }
    if !is_first {
        tracer().note_pause(since_ns);
    }
    known(function)?
}

impl Learner {
    fn new() -> Self {
        let opened =
            Options::new().binding(Binding { call_cost: HOOK_COST, is_shared: true, ..Binding::default() }).open();
        let complain = |error: &_| remarks::send(format_args!("a compiled program was not traced: {error}"));
        let tracer = opened.map(|it| it.into_handle()).inspect_err(complain).ok();
        let tracer = tracer.filter(|tracer| !tracer.is_disabled());
        TRACER.store(tracer.map_or(0, Handle::to_bits), Ordering::Relaxed);
        let filter = Filter::new(&env::var(variable::AUTO_FUNCTIONS).unwrap_or_default());
        TABLE.set(NO_FUNCTION, Some(Known::Ignored));
        Self { tracer, filter, names: Names::default(), addresses: Vec::new() }
    }

    /// If it fails, the call is counted as lost, and the next one tries again.
    fn add(&mut self, function: usize) {
        let mut known = Known::Ignored;
        if let Some(tracer) = self.tracer {
            let description = self.names.describe(function);
            if description.is_chosen_by(&self.filter) {
                match tracer.phase_at(&description.name, description.location()) {
                    Ok(phase) => known = Known::Phase(phase.to_bits()[1]),
                    Err(error) => return tracer.count_lost_to(2, &error),
                }
            }
        }
        if TABLE.set(function, Some(known)) {
            self.addresses.push(function);
        } else if known != Known::Ignored {
            tracer().count_lost(2, LossCause::TooManyFunctions);
        }
    }
}

/// While it is held, no other thread is learning a function.
pub struct Frozen {
    _learner: MutexGuard<'static, Option<Learner>>,
}

pub fn freeze() -> Frozen {
    Frozen { _learner: lock() }
}

pub fn forget_unloaded() {
    let forget = || {
        if let Some(Learner { names, addresses, .. }) = &mut *lock() {
            names.refresh();
            for address in addresses.extract_if(.., |address| !names.is_loaded(*address)) {
                TABLE.set(address, None);
            }
        }
        Ok(())
    };
    if is_tracing() {
        let _ = as_guest(forget);
    }
}
