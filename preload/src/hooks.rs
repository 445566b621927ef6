//! The functions that the program calls: the compiler's two hooks, and a few of the C library's, which we wrap.

use std::ffi::{c_int, c_void};

use crate::frames::Site;
use crate::sys::wrap::{stack_pointer, wrap};
use crate::{calls, left_out, lifetime, phases, reach, sys};

#[unsafe(no_mangle)]
extern "C" fn __cyg_profile_func_enter(function: usize, caller: usize) {
    calls::enter(Site { function, caller, stack: stack_pointer() });
}

#[unsafe(no_mangle)]
extern "C" fn __cyg_profile_func_exit(function: usize, caller: usize) {
    if calls::exit(function, caller) {
        left_out::count_call(HOOKS);
    }
}

const HOOKS: [sys::Hook; 2] = [__cyg_profile_func_enter, __cyg_profile_func_exit];

wrap!(|[buffer, _]| calls::before_setjmp(buffer) => setjmp _setjmp __sigsetjmp getcontext);
wrap!(|[buffer, _]| calls::before_longjmp(buffer) => longjmp _longjmp siglongjmp __longjmp_chk);
wrap!(|[context, entry]| calls::before_makecontext(context, entry) => makecontext);
wrap!(|[from, to]| calls::before_switch(Some(from), to) => swapcontext);
wrap!(|[to, _]| calls::before_switch(None, to) => setcontext);
wrap!(|[path, _]| lifetime::before_exec(Some(path)) => execl execle execlp execv execve execvp execvpe);
wrap!(|_| lifetime::before_exec(None) => fexecve daemon);
wrap!(|_| lifetime::before_vfork() => vfork);
wrap!(|_| lifetime::before_raw_fork() => _Fork);
wrap!(|_| lifetime::before_abrupt_exit() => _exit _Exit quick_exit);
wrap!(|[_, flags]| reach::before_dlopen(flags as c_int, HOOKS) => dlopen);
wrap!(|[namespace, path]| reach::before_dlmopen(namespace, path) => dlmopen);

/// Another library may come to have the same addresses.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    // SAFETY: the caller's promise is passed on.
    let status = unsafe { sys::real_dlclose(library) };
    phases::forget_unloaded();
    status
}

sys::at_load!(|| {
    lifetime::watch();
    reach::check_for_other_hooks();
});
