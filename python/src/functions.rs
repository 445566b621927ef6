//! Records the calls of Python functions: through `sys.monitoring` from Python 3.12, and through a profile function before.
//!
//! A generator or a coroutine makes a call each time it is resumed, so calls always nest on their thread or greenlet.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ppamltracer_core::{Handle, LossCause, Phase, catch_panic, monotonic_ns};
use ppamltracer_functions::{Filter, Function, Known, LeftOut, Table};
use pyo3::exceptions::{PyMemoryError, PyRecursionError};
use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;

use crate::attach::with_pyo3;
use crate::cost::{self, Loops};
use crate::events::METH_FASTCALL;
use crate::sys::{PyEval_SetProfile, PyFrame_GetCode};
use crate::task;
use crate::tracer::Connection;

/// By the address of a code object.
static TABLE: Table = Table::new();
/// The bits of its handle, or 0 while nothing is recorded.
static TRACER: AtomicU64 = AtomicU64::new(0);
/// Gives the name, the file and the line of a code object that is to be recorded.
static DESCRIBE: OnceLock<Py<PyAny>> = OnceLock::new();
/// `sys.monitoring.DISABLE`.
static DISABLE: OnceLock<Py<PyAny>> = OnceLock::new();
/// What the profile function adds to a call of a function that is left out, and to one of a built-in function.
static FUNCTION_COST_PS: AtomicU32 = AtomicU32::new(0);
static BUILTIN_COST_PS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static LEFT_OUT: LeftOut = const { LeftOut::new() };
    /// At 0, a function that ends began before the recording, or in a parent process.
    static OPEN_CALLS: Cell<usize> = const { Cell::new(0) };
}

/// An exception has been set, as by a signal's handler.
struct Raised;

#[inline(always)]
fn record<const STARTS: bool>(py: Python<'_>, code: *mut PyObject) -> Result<Option<Known>, Raised> {
    let known = match TABLE.get(code as usize) {
        None if STARTS => learn(py, code)?,
        known => known,
    };
    if let Some(Known::Phase(id)) = known
        && let Some(open) = OPEN_CALLS.get().checked_add_signed(if STARTS { 1 } else { -1 })
    {
        OPEN_CALLS.set(open);
        let phase = Phase::from_bits([TRACER.load(Relaxed), id]);
        // A failure is counted in the trace, and is not the program's to see.
        let _ = catch_panic(|| match (STARTS, task::greenlet(py)) {
            (true, None) => phase.starting(None).record(),
            (false, None) => phase.stopping(None).record(),
            (true, task) => phase.starting(task).record(),
            (false, task) => phase.stopping(task).record(),
        });
    }
    Ok(known)
}

#[cold]
#[inline(never)]
fn learn(py: Python<'_>, code: *mut PyObject) -> Result<Option<Known>, Raised> {
    let (tracer, since_ns) = (Handle::from_bits(TRACER.load(Relaxed)), monotonic_ns());
    let Some(describe) = DESCRIBE.get().filter(|_| tracer.to_bits() != 0) else { return Ok(None) };
    with_pyo3(py, |py| {
        // SAFETY: the interpreter keeps the code alive while it runs.
        let description = describe.bind(py).call1((unsafe { Borrowed::from_ptr(py, code) },));
        let known = match description.and_then(|it| it.extract::<Option<(Vec<u8>, Vec<u8>, u32)>>()) {
            Ok(None) => Known::Ignored,
            Ok(Some((name, file, line))) => match tracer.phase_at(name, Some((&file, line))) {
                Ok(phase) => Known::Phase(phase.to_bits()[1]),
                Err(error) => {
                    tracer.count_lost_to(2, &error);
                    return Ok(None);
                }
            },
            Err(error) if error.is_instance_of::<PyRecursionError>(py) || error.is_instance_of::<PyMemoryError>(py) => {
                tracer.count_lost(2, LossCause::Interpreter);
                return Ok(None);
            }
            Err(error) => {
                error.restore(py);
                return Err(Raised);
            }
        };
        if !TABLE.set(code as usize, Some(known)) && known != Known::Ignored {
            tracer.count_lost(2, LossCause::TooManyFunctions);
            return Ok(None);
        }
        // A thread that has only run a library's code has no stream, and needs none.
        if known != Known::Ignored || OPEN_CALLS.get() > 0 {
            tracer.note_pause(since_ns);
        }
        Ok(Some(known))
    })
}

/// A callback of `sys.monitoring`. Where `MAY_DISABLE`, it spares a function that is not recorded all further events.
unsafe extern "C" fn on_event<const STARTS: bool, const MAY_DISABLE: bool>(
    _: *mut PyObject,
    arguments: *const *mut PyObject,
    count: Py_ssize_t,
) -> *mut PyObject {
    // SAFETY: Python calls functions on an attached thread, with so many live arguments.
    let (py, code) = unsafe { (Python::assume_attached(), (count > 0).then(|| *arguments)) };
    match (code.map_or(Ok(None), |code| record::<STARTS>(py, code)), DISABLE.get()) {
        (Err(Raised), _) => ptr::null_mut(),
        (Ok(Some(Known::Ignored)), Some(disable)) if MAY_DISABLE => disable.clone_ref(py).into_ptr(),
        _ => py.None().into_ptr(),
    }
}

