//! Code whose calls would not reach our hooks.

use std::env;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ppamltracer_core::as_guest;

use crate::sys::{self, Hook};
use crate::{remarks, symbols};

const HOOK_NAMES: [&str; 2] = ["__cyg_profile_func_enter", "__cyg_profile_func_exit"];

pub fn check_for_other_hooks() {
    if sys::has_other_hooks() {
        let program = env::current_exe().unwrap_or_default();
        remarks::send(format_args!("{} is not traced, since it defines {} itself", program.display(), HOOK_NAMES[0]));
    }
}

pub fn before_dlmopen(namespace: usize, path: usize) {
    if namespace != 0 {
        let _ = as_guest(|| {
            // SAFETY: the program is about to give this to `dlmopen` as its path.
            let library = unsafe { sys::text_at(path) };
            remarks::send(format_args!("{library} is not traced, since `dlmopen` gives it a C library of its own"));
            Ok(())
        });
    }
}

/// A plugin that is opened with `RTLD_DEEPBIND` looks in its own libraries first, and finds the C library's empty hooks.
pub fn before_dlopen(flags: c_int, hooks: [Hook; 2]) {
    static IS_REDIRECTED: AtomicBool = AtomicBool::new(false);
    if flags & sys::DEEP_BINDING == 0 || IS_REDIRECTED.load(Relaxed) || sys::has_other_hooks() {
        return;
    }
    if as_guest(|| Ok(redirect(hooks))).ok().flatten().is_none() {
        remarks::send(format_args!(
            "plugins that were opened with RTLD_DEEPBIND are not traced, since /proc/self/mem cannot be written"
        ));
    }
    IS_REDIRECTED.store(true, Relaxed);
}

/// Makes the C library's symbols for the hooks lead to ours. Nothing else about the plugin's binding changes.
fn redirect(hooks: [Hook; 2]) -> Option<()> {
    let address = sys::in_the_c_library();
    let library = sys::libraries().into_iter().find(|library| library.addresses.contains(&address))?;
    let file = sys::map(&library.path)?;
    let bias = library.bias(&symbols::segments_in(&file)?);
    for (name, hook) in HOOK_NAMES.into_iter().zip(hooks) {
        let place = bias.wrapping_add(symbols::place_of_dynamic_value(&file, name)?);
        // SAFETY: this is a symbol's value, which only the loader reads, and our hook has that symbol's type.
        unsafe { sys::overwrite(place, (hook as usize).wrapping_sub(bias)) }.ok()?;
    }
    Some(())
}
