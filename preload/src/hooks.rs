//! The functions that the program calls: the compiler's two hooks, and a few of the C library's, which we wrap.

use std::ffi::{c_int, c_void};

use crate::frames::Site;
use crate::sys;
use crate::sys::jumps::{stack_pointer, wrap_jumps};
use crate::{calls, phases};

#[unsafe(no_mangle)]
extern "C" fn __cyg_profile_func_enter(function: usize, caller: usize) {
    calls::enter(Site { function, caller, stack: stack_pointer() });
}

#[unsafe(no_mangle)]
extern "C" fn __cyg_profile_func_exit(function: usize, caller: usize) {
    calls::exit(function, caller);
}

wrap_jumps!(calls::before_setjmp => setjmp _setjmp __sigsetjmp);
wrap_jumps!(calls::before_longjmp => longjmp _longjmp siglongjmp __longjmp_chk);

/// Another library may come to have the same addresses.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    // SAFETY: the caller's promise is passed on.
    let status = unsafe { sys::real_dlclose(library) };
    phases::forget_unloaded();
    status
}
