//! Consoles.

use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode, GetConsoleScreenBufferInfo,
    SetConsoleMode,
};

pub use crate::sys::shared::{Output, Size};

/// `None` unless it is a console that can move its cursor.
#[allow(unsafe_code)]
pub fn size_of(output: Output) -> Option<Size> {
    let console = if output == Output::Standard { io::stdout().as_raw_handle() } else { io::stderr().as_raw_handle() };
    let (mut info, mut mode) = (CONSOLE_SCREEN_BUFFER_INFO::default(), 0);
    // SAFETY: both are valid for the writes, and a handle that is no console only makes the calls fail.
    let is_able = unsafe {
        GetConsoleScreenBufferInfo(console, &mut info) != 0
            && GetConsoleMode(console, &mut mode) != 0
            && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0
    };
    let window = info.srWindow;
    is_able.then(|| Size {
        rows: (window.Bottom - window.Top + 1) as usize,
        columns: (window.Right - window.Left + 1) as usize,
    })
}
