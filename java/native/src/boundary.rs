//! What every native method passes through: the panic guard, and errors as exceptions.

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::JByteArray;
use jni::strings::JNIString;
use jni::{Env, EnvUnowned};
use ppamltracer_core::{Error, ErrorKind, Result, catch_panic};

/// A failure to record has one exception for stops, and another for all other events.
#[derive(Clone, Copy)]
pub enum Side {
    Entry,
    Exit,
}

fn class_of(kind: ErrorKind, side: Side) -> &'static str {
    match (kind, side) {
        (ErrorKind::BaseUnset, _) => "com/galois/ppaml/tracer/UndefinedTracerBasePathException",
        (ErrorKind::Setting, _) => "com/galois/ppaml/tracer/ConfigurationException",
        (ErrorKind::Argument, _) => "java/lang/IllegalArgumentException",
        (ErrorKind::Open, _) => "com/galois/ppaml/tracer/OTFWriterInitializationException",
        (ErrorKind::Define, _) => "com/galois/ppaml/tracer/OTFWriterPhaseDefinitionException",
        (ErrorKind::Record, Side::Entry) => "com/galois/ppaml/tracer/OTFWriterEntryException",
        (ErrorKind::Record, Side::Exit) => "com/galois/ppaml/tracer/OTFWriterExitException",
        (ErrorKind::Close, _) => "com/galois/ppaml/tracer/OTFWriterCloseException",
        (ErrorKind::Closed, _) => "com/galois/ppaml/tracer/Phase$ClosedException",
    }
}

/// For methods that take only primitives. It touches the JVM only to throw.
#[inline(always)]
pub fn guard<T: Default>(env: &mut EnvUnowned<'_>, side: Side, body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|error| throw(env, side, error))
}

#[cold]
#[inline(never)]
fn throw<T: Default>(env: &mut EnvUnowned<'_>, side: Side, error: Error) -> T {
    let thrown = env.with_env(|env: &mut Env<'_>| {
        env.throw_new(JNIString::from(class_of(error.kind(), side)), JNIString::from(error.to_string()))
    });
    // The policy leaves an exception that is already pending as it is.
    thrown.resolve::<ThrowRuntimeExAndDefault>();
    T::default()
}

/// As [`guard`], after copying byte arrays, any of which may be null.
pub fn with_bytes<T: Default, const N: usize>(
    env: &mut EnvUnowned<'_>,
    side: Side,
    arrays: [&JByteArray<'_>; N],
    body: impl FnOnce([Option<Vec<u8>>; N]) -> Result<T>,
) -> T {
    let copied = env.with_env(|env: &mut Env<'_>| {
        let copy = |array: &JByteArray<'_>| (!array.is_null()).then(|| env.convert_byte_array(array)).transpose();
        arrays.into_iter().map(copy).collect::<jni::errors::Result<Vec<_>>>()
    });
    match copied.resolve::<ThrowRuntimeExAndDefault>().try_into() {
        Ok(bytes) => guard(env, side, || body(bytes)),
        Err(_) => T::default(),
    }
}
