//! `start`, `stop`, `running`, `__enter__` and `__exit__`, written against the C API.
//!
//! PyO3's wrappers would cost more than the event: for Python 3.9's stable ABI they build a tuple
//! of arguments. And CPython only specialises a method call if the method belongs to the object's
//! exact class, so these are added to the Python classes themselves.

use std::ffi::{CStr, c_int};
use std::ptr;

use ppamltracer_core::{ErrorKind, Phase, catch_panic};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::defined::Defined;
use crate::error::{OrRaise, unless_closed};
use crate::running::RunningWith;
use crate::values::{self, Pairs};
use crate::{task, with_pyo3};

/// Part of the stable ABI from Python 3.10, and the same in 3.9.
const METH_FASTCALL: c_int = 0x80;

type Method = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, Py_ssize_t, *mut PyObject) -> *mut PyObject;

/// The arguments of a fast call to a method of a `Defined`, made by an attached thread.
#[derive(Clone, Copy)]
struct Call {
    this: *mut PyObject,
    arguments: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
}

impl Call {
    #[inline(always)]
    fn py(&self) -> Python<'_> {
        // SAFETY: Python calls methods on an attached thread.
        unsafe { Python::assume_attached() }
    }

    #[inline(always)]
    fn this(&self) -> Borrowed<'_, '_, Defined> {
        // SAFETY: the method's descriptor has checked the class, and the caller keeps the object alive.
        unsafe { Borrowed::from_ptr(self.py(), self.this).cast_unchecked() }
    }

    #[inline(always)]
    fn is_bare(&self) -> bool {
        self.positional == 0 && self.keywords.is_null()
    }

    /// The keyword arguments, after refusing positional ones.
    fn pairs(&self) -> PyResult<Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)>> {
        if self.positional != 0 {
            return Err(PyTypeError::new_err("values are given by keyword, as in depth=3"));
        }
        // SAFETY: the keywords are null or a tuple, and `arguments` has a live value for each.
        unsafe {
            let names = Bound::from_borrowed_ptr_or_opt(self.py(), self.keywords);
            let names = names.iter().flat_map(|names| names.cast_unchecked::<PyTuple>().iter());
            Ok(names
                .enumerate()
                .map(|(at, name)| (name, Bound::from_borrowed_ptr(self.py(), *self.arguments.add(at))))
                .collect())
        }
    }

    /// Runs the full form of a method. No panic passes this.
    #[cold]
    #[inline(never)]
    fn in_full(self, body: impl FnOnce(&Self) -> PyResult<Py<PyAny>>) -> *mut PyObject {
        with_pyo3(self.py(), |py| {
            let result = catch_panic(|| Ok(body(&self))).or_raise(py).and_then(|result| result);
            result.map_or_else(
                |error| {
                    error.restore(py);
                    ptr::null_mut()
                },
                Py::into_ptr,
            )
        })
    }

    #[inline(always)]
    fn event<const STARTS: bool>(self) -> *mut PyObject {
        let phase = Phase::from_bits(self.this().get().bits());
        let bare = || match task::running(self.py()) {
            None if STARTS => phase.start(),
            None => phase.stop(),
            Some(task) => on_task::<STARTS>(phase, task),
        };
        match self.is_bare().then(|| catch_panic(bare)) {
            Some(Ok(())) => self.py().None().into_ptr(),
            Some(Err(error)) if !matches!(error.kind(), ErrorKind::Closed | ErrorKind::Open) => self.in_full(|call| {
                let failed = Err(error);
                if STARTS { failed.or_raise(call.py()) } else { failed.or_raise_on_exit(call.py()) }
            }),
            _ => self.in_full(Self::event_in_full::<STARTS>),
        }
    }

    fn event_in_full<const STARTS: bool>(&self) -> PyResult<Py<PyAny>> {
        let pairs = self.pairs()?;
        event_with::<STARTS, _>(&self.this(), || pairs.iter().cloned()).map(|()| self.py().None())
    }
}

