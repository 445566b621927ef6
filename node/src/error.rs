//! From the core's errors to what JavaScript throws.

use ppamltracer_core::{ErrorKind, catch_panic};

/// The status of a `napi::Error` becomes the `code` of what is thrown.
pub type Result<T> = napi::Result<T, &'static str>;

fn code_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::BaseUnset => "ERR_TRACER_BASE_UNSET",
        ErrorKind::Setting => "ERR_TRACER_SETTING",
        ErrorKind::Argument => "ERR_TRACER_ARGUMENT",
        ErrorKind::Open => "ERR_TRACER_OPEN",
        ErrorKind::Define => "ERR_TRACER_DEFINE",
        ErrorKind::Record => "ERR_TRACER_RECORD",
        ErrorKind::Close => "ERR_TRACER_CLOSE",
        ErrorKind::Closed => "ERR_TRACER_CLOSED",
    }
}

/// A panic that reached Node would abort it.
#[inline(always)]
pub fn guard<T>(body: impl FnOnce() -> ppamltracer_core::Result<T>) -> Result<T> {
    catch_panic(body).map_err(|error| napi::Error::new(code_of(error.kind()), error))
}
