//! The tracers that are open in this process.

use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::{iter, mem};

use ppamltracer_format::journal::CallCost;
use ppamltracer_format::loss::{Loss, LossCause};

use super::joining::JoinPolicy;
use super::recorder::Recorder;
use crate::base::{Error, ErrorKind, Handle, Result};
use crate::files::Side;
use crate::settings::Settings;
use crate::sink::callgrind;
use crate::sys::{self, ThreadExitHook};

/// Tracers that write text get the places from 1 up to this.
pub const USED_PLACES: u8 = 64;

struct Registry {
    open: Vec<Entry>,
    last_serial: u64,
    thread_exit: Option<ThreadExitHook>,
}

#[derive(Clone)]
struct Entry {
    tracer: Handle,
    settings: Arc<Settings>,
    trace_id: u64,
    /// How often it has been opened, and not closed. Only a shared one is opened twice.
    users: usize,
    /// The opener's count of lost events. Forked children share it, unless it is volatile.
    first_side: Arc<Side>,
    /// Forked children do not measure it again.
    cost: Option<CallCost>,
    /// Empty in a forked child until its first event, when it joins the trace as a new writer.
    recorder: Arc<OnceLock<Result<Arc<Recorder>>>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { open: Vec::new(), last_serial: 0, thread_exit: None });

/// Set in a child that was forked from inside the tracer, whose locks it may hold.
static UNUSABLE: AtomicBool = AtomicBool::new(false);

pub fn is_unusable() -> bool {
    UNUSABLE.load(Ordering::Relaxed)
}

fn registry() -> Result<MutexGuard<'static, Registry>> {
    if is_unusable() { Err(Error::CLOSED) } else { Ok(sys::lock(&REGISTRY)) }
}

/// The open tracer that these settings would share, which then has one more user.
pub fn share(settings: &Settings) -> Result<Option<Handle>> {
    let fits = |other: &Settings| {
        (settings.binding.is_shared || other.binding.is_shared)
            && settings.paths.base() == other.paths.base()
            && settings.main_task.or(other.main_task).is_none()
    };
    Ok(registry()?.open.iter_mut().find(|entry| fits(&entry.settings)).map(|entry| {
        entry.users += 1;
        entry.tracer
    }))
}

pub fn users(tracer: Handle) -> Result<usize> {
    entry(tracer).map(|entry| entry.users)
}

pub fn open(settings: Settings, joining: JoinPolicy) -> Result<Handle> {
    let recorder = Recorder::open(&settings, joining)?;
    let mut registry = registry()?;
    if registry.last_serial == 0 {
        // Stray memory, or a handle from another copy of this library, is then unlikely to match.
        registry.last_serial = (sys::random() >> 2 | 1 << 61) & !0xffff_ffff;
    }
    registry.last_serial += Handle::PLACES;
    let users = |place: &u8| registry.open.iter().filter(|entry| entry.tracer.place() == *place).count();
    let place = match &settings.callgrind {
        Some(method) => {
            callgrind::METHOD.get_or_init(|| method.clone());
            Handle::NONE.place()
        }
        None => (1..USED_PLACES).min_by_key(users).unwrap_or(1),
    };
    let (tracer, trace_id) = (Handle(registry.last_serial + u64::from(place)), recorder.writer.trace_id);
    let first_side = recorder.first_side.clone();
    let recorder = Arc::new(OnceLock::from(Ok(Arc::new(recorder))));
    let settings = Arc::new(settings);
    registry.open.push(Entry { tracer, settings, trace_id, users: 1, first_side, cost: None, recorder });
    Ok(tracer)
}

fn entry(tracer: Handle) -> Result<Entry> {
    registry()?.open.iter().find(|entry| entry.tracer == tracer).cloned().ok_or(Error::CLOSED)
}

/// The trace's base and id.
pub fn trace_of(tracer: Handle) -> Result<(PathBuf, u64)> {
    entry(tracer).map(|entry| (entry.settings.paths.base().to_owned(), entry.trace_id))
}

pub fn find(tracer: Handle) -> Result<Arc<Recorder>> {
    let entry = entry(tracer)?;
    let join = || {
        let recorder = Recorder::open(&entry.settings, JoinPolicy::Trace(entry.trace_id))?;
        // Without the note, readers take the estimate in the writer's own.
        entry.cost.map(|cost| recorder.writer.note_cost(cost));
        Ok(Arc::new(recorder))
    };
    entry.recorder.get_or_init(join).clone()
}

pub fn set_cost(tracer: Handle, cost: CallCost) -> Result<()> {
    registry()?.open.iter_mut().filter(|entry| entry.tracer == tracer).for_each(|entry| entry.cost = Some(cost));
    find(tracer)?.writer.note_cost(cost).map_err(|error| error.during(ErrorKind::Define))
}

/// For a forked child that could not join the trace, and so has no count of its own.
pub fn count_lost_in_parent(tracer: Handle) -> Result<()> {
    entry(tracer).map(|entry| entry.first_side.count_lost(Loss::new(1, LossCause::ChildCouldNotJoin)))
}

/// `None` if the tracer has other users, and in a forked child that never used it.
pub fn remove(tracer: Handle) -> Result<Option<Arc<Recorder>>> {
    let entry = {
        let mut registry = registry()?;
        let index = registry.open.iter().position(|entry| entry.tracer == tracer).ok_or(Error::CLOSED)?;
        registry.open[index].users -= 1;
        if registry.open[index].users > 0 {
            return Ok(None);
        }
        let entry = registry.open.swap_remove(index);
        registry.open.shrink_to_fit();
        entry
    };
    let mut unused = false;
    let recorder = entry.recorder.get_or_init(|| {
        unused = true;
        Err(Error::CLOSED)
    });
    match recorder {
        Ok(recorder) => Ok(Some(recorder.clone())),
        Err(_) if unused => Ok(None),
        Err(error) => Err(error.causing(ErrorKind::Close, "this process recorded nothing")),
    }
}

/// Each as often as it must be closed.
pub fn handles() -> Result<Vec<Handle>> {
    Ok(registry()?.open.iter().flat_map(|entry| iter::repeat_n(entry.tracer, entry.users)).collect())
}

/// Those that this process has used.
pub fn recorders() -> Result<Vec<Arc<Recorder>>> {
    Ok(registry()?.open.iter().filter_map(|entry| entry.recorder.get()?.clone().ok()).collect())
}

/// Whether `hook`, which is always the same, will run at this thread's end.
pub fn watch_this_thread(hook: extern "C" fn(*mut c_void)) -> bool {
    registry().is_ok_and(|mut it| it.thread_exit.get_or_insert_with(|| ThreadExitHook::new(hook)).arm_for_this_thread())
}

pub fn stop_watching_threads() -> Result<()> {
    registry().map(|mut registry| registry.thread_exit = None)
}

pub fn make_unusable() {
    UNUSABLE.store(true, Ordering::Relaxed);
}

/// Keeps the registry as it is, across a fork.
pub struct FrozenRegistry(MutexGuard<'static, Registry>);

impl FrozenRegistry {
    pub fn new() -> Self {
        Self(sys::lock(&REGISTRY))
    }

    /// For the child. The recorders refer to its parent's files, so they are not dropped.
    pub fn abandon_recorders(&mut self) {
        self.0.open.iter_mut().for_each(|entry| mem::forget(mem::take(&mut entry.recorder)));
    }
}