/// A start or stop with values. It defines the phase first, if need be.
pub fn event_with<'py, const STARTS: bool, P: Pairs<'py>>(
    phase: &Bound<'py, Defined>,
    pairs: impl Fn() -> P,
) -> PyResult<()> {
    Defined::with_bits(phase, |bits| {
        let (py, phase) = (phase.py(), Phase::from_bits(bits));
        if STARTS {
            values::convert(phase.tracer(), pairs())?.start(phase, task::running(py)).or_raise(py)
        } else {
            values::stop_with(py, phase.tracer(), pairs(), |values| values.stop(phase, task::running(py)))
        }
    })
}

#[inline(never)]
fn on_task<const STARTS: bool>(phase: Phase, task: u64) -> ppamltracer_core::Result<()> {
    if STARTS { phase.on_task(task).start() } else { phase.on_task(task).stop() }
}

unsafe extern "C" fn event<const STARTS: bool>(
    this: *mut PyObject,
    arguments: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    Call { this, arguments, positional, keywords }.event::<STARTS>()
}

/// Ignores the exception that it is told of, and so lets it pass.
unsafe extern "C" fn exit(
    this: *mut PyObject,
    _: *const *mut PyObject,
    _: Py_ssize_t,
    _: *mut PyObject,
) -> *mut PyObject {
    let call = Call { this, arguments: ptr::null(), positional: 0, keywords: ptr::null_mut() };
    match call.event::<false>() {
        failed if failed.is_null() => {
            call.in_full(|call| unless_closed(&call.this(), PyErr::fetch(call.py())).map(|()| call.py().None()))
        }
        none => none,
    }
}

unsafe extern "C" fn running(
    this: *mut PyObject,
    arguments: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    let call = Call { this, arguments, positional, keywords };
    match call.this().get().running.get().filter(|_| call.is_bare()) {
        Some(running) => running.clone_ref(call.py()).into_ptr(),
        None => call.in_full(|call| Ok(Py::new(call.py(), RunningWith::new(&call.this(), call.pairs()?))?.into_any())),
    }
}

fn add(class: &Bound<'_, PyType>, name: &'static CStr, method: Method, doc: &'static CStr) -> PyResult<()> {
    if !class.is_subclass_of::<Defined>()? {
        return Err(PyTypeError::new_err("event methods belong on a subclass of Defined"));
    }
    // SAFETY: the flags describe `Method`, the definition is never freed, and the descriptor only
    // accepts instances of `class`, which are `Defined`.
    let descriptor = unsafe {
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: name.as_ptr(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunction: std::mem::transmute::<Method, ffi::PyCFunction>(method) },
            ml_flags: METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: doc.as_ptr(),
        }));
        Bound::from_owned_ptr_or_err(class.py(), ffi::PyDescr_NewMethod(class.as_type_ptr(), definition))?
    };
    class.setattr(name.to_string_lossy(), descriptor)
}

#[pyfunction]
pub fn add_event_methods(phase: &Bound<'_, PyType>, running_class: &Bound<'_, PyType>) -> PyResult<()> {
    add(
        phase,
        c"start",
        event::<true>,
        c"start($self, /, **values)\n--\n\nStarts a call on this thread, task or greenlet.",
    )?;
    add(phase, c"stop", event::<false>, c"stop($self, /, **values)\n--\n\nStops the latest open call.")?;
    add(phase, c"_start", event::<true>, c"_start($self, /, **values)\n--\n\nThe 2014 name of start.")?;
    add(phase, c"_stop", event::<false>, c"_stop($self, /, **values)\n--\n\nThe 2014 name of stop.")?;
    add(phase, c"running", running, c"running($self, /, **values)\n--\n\nA context manager that times one call.")?;
    add(running_class, c"_enter", event::<true>, c"_enter($self, /)\n--\n\n")?;
    add(running_class, c"_exit", exit, c"_exit($self, /, *exception)\n--\n\n")
}
