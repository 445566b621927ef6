//! Ctrl-C. The console gives it to the program too, so nothing is passed on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use crate::sys::shared::INTERRUPT;
pub use crate::sys::shared::{Exit, Interrupted};

pub const ENDING: [i32; 1] = [INTERRUPT];

/// What has ended a program.
pub fn name(signal: i32) -> String {
    if signal == INTERRUPT { "Ctrl-C".to_owned() } else { format!("the error {signal:#X}") }
}

static HAS_COME: AtomicBool = AtomicBool::new(false);

impl Exit {
    pub fn take(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Interrupt => std::process::exit(STATUS_CONTROL_C_EXIT),
        }
    }
}

extern "system" fn note(event: u32) -> i32 {
    let is_ours = matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT);
    HAS_COME.fetch_or(is_ours, Ordering::Relaxed);
    is_ours.into()
}

/// While it lives, Ctrl-C does not end this process.
pub struct Catching(());

#[allow(unsafe_code)]
impl Catching {
    pub fn new() -> Self {
        // SAFETY: the handler only stores to an atomic.
        unsafe { SetConsoleCtrlHandler(Some(note), 1) };
        Self(())
    }

    /// Whether it has come since the last time of asking.
    pub fn take(&self) -> bool {
        HAS_COME.swap(false, Ordering::Relaxed)
    }
}

#[allow(unsafe_code)]
impl Drop for Catching {
    fn drop(&mut self) {
        // SAFETY: this removes the handler that `new` added.
        unsafe { SetConsoleCtrlHandler(Some(note), 0) };
    }
}

/// Does `work`. If Ctrl-C comes meanwhile, it first waits for `clean_up`.
pub fn cleaning_up<T>(clean_up: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    let (catching, (working, done)) = (Catching::new(), mpsc::channel::<()>());
    let watch = move || {
        while done.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
            if catching.take() {
                clean_up();
                Exit::Interrupt.take();
                return;
            }
        }
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let _working = working;
        work()
    })
}

/// Does `work`, which is to ask now and then whether Ctrl-C has come. This process then ends by it.
pub fn deferring<T>(work: impl FnOnce(&mut dyn FnMut() -> bool) -> T) -> T {
    let (catching, mut has_come) = (Catching::new(), false);
    let result = work(&mut || {
        has_come |= catching.take();
        has_come
    });
    has_come.then(|| Exit::Interrupt.take());
    result
}
