//! Values on calls, and sampled counters.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use ppamltracer_core::{Counter, Event, Key, MAX_VALUES, Result, Value};

use crate::boundary::{Action, fill, read, refuse, string};
use crate::tracer::{handle, ppaml_tracer_t};

/// The name of a value on calls.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_key_t {
    opaque: [u64; 2],
}

/// A series of numbers over time.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_counter_t {
    opaque: [u64; 2],
}

/// For ppaml_value_t.kind: `integer` holds the value.
pub const PPAML_VALUE_INT: c_int = 1;
/// For ppaml_value_t.kind: `real` holds the value.
pub const PPAML_VALUE_FLOAT: c_int = 2;
/// For ppaml_value_t.kind: `text` holds the value.
pub const PPAML_VALUE_TEXT: c_int = 3;

/// A key with its value. Make one with ppaml_int, ppaml_float or ppaml_text.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ppaml_value_t {
    key: ppaml_key_t,
    kind: c_int,
    integer: i64,
    real: f64,
    text: *const c_char,
}

/// For a short word, looking at its bytes is quicker than calling `strlen`.
///
/// # Safety
/// As for [`string`].
#[inline(always)]
unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a [u8]> {
    const SHORT: usize = 8;
    // SAFETY: it is not null, and no byte after the NUL is read.
    let len = (0..SHORT).find(|&index| !pointer.is_null() && unsafe { *pointer.add(index) } == 0);
    // SAFETY: those bytes were just read; otherwise the caller's promise is passed on.
    unsafe { len.map_or_else(|| string(pointer), |len| Ok(std::slice::from_raw_parts(pointer.cast(), len))) }
}

/// # Safety
/// `value` is null or valid for reading, and its string outlives `'a`.
#[inline(always)]
unsafe fn convert<'a>(value: *const ppaml_value_t) -> Result<Value<'a>> {
    // SAFETY: the caller's promise is passed on.
    let value = unsafe { read(value) }?;
    let key = Key::from_bits(value.key.opaque);
    match value.kind {
        PPAML_VALUE_INT => Ok(key.int(value.integer)),
        PPAML_VALUE_FLOAT => Ok(key.float(value.real)),
        // SAFETY: the caller's promise is passed on.
        PPAML_VALUE_TEXT => Ok(key.text(unsafe { text(value.text) }?)),
        _ => Err(refuse("a value was not made by ppaml_int, ppaml_float or ppaml_text")),
    }
}

/// Records an event with the caller's values.
///
/// # Safety
/// `values` is null or valid for reading `count` values.
#[inline(always)]
pub unsafe fn record_with(event: Event<'_>, values: *const ppaml_value_t, count: usize) -> Result<[u64; 2]> {
    let mut room = [const { MaybeUninit::uninit() }; MAX_VALUES];
    let converted = match count {
        // The usual case, compiled without loops.
        // SAFETY: the caller's promise is passed on.
        1 => match unsafe { convert(values) } {
            Ok(value) => return event.record_with(&[value]),
            Err(refusal) => Err(refusal),
        },
        // SAFETY: the caller's promise is passed on.
        _ => unsafe { convert_all(values, count, &mut room) },
    };
    match converted {
        Ok(values) => event.record_with(values),
        Err(refusal) => event.lose_values().and(Err(refusal)),
    }
}

/// # Safety
/// As for [`record_with`].
#[inline(always)]
unsafe fn convert_all<'a>(
    values: *const ppaml_value_t,
    count: usize,
    room: &'a mut [MaybeUninit<Value<'a>>],
) -> Result<&'a [Value<'a>]> {
    let room = room.get_mut(..count).ok_or_else(|| refuse("a start or stop takes at most 32 values"))?;
    for (index, slot) in room.iter_mut().enumerate() {
        // SAFETY: a null `values` fails at index 0; otherwise the caller's promise applies.
        slot.write(unsafe { convert(values.wrapping_add(index)) }?);
    }
    // SAFETY: the loop has filled all `count` slots.
    Ok(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) })
}

/// Defines a key. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_key_init(
    tracer: *const ppaml_tracer_t,
    key: *mut ppaml_key_t,
    name: *const c_char,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Define
        .run(|| unsafe { fill(key, || Ok(ppaml_key_t { opaque: handle(tracer)?.key(string(name)?)?.to_bits() })) })
}

/// Defines a counter. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_counter_init(
    tracer: *const ppaml_tracer_t,
    counter: *mut ppaml_counter_t,
    name: *const c_char,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Define.run(|| unsafe {
        fill(counter, || Ok(ppaml_counter_t { opaque: handle(tracer)?.counter(string(name)?)?.to_bits() }))
    })
}

/// Records a counter's value now, on this thread's lane. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_counter_sample(counter: *const ppaml_counter_t, value: f64) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| Counter::from_bits(unsafe { read(counter) }?.opaque).sample(value))
}
