//! What every entry point passes through: null checks, the last error, and the panic guard.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int};

use ppamltracer_core::{Error, ErrorKind, Result, catch_panic, uninterrupted};

/// Room for the longest path and its cause.
const MESSAGE_LEN: usize = 4608;

thread_local! {
    // With no destructor, it still works in `atexit` handlers.
    static LAST_ERROR: UnsafeCell<[u8; MESSAGE_LEN]> = const { UnsafeCell::new([0; MESSAGE_LEN]) };
}

/// What a function does, which decides its failure codes.
#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Define,
    Record,
    Other,
}

impl Action {
    fn code(self, kind: ErrorKind) -> c_int {
        use ErrorKind::{Argument, BaseUnset, Close, Closed, Define, Open, Record, Setting};
        match (self, kind) {
            (Self::Open, BaseUnset) => 5,
            (Self::Open, Setting) => 3,
            (Self::Open, Argument | Open | Define | Record | Close | Closed) | (Self::Record, _) => 2,
            (Self::Define | Self::Other, _) => 1,
        }
    }

    /// Events and definitions keep signals open for their quick paths, which cannot panic, so the guard
    /// compiles to nothing there.
    #[inline(always)]
    pub fn run(self, body: impl FnOnce() -> Result<()>) -> c_int {
        let result = match self {
            Self::Define | Self::Record => catch_panic(body),
            Self::Open | Self::Other => uninterrupted(|| catch_panic(body)),
        };
        result.map_or_else(|error| self.fail(error), |()| 0)
    }

    #[cold]
    #[inline(never)]
    fn fail(self, error: Error) -> c_int {
        let (message, last) = (error.message().as_bytes(), ppaml_last_error().cast::<u8>().cast_mut());
        let len = message.len().min(MESSAGE_LEN - 1);
        // SAFETY: the buffer is this thread's, has room for `len` bytes and a NUL, and no reference to it exists.
        unsafe {
            last.copy_from(message.as_ptr(), len);
            last.add(len).write(0);
        }
        self.code(error.kind())
    }
}

/// The message of this thread's latest failure, with the path and the system's cause; "" if there
/// has been none. It is overwritten by the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn ppaml_last_error() -> *const c_char {
    LAST_ERROR.with(|last| last.get().cast_const().cast())
}

#[cold]
pub fn refuse(message: &str) -> Error {
    uninterrupted(move || Error::new(ErrorKind::Argument, message))
}

#[cold]
fn null_pointer() -> Error {
    refuse("an argument is a null pointer")
}

/// # Safety
/// `pointer` is null or valid for reading a `T`.
#[inline(always)]
pub unsafe fn read<T>(pointer: *const T) -> Result<T> {
    // SAFETY: it is not null, so the caller's promise applies.
    if pointer.is_null() { Err(null_pointer()) } else { Ok(unsafe { pointer.read_unaligned() }) }
}

/// Fills a caller's struct. A failure leaves it blank, so that later calls on it fail too.
///
/// # Safety
/// `pointer` is null or valid for writing a `T`.
#[inline(always)]
pub unsafe fn fill<T: Default>(pointer: *mut T, make: impl FnOnce() -> Result<T>) -> Result<()> {
    if pointer.is_null() {
        return Err(null_pointer());
    }
    let (value, result) = match make() {
        Ok(value) => (value, Ok(())),
        Err(error) => (T::default(), Err(error)),
    };
    // SAFETY: it is not null, so the caller's promise applies.
    unsafe { pointer.write_unaligned(value) };
    result
}

/// # Safety
/// `pointer` is null, or a NUL-terminated string that outlives `'a`.
#[inline(always)]
pub unsafe fn optional_string<'a>(pointer: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: it is not null, so the caller's promise applies.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// # Safety
/// As for [`optional_string`].
#[inline(always)]
pub unsafe fn string<'a>(pointer: *const c_char) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise is passed on.
    unsafe { optional_string(pointer) }.ok_or_else(null_pointer)
}
