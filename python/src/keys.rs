//! The keys of a phase's values, by the address of their keyword. Python interns the keywords in a program's text.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_core::{Handle, Key};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyString;

/// A start or stop with more values takes the general path.
pub const MAX_KEYS: usize = 6;

/// A handle of the core's. A phase has one tracer open at a time, so a race can only pair an id with a closed one.
#[derive(Default)]
pub struct Bits([AtomicU64; 2]);

impl Bits {
    #[inline(always)]
    pub fn get(&self) -> [u64; 2] {
        [self.0[0].load(Ordering::Acquire), self.0[1].load(Ordering::Relaxed)]
    }

    pub fn set(&self, [tracer, id]: [u64; 2]) {
        // An unbinding keeps the id, so that a racing event never pairs a live tracer with a zero.
        if tracer != 0 {
            self.0[1].store(id, Ordering::Relaxed);
        }
        self.0[0].store(tracer, Ordering::Release);
    }
}

#[derive(Default)]
pub struct Keys([OnceLock<(Py<PyString>, Bits)>; MAX_KEYS]);

impl Keys {
    #[inline(always)]
    pub fn get(&self, tracer: Handle, keyword: *mut PyObject) -> Option<Key> {
        let (_, bits) = self.0.iter().map_while(OnceLock::get).find(|(known, _)| known.as_ptr() == keyword)?;
        Some(bits.get()).filter(|bits| bits[0] == tracer.to_bits()).map(Key::from_bits)
    }

    /// Does nothing if there is no room.
    pub fn learn(&self, tracer: Handle, keyword: &Bound<'_, PyAny>) -> Option<()> {
        let keyword = keyword.cast_exact::<PyString>().ok().filter(|it| self.get(tracer, it.as_ptr()).is_none())?;
        let mut entries = self.0.iter().map(|it| it.get_or_init(|| (keyword.clone().unbind(), Bits::default())));
        let (_, bits) = entries.find(|(known, _)| keyword.is(known))?;
        tracer.key(keyword.to_string_lossy().as_bytes()).ok().map(|key| bits.set(key.to_bits()))
    }
}
