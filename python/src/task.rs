//! Which task of asyncio or Trio, or which greenlet, is running, if any. Every event asks, so "none" must take a few
//! nanoseconds, and a program must not be made to import what it does not use.

use std::ptr;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Mutex, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyWeakrefReference};
use pyo3::{ffi, intern};

use crate::attach::with_pyo3;

/// `sys.modules`, and its size when it was last searched.
static MODULES: OnceLock<Py<PyDict>> = OnceLock::new();
static MODULE_COUNT: AtomicIsize = AtomicIsize::new(-1);
static ASYNCIO: OnceLock<Asyncio> = OnceLock::new();
static GREENLET: OnceLock<Greenlet> = OnceLock::new();
static TRIO: OnceLock<Trio> = OnceLock::new();

/// The id of a task that has its thread to itself whenever the user's code runs.
const ALONE: u64 = 0;

/// The id of the running task. The main greenlet of a thread is the thread itself.
#[inline(always)]
pub fn running(py: Python<'_>) -> Option<u64> {
    notice_imports(py);
    let task = ASYNCIO.get().filter(|asyncio| asyncio.may_have_task(py)).and_then(|asyncio| asyncio.task(py));
    let task = task.filter(|&id| id != ALONE).or_else(|| TRIO.get()?.task(py));
    GREENLET.get().map_or(task, |greenlet| greenlet.refine(py, task))
}

/// The id of the running greenlet, unless it is its thread's main one.
#[inline(always)]
pub fn greenlet(py: Python<'_>) -> Option<u64> {
    notice_imports(py);
    GREENLET.get()?.refine(py, None)
}

#[inline(always)]
fn notice_imports(py: Python<'_>) {
    if MODULES.get().is_none_or(|modules| modules.bind(py).len() as isize != MODULE_COUNT.load(Ordering::Relaxed)) {
        with_pyo3(py, look_for_schedulers);
    }
}