unsafe extern "C" fn profile(_: *mut PyObject, frame: *mut PyObject, what: c_int, _: *mut PyObject) -> c_int {
    const CALL: c_int = 0;
    const RETURN: c_int = 3;
    const BUILTIN_RAISED: c_int = 5;
    const BUILTIN_RETURNED: c_int = 6;
    // SAFETY: Python calls this on an attached thread.
    let py = unsafe { Python::assume_attached() };
    if what == BUILTIN_RETURNED || what == BUILTIN_RAISED {
        count_left_out(py, &BUILTIN_COST_PS);
    }
    if what != CALL && what != RETURN {
        return 0;
    }
    // SAFETY: Python gives a frame, which has a code object.
    let code = unsafe { Bound::from_owned_ptr(py, PyFrame_GetCode(frame)) };
    let recorded = if what == CALL { record::<true>(py, code.as_ptr()) } else { record::<false>(py, code.as_ptr()) };
    if what == RETURN && matches!(recorded, Ok(Some(Known::Ignored))) {
        count_left_out(py, &FUNCTION_COST_PS);
    }
    recorded.map_or(-1, |_| 0)
}

#[inline(always)]
fn count_left_out(py: Python<'_>, cost_ps: &AtomicU32) {
    LEFT_OUT.with(|sum| {
        if OPEN_CALLS.get() > 0 && sum.spend(cost_ps.load(Relaxed)) {
            sum.note(Handle::from_bits(TRACER.load(Relaxed)), task::greenlet(py), || {});
        }
    });
}

type Callback = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, Py_ssize_t) -> *mut PyObject;

fn builtin<'py>(py: Python<'py>, name: &'static CStr, callback: Callback) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the flag describes `Callback`, and the definition is never freed.
    unsafe {
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: name.as_ptr(),
            ml_meth: ffi::PyMethodDefPointer {
                PyCFunction: std::mem::transmute::<Callback, ffi::PyCFunction>(callback),
            },
            ml_flags: METH_FASTCALL,
            ml_doc: ptr::null(),
        }));
        Bound::from_owned_ptr_or_err(py, ffi::PyCFunction_NewEx(definition, ptr::null_mut(), ptr::null_mut()))
    }
}

/// A process needs only one: all have the first one's `describe`.
#[pyclass(frozen, module = "ppamltracer._native")]
pub struct FunctionHooks;

#[pymethods]
impl FunctionHooks {
    #[new]
    fn new(describe: Py<PyAny>) -> Self {
        DESCRIBE.get_or_init(|| describe);
        Self
    }

    /// The callback for each event of `sys.monitoring`, by name.
    fn callbacks<'py>(&self, py: Python<'py>, disable: Py<PyAny>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        DISABLE.get_or_init(|| disable);
        let all: [(&CStr, Callback); 6] = [
            (c"PY_START", on_event::<true, true>),
            (c"PY_RESUME", on_event::<true, true>),
            (c"PY_THROW", on_event::<true, false>),
            (c"PY_RETURN", on_event::<false, true>),
            (c"PY_YIELD", on_event::<false, true>),
            (c"PY_UNWIND", on_event::<false, false>),
        ];
        all.into_iter().map(|(name, it)| Ok((name.to_string_lossy().into_owned(), builtin(py, name, it)?))).collect()
    }

    /// Makes ours this thread's profile function. `sys.getprofile` then gives `token`.
    fn profile_this_thread(&self, token: &Bound<'_, PyAny>) {
        // SAFETY: we are attached, and Python takes its own reference.
        unsafe { PyEval_SetProfile(Some(profile), token.as_ptr()) };
    }

    /// With `None`, nothing more is recorded.
    fn record_into(&self, connection: Option<&Connection>) {
        TRACER.store(connection.map_or(0, |it| it.0.to_bits()), Relaxed);
        OPEN_CALLS.set(0);
    }

    fn set_left_out_costs(&self, function_ps: u32, builtin_ps: u32) {
        FUNCTION_COST_PS.store(function_ps, Relaxed);
        BUILTIN_COST_PS.store(builtin_ps, Relaxed);
    }

    /// For a forked child.
    fn disown_calls(&self) {
        OPEN_CALLS.set(0);
    }

    fn forget(&self, address: usize) {
        TABLE.set(address, None);
    }

    /// The marked loop calls a function with this `code`. `prepare` runs before each of its rounds.
    fn measure_cost(&self, code: &Bound<'_, PyAny>, loops: Loops<'_>, prepare: &Bound<'_, PyAny>) -> PyResult<()> {
        let bind = |phase: Phase| {
            TABLE.set(code.as_ptr() as usize, Some(Known::Phase(phase.to_bits()[1])));
            let _ = prepare.call0();
        };
        let measured = cost::measure_alone(Handle::from_bits(TRACER.load(Relaxed)), &bind, loops);
        TABLE.set(code.as_ptr() as usize, None);
        measured
    }
}

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct FunctionFilter(Filter);

#[pymethods]
impl FunctionFilter {
    #[new]
    fn new(patterns: &str) -> Self {
        Self(Filter::new(patterns))
    }

    fn chooses(&self, names: Vec<Vec<u8>>, file: &[u8], is_own: bool) -> bool {
        let names = Vec::from_iter(names.iter().map(|name| String::from_utf8_lossy(name)));
        let (names, file) = (&Vec::from_iter(names.iter().map(AsRef::as_ref)), &String::from_utf8_lossy(file));
        self.0.chooses(&Function { names, file, is_own })
    }
}
