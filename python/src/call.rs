//! A call from Python to one of the methods of `events`: its usual cases at once, and all others in full.

use std::ptr;
use std::sync::atomic::Ordering;

use ppamltracer_core::{Counter, Error, ErrorKind, Event, Handle, Key, Phase, Value, catch_panic};
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::attach::with_pyo3;
use crate::defined::Defined;
use crate::error::{OrRaise, Side, unless_closed};
use crate::keys::MAX_KEYS;
use crate::{cost, task, values};

#[derive(Clone, Copy)]
pub struct Call {
    this: *mut PyObject,
    arguments: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
}

impl Call {
    /// # Safety
    /// These are the arguments of a fast call to a method of a `Defined`, made by an attached thread, and they outlive
    /// the result.
    #[inline(always)]
    pub unsafe fn new(
        this: *mut PyObject,
        arguments: *const *mut PyObject,
        positional: Py_ssize_t,
        keywords: *mut PyObject,
    ) -> Self {
        Self { this, arguments, positional, keywords }
    }

    #[inline(always)]
    pub fn py(&self) -> Python<'_> {
        // SAFETY: Python calls methods on an attached thread.
        unsafe { Python::assume_attached() }
    }

    #[inline(always)]
    pub fn this(&self) -> Borrowed<'_, '_, Defined> {
        // SAFETY: the method's descriptor has checked the class, and the caller keeps the object alive.
        unsafe { Borrowed::from_ptr(self.py(), self.this).cast_unchecked() }
    }

    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        self.positional == 0 && self.keywords.is_null()
    }

    #[inline(always)]
    pub fn keywords(&self) -> Option<Borrowed<'_, '_, PyTuple>> {
        // SAFETY: the keywords are null or a tuple.
        unsafe { Borrowed::from_ptr_or_opt(self.py(), self.keywords).map(|names| names.cast_unchecked()) }
    }

    /// The positional ones come first.
    #[inline(always)]
    pub fn arguments(&self) -> impl ExactSizeIterator<Item = Borrowed<'_, '_, PyAny>> {
        let count = self.positional as usize + self.keywords().map_or(0, |names| names.len());
        // SAFETY: there is a live argument at each of these places.
        (0..count).map(|at| unsafe { Borrowed::from_ptr(self.py(), *self.arguments.add(at)) })
    }

    #[inline(always)]
    pub fn refuse_positional(&self) -> PyResult<()> {
        if self.positional == 0 {
            Ok(())
        } else {
            Err(PyTypeError::new_err("values are given by keyword, as in depth=3"))
        }
    }

    /// Runs the full form of a method. No panic passes this.
    #[cold]
    #[inline(never)]
    pub fn in_full(self, body: impl FnOnce(&Self) -> PyResult<Py<PyAny>>) -> *mut PyObject {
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

    /// Finishes a method whose usual case has had this outcome, or has not applied.
    #[inline(always)]
    fn finish(
        self,
        outcome: Option<Result<(), Error>>,
        side: Side,
        in_full: impl FnOnce(&Self) -> PyResult<()>,
    ) -> *mut PyObject {
        match outcome {
            Some(Ok(())) => self.py().None().into_ptr(),
            Some(Err(error)) if !matches!(error.kind(), ErrorKind::Closed | ErrorKind::Open) => {
                self.in_full(|call| Err(side.exception(call.py(), error)))
            }
            _ => self.in_full(|call| in_full(call).map(|()| call.py().None())),
        }
    }

    #[inline(always)]
    pub fn start_or_stop<const STARTS: bool>(self) -> *mut PyObject {
        let event = |bits, task| match Phase::from_bits(bits) {
            phase if STARTS => phase.starting(task),
            phase => phase.stopping(task),
        };
        let (side, bits) = (if STARTS { Side::Entry } else { Side::Exit }, self.this().get().bits());
        if STARTS {
            cost::count(self.this().get().style.load(Ordering::Relaxed), Handle::from_bits(bits[0]));
        }
        let usual = || match task::running(self.py()) {
            None if self.is_bare() => event(bits, None).record().map(|_| Some(())),
            task => self.with_numbers(
                Handle::from_bits(bits[0]),
                #[inline(always)]
                |values| event(bits, task).record_with(values).map(drop),
            ),
        };
        self.finish(catch_panic(usual).transpose(), side, |call| {
            call.refuse_positional()?;
            Defined::with_bits(&call.this(), |bits| call.with_any_values(event(bits, task::running(call.py())), side))
        })
    }

    /// Runs `record` if all values are plain numbers under keys that the phase has had before.
    #[inline(never)]
    fn with_numbers(
        &self,
        tracer: Handle,
        record: impl FnOnce(&[Value<'_>]) -> Result<(), Error>,
    ) -> Result<Option<()>, Error> {
        let (mut values, arguments) = ([Key::from_bits([0; 2]).int(0); MAX_KEYS], self.arguments());
        let Some(values) = values.get_mut(..arguments.len()).filter(|_| self.positional == 0) else { return Ok(None) };
        for (at, (value, argument)) in values.iter_mut().zip(arguments).enumerate() {
            // SAFETY: with no positional argument, each has a keyword.
            let key = self.this().get().keys.get(tracer, unsafe { ffi::PyTuple_GetItem(self.keywords, at as isize) });
            *value = match (key, plain_number(&argument)) {
                (Some(key), Some(Number::Int(int))) => key.int(int),
                (Some(key), Some(Number::Float(float))) => key.float(float),
                _ => return Ok(None),
            };
        }
        record(values).map(Some)
    }

    fn with_any_values(&self, event: Event<'_>, side: Side) -> PyResult<()> {
        let (this, keywords) = (self.this(), self.keywords());
        let names = || keywords.iter().flat_map(|names| names.iter());
        values::record(self.py(), event, side, names().zip(self.arguments().map(Borrowed::to_owned)))?;
        names().for_each(|name| _ = this.get().keys.learn(event.tracer(), &name));
        Ok(())
    }

    /// A stop at the end of a `with` block. It lets the exception that it is told of pass.
    #[inline(always)]
    pub fn exit(self) -> *mut PyObject {
        if self.arguments().next().is_some_and(|kind| !kind.is_none()) {
            self.note_shortage();
        }
        let call = Self { positional: 0, keywords: ptr::null_mut(), ..self };
        match call.start_or_stop::<false>() {
            failed if failed.is_null() => call.in_full(|call| {
                unless_closed(call.this().as_any(), PyErr::fetch(call.py())).map(|()| call.py().None())
            }),
            none => none,
        }
    }

    #[cold]
    #[inline(never)]
    fn note_shortage(&self) {
        with_pyo3(self.py(), |_| {
            if let Some(error) = self.arguments().nth(1).filter(|error| error.is_instance_of::<PyMemoryError>()) {
                // With no memory left this may fail too, and the program must get its own error.
                let _ = self.this().call_method1("_note_shortage", (error,));
            }
        });
    }

    #[inline(always)]
    pub fn sample(self) -> *mut PyObject {
        let is_usual = self.positional == 1 && self.keywords.is_null();
        let number = self.arguments().next().filter(|_| is_usual).and_then(|value| plain_number(&value));
        let value = number.map(|number| match number {
            Number::Int(int) => int as f64,
            Number::Float(float) => float,
        });
        let outcome = value.map(|value| catch_panic(|| Counter::from_bits(self.this().get().bits()).sample(value)));
        self.finish(outcome, Side::Entry, |call| {
            let is_named_value =
                call.keywords().is_none_or(|names| names.iter().all(|name| name.eq("value").unwrap_or(false)));
            let value = call.arguments().next().filter(|_| call.arguments().len() == 1 && is_named_value);
            let value = value.ok_or_else(|| PyTypeError::new_err("sample() takes one argument, the value"))?;
            let value = call.py().get_type::<pyo3::types::PyFloat>().call1((value,))?.extract()?;
            Defined::with_bits(&call.this(), |bits| Counter::from_bits(bits).sample(value).or_raise(call.py()))
        })
    }
}

enum Number {
    Int(i64),
    Float(f64),
}

/// An `int` of 64 bits, a `bool` or a `float`. Reading one runs no Python code, and cannot fail.
#[inline(always)]
fn plain_number(object: &Bound<'_, PyAny>) -> Option<Number> {
    let (object, mut overflow) = (object.as_ptr(), 0);
    // SAFETY: the object is alive, and each accessor is used only on its own type.
    unsafe {
        if ffi::PyLong_CheckExact(object) != 0 || ffi::PyBool_Check(object) != 0 {
            Some(Number::Int(ffi::PyLong_AsLongLongAndOverflow(object, &mut overflow))).filter(|_| overflow == 0)
        } else {
            (ffi::PyFloat_CheckExact(object) != 0).then(|| Number::Float(ffi::PyFloat_AsDouble(object)))
        }
    }
}
