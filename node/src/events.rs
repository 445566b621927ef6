//! Bare starts and stops. V8 is quickest when a call site always calls the same native function,
//! and each argument costs as much as the event. So one pair of functions serves all phases, and
//! finds the phase in an array that the caller has just filled.

use std::ffi::c_void;
use std::ptr::null_mut;

use napi::bindgen_prelude::{FromNapiValue, Function, Uint32Array};
use napi::{Env, JsError, check_status, sys};
use napi_derive::napi;
use ppamltracer_core::Phase;

use crate::error::guard;

/// A phase as it stands in the array.
pub fn words(phase: Phase) -> Vec<u32> {
    phase.to_bits().into_iter().flat_map(|bits| [bits as u32, (bits >> 32) as u32]).collect()
}

fn phase_in(words: &[u32]) -> Phase {
    let bits = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    Phase::from_bits(words.first_chunk().map_or([0, 0], |&[a, b, c, d]| [bits(a, b), bits(c, d)]))
}

/// A function without arguments that starts, or stops, a call of the phase in `current`.
#[napi]
#[allow(dead_code)] // Only JavaScript calls it.
pub fn event_function(env: &Env, current: Uint32Array, starts: bool) -> napi::Result<Function<'_, (), ()>> {
    let callback = if starts { event::<true> } else { event::<false> };
    let (data, mut function) = (Box::into_raw(Box::new(current)).cast(), null_mut());
    // SAFETY: `data` stays valid until the function has been collected, when `release` frees it.
    unsafe {
        check_status!(sys::napi_create_function(env.raw(), c"event".as_ptr(), 5, Some(callback), data, &mut function))?;
        check_status!(sys::napi_add_finalizer(env.raw(), function, data, Some(release), null_mut(), null_mut()))?;
        Function::from_napi_value(env.raw(), function)
    }
}

unsafe extern "C" fn release(_: sys::napi_env, data: *mut c_void, _: *mut c_void) {
    // SAFETY: this is the box that `event_function` made, and its function can no longer be called.
    drop(unsafe { Box::from_raw(data.cast::<Uint32Array>()) });
}

unsafe extern "C" fn event<const STARTS: bool>(env: sys::napi_env, call: sys::napi_callback_info) -> sys::napi_value {
    let mut data = null_mut();
    // SAFETY: Node passes a live environment and call, whose data is the array that `event_function` boxed.
    unsafe {
        sys::napi_get_cb_info(env, call, null_mut(), null_mut(), null_mut(), &mut data);
        let phase = phase_in(&*data.cast::<Uint32Array>());
        if let Err(error) = guard(|| if STARTS { phase.start() } else { phase.stop() }) {
            JsError::from(error).throw_into(env);
        }
    }
    null_mut()
}
