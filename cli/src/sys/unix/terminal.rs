//! Terminals.

use std::io;

use rustix::termios::tcgetwinsize;

pub use crate::sys::shared::{Output, Size};

/// `None` unless it is a terminal that can move its cursor.
pub fn size_of(output: Output) -> Option<Size> {
    let size = if output == Output::Standard { tcgetwinsize(io::stdout()) } else { tcgetwinsize(io::stderr()) }.ok()?;
    let is_able = size.ws_row > 0 && size.ws_col > 0 && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    is_able.then(|| Size { rows: size.ws_row.into(), columns: size.ws_col.into() })
}