#[cold]
fn look_for_schedulers(py: Python<'_>) -> Option<()> {
    fn find<T>(
        modules: &Bound<'_, PyDict>,
        name: &str,
        cell: &OnceLock<T>,
        new: fn(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> bool {
        let module = modules.get_item(name).ok().flatten().filter(|_| cell.get().is_none());
        // A module that is still being imported lacks what we need, and is tried again at the next event.
        module.is_none_or(|module| new(&module).map(|found| cell.set(found)).is_ok() || !is_being_imported(&module))
    }
    let modules = py.import("sys").ok()?.getattr("modules").ok()?.cast_into::<PyDict>().ok()?;
    let count = modules.len() as isize;
    let _ = MODULES.set(modules.clone().unbind());
    let is_settled = find(&modules, "asyncio", &ASYNCIO, Asyncio::new)
        & find(&modules, "greenlet", &GREENLET, Greenlet::new)
        & find(&modules, "trio", &TRIO, Trio::new);
    is_settled.then(|| MODULE_COUNT.store(count, Ordering::Relaxed))
}

fn is_being_imported(module: &Bound<'_, PyAny>) -> bool {
    module.getattr("__spec__").and_then(|spec| spec.getattr("_initializing")?.is_truthy()).unwrap_or(false)
}

/// An address would pass to a later task, and with it any call that this one has left open.
fn id_of(task: &Bound<'_, PyAny>) -> Option<u64> {
    let py = task.py();
    let known = task.getattr(intern!(py, "_ppamltracer_id"));
    known.or_else(|_| py.import("ppamltracer._tasks")?.call_method1("identify", (task,))).ok()?.extract().ok()
}

/// A built-in function without arguments, which is quicker to call directly.
struct Builtin(ffi::PyCFunction, Py<PyAny>);

impl Builtin {
    fn new(callable: &Bound<'_, PyAny>) -> Option<Self> {
        let pointer = callable.as_ptr();
        // SAFETY: we are attached, and the accessors are only used on a built-in function.
        unsafe {
            if ffi::PyCFunction_Check(pointer) == 0 || ffi::PyCFunction_GetFlags(pointer) != ffi::METH_NOARGS {
                return None;
            }
            let module = Bound::from_borrowed_ptr_or_opt(callable.py(), ffi::PyCFunction_GetSelf(pointer))?;
            Some(Self(ffi::PyCFunction_GetFunction(pointer)?, module.unbind()))
        }
    }

    #[inline(always)]
    fn call<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        // SAFETY: we are attached, and this is how Python calls a function without arguments.
        unsafe {
            let result = Bound::from_owned_ptr_or_opt(py, self.0(self.1.as_ptr(), ptr::null_mut()));
            if result.is_none() {
                ffi::PyErr_Clear();
            }
            result
        }
    }
}

struct Asyncio {
    get_running_loop: Py<PyAny>,
    current_task: Py<PyAny>,
    probe: Probe,
}

/// The quickest way to rule out a task.
enum Probe {
    /// Before Python 3.12, asking for the loop is slow, but this holds the task of each loop that is running one.
    Tasks(Py<PyDict>),
    /// `get_running_loop`, which then only reads the thread's state.
    Function(Builtin),
    None,
}

impl Asyncio {
    fn new(module: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (current_task, get_running_loop) = (module.getattr("current_task")?, module.getattr("_get_running_loop")?);
        let probe = if module.py().version_info() < (3, 12) {
            Probe::Tasks(module.getattr("tasks")?.getattr("_current_tasks")?.cast_into()?.unbind())
        } else {
            Builtin::new(&get_running_loop).map_or(Probe::None, Probe::Function)
        };
        Ok(Self { get_running_loop: get_running_loop.unbind(), current_task: current_task.unbind(), probe })
    }

    #[inline(always)]
    fn may_have_task(&self, py: Python<'_>) -> bool {
        match &self.probe {
            Probe::Tasks(tasks) => !tasks.bind(py).is_empty(),
            Probe::Function(function) => function.call(py).is_some_and(|event_loop| !event_loop.is_none()),
            Probe::None => true,
        }
    }

    #[inline(never)]
    fn task(&self, py: Python<'_>) -> Option<u64> {
        let running_loop = || self.get_running_loop.bind(py).call0().ok().filter(|event_loop| !event_loop.is_none());
        let Probe::Tasks(tasks) = &self.probe else {
            return id_of(&self.current_task.bind(py).call1((running_loop()?,)).ok().filter(|task| !task.is_none())?);
        };
        match last_task(py).filter(|(last, _)| tasks.bind(py).iter().any(|(_, task)| task.is(last))) {
            Some((_, id)) => Some(id),
            None => {
                let task = tasks.bind(py).get_item(running_loop()?).ok()??;
                id_of(&task).inspect(|&id| remember(&task, id))
            }
        }
    }
}

/// Before Python 3.12, asking for a running loop is a system call. So the last answer is kept, with
/// the thread that got it, and holds for as long as that task is still running.
static LAST_TASK: Mutex<Option<(usize, Py<PyWeakrefReference>, u64)>> = Mutex::new(None);

fn thread_state() -> usize {
    // SAFETY: both callers are attached.
    unsafe { ffi::PyThreadState_Get() as usize }
}

fn last_task(py: Python<'_>) -> Option<(Bound<'_, PyAny>, u64)> {
    let last = LAST_TASK.try_lock().ok()?;
    let (_, task, id) = last.as_ref().filter(|(thread, ..)| *thread == thread_state())?;
    Some((task.bind(py).upgrade()?, *id))
}

fn remember(task: &Bound<'_, PyAny>, id: u64) {
    let Ok(reference) = PyWeakrefReference::new(task) else { return };
    let previous =
        LAST_TASK.try_lock().ok().and_then(|mut last| last.replace((thread_state(), reference.unbind(), id)));
    previous.into_iter().for_each(|(_, reference, _)| reference.drop_ref(task.py()));
}

/// What gevent and eventlet run on.
struct Greenlet {
    current: Builtin,
    /// The first that was found to have no parent. Many programs import greenlet, and never leave this one.
    main: OnceLock<Py<PyAny>>,
}

impl Greenlet {
    fn new(module: &Bound<'_, PyAny>) -> PyResult<Self> {
        let current = Builtin::new(&module.getattr("getcurrent")?);
        let current = current.ok_or_else(|| pyo3::exceptions::PyTypeError::new_err("not the greenlet that we know"))?;
        Ok(Self { current, main: OnceLock::new() })
    }

    /// A greenlet that a task has started, as SQLAlchemy's do, is a part of that task. Those of a hub are not, even
    /// where the hub runs within a task, as in a notebook.
    #[inline(never)]
    fn refine(&self, py: Python<'_>, task: Option<u64>) -> Option<u64> {
        let is_known_main = |current: &Bound<'_, PyAny>| self.main.get().is_some_and(|main| current.is(main));
        let Some(current) = self.current.call(py).filter(|current| !is_known_main(current)) else { return task };
        match (parent_of(&current), task) {
            (None, _) => {
                self.main.get_or_init(|| current.unbind());
                task
            }
            (Some(parent), Some(_)) if parent_of(&parent).is_none() => task,
            (Some(_), _) => Some(id_of(&current)? ^ task.unwrap_or(0).rotate_left(32)),
        }
    }
}

fn parent_of<'py>(greenlet: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    greenlet.getattr(intern!(greenlet.py(), "parent")).ok().filter(|parent| !parent.is_none())
}

struct Trio {
    /// Trio sets its `name` while it runs a task.
    library: Py<PyAny>,
    task_id: Py<PyAny>,
}

impl Trio {
    fn new(module: &Bound<'_, PyAny>) -> PyResult<Self> {
        module.getattr("lowlevel")?;
        let library = module.py().import("sniffio")?.getattr("thread_local")?.unbind();
        Ok(Self { library, task_id: module.py().import("ppamltracer._tasks")?.getattr("trio_task_id")?.unbind() })
    }

    #[inline(never)]
    fn task(&self, py: Python<'_>) -> Option<u64> {
        self.library.bind(py).getattr(intern!(py, "name")).ok().filter(|name| name.is_instance_of::<PyString>())?;
        self.task_id.bind(py).call0().ok()?.extract().ok()
    }
}

#[pyfunction]
pub fn current_task(py: Python<'_>) -> Option<u64> {
    running(py)
}
