//! Code that Python calls directly, without PyO3's wrappers.

/// Tells PyO3 that this thread is attached, which it does not know in such a method.
/// `Python::attach` would panic in a finaliser that runs during shutdown.
pub fn with_pyo3<T>(_attached: pyo3::Python<'_>, body: impl for<'py> FnOnce(pyo3::Python<'py>) -> T) -> T {
    // SAFETY: the token shows that the interpreter is running on this thread.
    unsafe { pyo3::Python::attach_unchecked(body) }
}
