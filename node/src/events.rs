//! A bare start or stop as a function of its own. Each argument, and unwrapping `this`, would
//! cost as much as the event, so the phase travels as the function's data.

use std::ffi::c_void;
use std::ptr::null_mut;

use napi::bindgen_prelude::{FromNapiValue, Function};
use napi::{Env, JsError, check_status, sys};
use ppamltracer_core::Phase;

use crate::guard;

pub fn function(env: &Env, phase: Phase, starts: bool) -> napi::Result<Function<'_, (), ()>> {
    let callback = if starts { event::<true> } else { event::<false> };
    let (data, mut function) = (Box::into_raw(Box::new(phase)).cast(), null_mut());
    // SAFETY: `data` stays valid until the function has been collected, when `release` frees it.
    unsafe {
        check_status!(sys::napi_create_function(env.raw(), c"event".as_ptr(), 5, Some(callback), data, &mut function))?;
        check_status!(sys::napi_add_finalizer(env.raw(), function, data, Some(release), null_mut(), null_mut()))?;
        Function::from_napi_value(env.raw(), function)
    }
}

unsafe extern "C" fn release(_: sys::napi_env, data: *mut c_void, _: *mut c_void) {
    // SAFETY: this is the box that `function` made, and its function can no longer be called.
    drop(unsafe { Box::from_raw(data.cast::<Phase>()) });
}

unsafe extern "C" fn event<const STARTS: bool>(env: sys::napi_env, call: sys::napi_callback_info) -> sys::napi_value {
    let mut data = null_mut();
    // SAFETY: Node passes a live environment and call, whose data is the phase that `function` boxed.
    unsafe {
        sys::napi_get_cb_info(env, call, null_mut(), null_mut(), null_mut(), &mut data);
        let phase = *data.cast::<Phase>();
        if let Err(error) = guard(|| if STARTS { phase.start() } else { phase.stop() }) {
            JsError::from(error).throw_into(env);
        }
    }
    null_mut()
}
