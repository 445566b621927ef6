//! The tracers open in this process, and what becomes of them at a fork and at exit.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::local::{self, Inside};
use super::recorder::Recorder;
use super::{callgrind, slots};
use crate::error::{Error, Result};
use crate::options::{Joining, Settings};
use crate::store::side::Side;
use crate::sys::{self, HeldFiles, ThreadExitHook};
use crate::tracer::Handle;

struct Registry {
    open: Vec<Slot>,
    last_serial: u64,
    thread_exit: Option<ThreadExitHook>,
}

#[derive(Clone)]
struct Slot {
    tracer: Handle,
    settings: Arc<Settings>,
    trace_id: u64,
    /// The opener's count of lost events. Forked children share it, unless it is volatile.
    first_side: Arc<Side>,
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

// A fork that has begun does not run handlers that are registered meanwhile, so ours cannot wait for the first tracer.
sys::at_load!(AT_LOAD = install_hooks);

extern "C" fn install_hooks() {
    static ONCE: sys::Once = sys::Once::new();
    extern "C" fn install() {
        sys::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        sys::at_exit(close_all);
    }
    ONCE.run(install);
}

pub fn open(settings: Settings, joining: Joining) -> Result<Handle> {
    // The host's constructors may run before ours. The reference also pulls ours out of a static library.
    std::hint::black_box(&AT_LOAD)();
    callgrind::configure();
    let recorder = Recorder::open(&settings, joining)?;
    let mut registry = registry()?;
    if registry.last_serial == 0 {
        // Stray memory, or a handle from another copy of this library, is then unlikely to match.
        registry.last_serial = (sys::random() >> 2 | 1 << 61) & !0xffff_ffff;
    }
    registry.last_serial += slots::PLACES;
    let users = |place: &u64| registry.open.iter().filter(|slot| slot.tracer.0 % slots::PLACES == *place).count();
    let place = (1..slots::PLACES).min_by_key(users).unwrap_or(1);
    let (tracer, trace_id) = (Handle(registry.last_serial + place), recorder.member.trace_id);
    let first_side = recorder.first_side.clone();
    let recorder = Arc::new(OnceLock::from(Ok(Arc::new(recorder))));
    registry.open.push(Slot { tracer, settings: Arc::new(settings), trace_id, first_side, recorder });
    Ok(tracer)
}

fn slot(tracer: Handle) -> Result<Slot> {
    registry()?.open.iter().find(|slot| slot.tracer == tracer).cloned().ok_or(Error::CLOSED)
}

/// The trace's base and id.
pub fn trace_of(tracer: Handle) -> Result<(PathBuf, u64)> {
    slot(tracer).map(|slot| (slot.settings.paths.base().to_owned(), slot.trace_id))
}

pub fn find(tracer: Handle) -> Result<Arc<Recorder>> {
    let slot = slot(tracer)?;
    slot.recorder.get_or_init(|| Recorder::open(&slot.settings, Joining::Trace(slot.trace_id)).map(Arc::new)).clone()
}

/// For a forked child that could not join the trace, and so has no count of its own.
pub fn count_lost_in_parent(tracer: Handle) -> Result<()> {
    slot(tracer).map(|slot| slot.first_side.count_lost(1))
}

/// `None` in a forked child that never used the tracer.
pub fn remove(tracer: Handle) -> Result<Option<Arc<Recorder>>> {
    let slot = {
        let mut registry = registry()?;
        let index = registry.open.iter().position(|slot| slot.tracer == tracer).ok_or(Error::CLOSED)?;
        let slot = registry.open.swap_remove(index);
        registry.open.shrink_to_fit();
        slot
    };
    let mut unused = false;
    let recorder = slot.recorder.get_or_init(|| {
        unused = true;
        Err(Error::CLOSED)
    });
    match recorder {
        Ok(recorder) => Ok(Some(recorder.clone())),
        Err(_) if unused => Ok(None),
        Err(error) => Err(error.causing(crate::ErrorKind::Close, "this process recorded nothing")),
    }
}

/// Whether we will be told of this thread's end.
pub fn watch_this_thread() -> bool {
    registry().is_ok_and(|mut registry| {
        registry.thread_exit.get_or_insert_with(|| ThreadExitHook::new(local::thread_ended)).arm_for_this_thread()
    })
}

extern "C" fn close_all() {
    let open = local::guarded(|| {
        local::give_up_events();
        Ok(registry()?.open.iter().map(|slot| slot.tracer).collect::<Vec<_>>())
    });
    // There is nobody left to tell of a failure, but the trace itself shows it.
    open.into_iter().flatten().for_each(|tracer| drop(tracer.close()));
    let _ = local::guarded(|| Ok(registry()?.thread_exit.take()));
    local::thread_ended(std::ptr::null_mut());
}

/// The two locks that a child needs. It abandons everything behind the others.
struct Frozen {
    registry: MutexGuard<'static, Registry>,
    files: HeldFiles,
    inside: Inside,
}

thread_local! {
    static FROZEN: Cell<Option<ManuallyDrop<Frozen>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    if is_unusable() || !sys::hold_signals(sys::stack_pointer()) {
        return;
    }
    match local::pause_for_fork() {
        Some(inside) => {
            let frozen = Frozen { registry: sys::lock(&REGISTRY), files: HeldFiles::freeze(), inside };
            FROZEN.set(Some(ManuallyDrop::new(frozen)));
        }
        None => sys::release_signals(),
    }
}

extern "C" fn after_fork_in_parent() {
    if let Some(Frozen { registry, files, inside }) = FROZEN.take().map(ManuallyDrop::into_inner) {
        drop((registry, files));
        inside.resume_in_parent();
        sys::release_signals();
    }
}

extern "C" fn after_fork_in_child() {
    let Some(Frozen { mut registry, files, inside }) = FROZEN.take().map(ManuallyDrop::into_inner) else {
        slots::release_all();
        return UNUSABLE.store(true, Ordering::Relaxed);
    };
    // Otherwise there are none, and the search would cost time, and show among the program's misses.
    if registry.last_serial != 0 && callgrind::method().is_none() {
        slots::release_all();
    }
    for slot in &mut registry.open {
        mem::forget(mem::take(&mut slot.recorder));
    }
    // SAFETY: held files belong to recorders and seats, never used again, or to threads that the child lacks.
    unsafe { files.close_all() };
    drop(registry);
    inside.resume_in_child();
    sys::release_signals();
}
