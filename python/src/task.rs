//! Which asyncio task is running, if any. Every event asks, so "none" must take a few nanoseconds,
//! and a program that does not use asyncio must not be made to import it.

use std::ptr;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Mutex, OnceLock};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyWeakrefReference};

/// `sys.modules`, and its size when asyncio was last looked for in it.
static MODULES: OnceLock<Py<PyDict>> = OnceLock::new();
static MODULE_COUNT: AtomicIsize = AtomicIsize::new(-1);
static ASYNCIO: OnceLock<Asyncio> = OnceLock::new();

struct Asyncio {
    get_running_loop: Py<PyAny>,
    current_task: Py<PyAny>,
    probe: Probe,
}

/// The quickest way to rule out a task.
enum Probe {
    /// Before Python 3.12, asking for the loop is slow, but this holds the task of each loop that is running one.
    Tasks(Py<PyDict>),
    /// The C function behind `get_running_loop`, which then only reads the thread's state.
    Function(ffi::PyCFunction, Py<PyAny>),
    None,
}

/// The id of the running task: its address, which is also what `id()` gives.
#[inline(always)]
pub fn running(py: Python<'_>) -> Option<u64> {
    let may_be_in_task = match ASYNCIO.get().map(|asyncio| &asyncio.probe) {
        // SAFETY: we are attached, and it is a dict.
        Some(Probe::Tasks(tasks)) => unsafe { ffi::PyDict_Size(tasks.as_ptr()) > 0 },
        // SAFETY: we are attached, and this is how Python calls a function without arguments.
        Some(Probe::Function(function, module)) => unsafe {
            Bound::from_owned_ptr_or_opt(py, function(module.as_ptr(), ptr::null_mut()))
                .is_some_and(|event_loop| !event_loop.is_none())
        },
        Some(Probe::None) => true,
        None => {
            MODULES.get().is_none_or(|modules| modules.bind(py).len() as isize != MODULE_COUNT.load(Ordering::Relaxed))
        }
    };
    if may_be_in_task { ask_asyncio(py) } else { None }
}

#[inline(never)]
fn ask_asyncio(py: Python<'_>) -> Option<u64> {
    let asyncio = ASYNCIO.get().or_else(|| crate::with_pyo3(py, find_asyncio))?;
    let running_loop = || asyncio.get_running_loop.bind(py).call0().ok().filter(|event_loop| !event_loop.is_none());
    let task = match &asyncio.probe {
        Probe::Tasks(tasks) => {
            match last_task(py).filter(|last| tasks.bind(py).iter().any(|(_, task)| task.is(last))) {
                Some(last) => last,
                None => tasks.bind(py).get_item(running_loop()?).ok()?.inspect(remember)?,
            }
        }
        _ => asyncio.current_task.bind(py).call1((running_loop()?,)).ok()?,
    };
    (!task.is_none()).then_some(task.as_ptr() as u64)
}

/// Before Python 3.12, asking for a running loop is a system call. So the last answer is kept, with
/// the thread that got it, and holds for as long as that task is still running.
static LAST_TASK: Mutex<Option<(usize, Py<PyWeakrefReference>)>> = Mutex::new(None);

fn thread_state() -> usize {
    // SAFETY: both callers are attached.
    unsafe { ffi::PyThreadState_Get() as usize }
}

fn last_task(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    let last = LAST_TASK.try_lock().ok()?;
    last.as_ref().filter(|(thread, _)| *thread == thread_state())?.1.bind(py).upgrade()
}

fn remember(task: &Bound<'_, PyAny>) {
    let Ok(reference) = PyWeakrefReference::new(task) else { return };
    let previous = LAST_TASK.try_lock().ok().and_then(|mut last| last.replace((thread_state(), reference.unbind())));
    previous.into_iter().for_each(|(_, reference)| reference.drop_ref(task.py()));
}

#[cold]
fn find_asyncio(py: Python<'_>) -> Option<&'static Asyncio> {
    let modules = py.import("sys").ok()?.getattr("modules").ok()?.cast_into::<PyDict>().ok()?;
    let count = modules.len() as isize;
    let _ = MODULES.set(modules.clone().unbind());
    let Some(module) = modules.get_item("asyncio").ok()? else {
        MODULE_COUNT.store(count, Ordering::Relaxed);
        return None;
    };
    // These fail while asyncio is still being imported, and are then tried at the next event.
    let (current_task, get_running_loop) =
        (module.getattr("current_task").ok()?, module.getattr("_get_running_loop").ok()?);
    let probe = if py.version_info() < (3, 12) {
        Probe::Tasks(module.getattr("tasks").ok()?.getattr("_current_tasks").ok()?.cast_into().ok()?.unbind())
    } else {
        c_function(&get_running_loop).unwrap_or(Probe::None)
    };
    let _ = ASYNCIO.set(Asyncio {
        get_running_loop: get_running_loop.unbind(),
        current_task: current_task.unbind(),
        probe,
    });
    ASYNCIO.get()
}

fn c_function(callable: &Bound<'_, PyAny>) -> Option<Probe> {
    let pointer = callable.as_ptr();
    // SAFETY: we are attached, and the accessors are only used on a built-in function.
    unsafe {
        if ffi::PyCFunction_Check(pointer) == 0 || ffi::PyCFunction_GetFlags(pointer) != ffi::METH_NOARGS {
            return None;
        }
        let module = Bound::from_borrowed_ptr_or_opt(callable.py(), ffi::PyCFunction_GetSelf(pointer))?;
        Some(Probe::Function(ffi::PyCFunction_GetFunction(pointer)?, module.unbind()))
    }
}

#[pyfunction]
pub fn current_task(py: Python<'_>) -> Option<u64> {
    running(py)
}
