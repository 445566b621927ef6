//! `start`, `stop`, `running`, `__enter__`, `__exit__` and `sample`, written against the C API.
//!
//! PyO3's wrappers would cost more than the event: for Python 3.9's stable ABI they build a tuple
//! of arguments. And CPython only specialises a method call if the method belongs to the object's
//! exact class, so these are added to the Python classes themselves.

use std::ffi::{CStr, c_int};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::call::Call;
use crate::defined::Defined;
use crate::running::RunningWith;

/// Part of the stable ABI from Python 3.10, and the same in 3.9.
pub const METH_FASTCALL: c_int = 0x80;

type Method = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, Py_ssize_t, *mut PyObject) -> *mut PyObject;

/// A [`Method`] of a `Defined`, whose body gets the [`Call`].
macro_rules! method {
    (|$call:ident| $body:expr) => {{
        unsafe extern "C" fn method(
            this: *mut PyObject,
            arguments: *const *mut PyObject,
            positional: Py_ssize_t,
            keywords: *mut PyObject,
        ) -> *mut PyObject {
            // SAFETY: Python calls methods so, and the descriptor has checked the class.
            let $call = unsafe { Call::new(this, arguments, positional, keywords) };
            $body
        }
        method as Method
    }};
}

unsafe extern "C" fn with_values<const ENTERS: bool>(
    this: *mut PyObject,
    _: *const *mut PyObject,
    _: Py_ssize_t,
    _: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls methods on an attached thread, the descriptor has checked the class, and the caller keeps
    // the object alive.
    let call =
        unsafe { Borrowed::from_ptr(Python::assume_attached(), this).cast_unchecked::<RunningWith>().get().call() };
    if ENTERS { call.start_or_stop::<true>() } else { call.exit() }
}

#[inline(always)]
fn running(call: Call) -> *mut PyObject {
    if let Some(running) = call.this().get().running.get().filter(|_| call.is_bare()) {
        return running.clone_ref(call.py()).into_ptr();
    }
    match call.refuse_positional().and_then(|()| Bound::new(call.py(), RunningWith::new(&call))) {
        Ok(running) => running.into_ptr(),
        Err(error) => call.in_full(|_| Err(error)),
    }
}

/// # Safety
/// `method` must be sound for every instance of `class`.
unsafe fn add(class: &Bound<'_, PyType>, name: &'static CStr, method: Method, doc: &'static CStr) -> PyResult<()> {
    // SAFETY: the flags describe `Method`, the definition is never freed, and the descriptor only
    // accepts instances of `class`.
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
pub fn add_event_methods(
    phase: &Bound<'_, PyType>,
    running_class: &Bound<'_, PyType>,
    counter: &Bound<'_, PyType>,
) -> PyResult<()> {
    if ![phase, running_class, counter].iter().all(|class| class.is_subclass_of::<Defined>().unwrap_or(false)) {
        return Err(PyTypeError::new_err("event methods belong on a subclass of Defined"));
    }
    let start = method!(|call| call.start_or_stop::<true>());
    let stop = method!(|call| call.start_or_stop::<false>());
    let with_class = &phase.py().get_type::<RunningWith>();
    let methods: [(_, _, Method, _); 10] = [
        (phase, c"start", start, c"start($self, /, **values)\n--\n\nStarts a call on this thread, task or greenlet."),
        (phase, c"stop", stop, c"stop($self, /, **values)\n--\n\nStops the latest open call."),
        (phase, c"_start", start, c"_start($self, /, **values)\n--\n\nThe 2014 name of start."),
        (phase, c"_stop", stop, c"_stop($self, /, **values)\n--\n\nThe 2014 name of stop."),
        (
            phase,
            c"running",
            method!(|call| running(call)),
            c"running($self, /, **values)\n--\n\nA context manager that times one call.",
        ),
        (running_class, c"_enter", start, c"_enter($self, /)\n--\n\n"),
        (running_class, c"_exit", method!(|call| call.exit()), c"_exit($self, /, *exception)\n--\n\n"),
        (with_class, c"__enter__", with_values::<true>, c"__enter__($self, /)\n--\n\n"),
        (with_class, c"__exit__", with_values::<false>, c"__exit__($self, /, *exception)\n--\n\n"),
        (
            counter,
            c"sample",
            method!(|call| call.sample()),
            c"sample($self, /, value)\n--\n\nRecords the counter's value now.",
        ),
    ];
    // SAFETY: `with_values` is on its own class, and the others on subclasses of `Defined`.
    methods.into_iter().try_for_each(|(class, name, method, doc)| unsafe { add(class, name, method, doc) })
}
