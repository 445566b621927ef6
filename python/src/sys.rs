//! Two functions that Python 3.9's stable ABI lacks. They are the same in 3.9 to 3.11, where alone they are called.

use std::ffi::c_int;

use pyo3::ffi::PyObject;
#[cfg(windows)]
pub use windows::{PyEval_SetProfile, PyFrame_GetCode};

type ProfileFunction = unsafe extern "C" fn(*mut PyObject, *mut PyObject, c_int, *mut PyObject) -> c_int;

#[cfg(unix)]
unsafe extern "C" {
    pub fn PyEval_SetProfile(function: Option<ProfileFunction>, object: *mut PyObject);
    pub fn PyFrame_GetCode(frame: *mut PyObject) -> *mut PyObject;
}

/// There we link to `python3.dll`, which has only the stable ABI. These are found in the DLL that holds `None`.
#[cfg(windows)]
#[allow(non_upper_case_globals)]
mod windows {
    use std::ffi::{CStr, c_char, c_void};
    use std::sync::LazyLock;
    use std::{mem, ptr};

    use pyo3::ffi::PyObject;

    use crate::sys::ProfileFunction;

    pub static PyEval_SetProfile: LazyLock<unsafe extern "C" fn(Option<ProfileFunction>, *mut PyObject)> =
        // SAFETY: that is its signature.
        LazyLock::new(|| unsafe { find(c"PyEval_SetProfile") });
    pub static PyFrame_GetCode: LazyLock<unsafe extern "C" fn(*mut PyObject) -> *mut PyObject> =
        // SAFETY: that is its signature.
        LazyLock::new(|| unsafe { find(c"PyFrame_GetCode") });

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
        fn GetProcAddress(module: *mut c_void, name: *const c_char) -> *mut c_void;
    }

    /// # Safety
    /// `F` must be the type of a pointer to that function, which every supported Python must export.
    unsafe fn find<F>(name: &CStr) -> F {
        const FROM_ADDRESS: u32 = 4;
        let mut module = ptr::null_mut();
        // SAFETY: `None` is a static of Python's DLL, which stays loaded. The rest is the caller's promise.
        unsafe {
            GetModuleHandleExW(FROM_ADDRESS, pyo3::ffi::Py_None().cast(), &mut module);
            mem::transmute_copy(&GetProcAddress(module, name.as_ptr()))
        }
    }
}
