//! What every entry point passes through: null checks, the last error, and the panic guard.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use ppamltracer_core::{Error, ErrorKind, Result, catch_panic, uninterrupted};

/// Room for a usual message. It is small because thread-local memory is taken from every thread's stack.
const SHORT_LEN: usize = 200;
/// Room for the longest path and its cause.
const LONG_LEN: usize = 4608;

thread_local! {
    // With no destructor, these two still work in `atexit` handlers.
    static SHORT_MESSAGE: UnsafeCell<[u8; SHORT_LEN]> = const { UnsafeCell::new([0; SHORT_LEN]) };
    /// Where the latest message is, if it was too long for that. Otherwise it is null.
    static WHOLE_MESSAGE: Cell<*const c_char> = const { Cell::new(ptr::null()) };
    static LONG_MESSAGE: LongMessage = LongMessage(Box::new(UnsafeCell::new([0; LONG_LEN])));
}

struct LongMessage(Box<UnsafeCell<[u8; LONG_LEN]>>);

impl Drop for LongMessage {
    fn drop(&mut self) {
        WHOLE_MESSAGE.set(ptr::null());
    }
}

/// Stores as much of the message as fits, and a NUL.
fn store<const LEN: usize>(message: &[u8], buffer: &UnsafeCell<[u8; LEN]>) {
    let (start, len) = (buffer.get().cast::<u8>(), message.len().min(LEN - 1));
    // SAFETY: the buffer is this thread's, has room for `len` bytes and a NUL, and no reference into it exists.
    unsafe {
        start.copy_from(message.as_ptr(), len);
        start.add(len).write(0);
    }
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
        let message = error.message().as_bytes();
        SHORT_MESSAGE.with(|buffer| store(message, buffer));
        WHOLE_MESSAGE.set(ptr::null());
        if message.len() >= SHORT_LEN {
            let keep = |LongMessage(buffer): &LongMessage| {
                store(message, buffer);
                WHOLE_MESSAGE.set(buffer.get().cast_const().cast());
            };
            // A thread that is ending may have freed this buffer, and then gets the start of the message.
            let _ = uninterrupted(|| LONG_MESSAGE.try_with(keep));
        }
        self.code(error.kind())
    }
}

/// The message of this thread's latest failure, with the path and the system's cause; "" if there
/// has been none. It is overwritten by the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn ppaml_last_error() -> *const c_char {
    let whole = WHOLE_MESSAGE.get();
    if whole.is_null() { SHORT_MESSAGE.with(|buffer| buffer.get().cast_const().cast()) } else { whole }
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
