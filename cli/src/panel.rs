//! Lines that are redrawn in place, below a terminal's cursor.

use std::fmt::Write as _;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};

use crate::sys::terminal::{self, Output, Size};

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Lets the whole screen scroll again, and clears it below the cursor.
const CLEAR: &str = "\x1b7\x1b[r\x1b8\x1b[J";
/// Down a line, scrolling if need be, in the same column.
const INDEX: &str = "\x1bD";
/// Between these, long lines are cut, and the terminal shows nothing half drawn.
const BEGIN: &str = "\x1b[?2026h\x1b[?7l";
const END: &str = "\x1b[?7h\x1b[?2026l";

pub struct Panel {
    output: Output,
    /// A program writes to the same terminal. Its lines then scroll above the panel, which stays at the bottom.
    is_shared: bool,
    /// The terminal's, when the panel was drawn.
    size: Option<Size>,
}

impl Panel {
    /// `None` unless the output is a terminal.
    pub fn new(output: Output, is_shared: bool) -> Option<Self> {
        terminal::size_of(output).map(|_| Self { output, is_shared, size: None })
    }

    pub fn is_resized(&self) -> bool {
        self.size.is_some() && self.size != terminal::size_of(self.output)
    }

    /// `render` is given the room that there is.
    pub fn draw(&mut self, render: impl FnOnce(Size) -> String) {
        let Some(size) = terminal::size_of(self.output) else { return };
        let room = if self.is_shared { size.rows * 2 / 3 } else { size.rows - 1 };
        let mut text = render(Size { rows: room, ..size });
        let colours = match self.output {
            Output::Standard => AutoStream::choice(&io::stdout()),
            Output::Error => AutoStream::choice(&io::stderr()),
        };
        if colours == ColorChoice::Never {
            text = anstream::adapter::strip_str(&text).to_string();
        }
        let lines = Vec::from_iter(text.lines().take(room));
        let (mut codes, height) = (format!("{BEGIN}{CLEAR}"), lines.len());
        if height > 0 {
            let _ = write!(codes, "{}\x1b[{height}A{SAVE_CURSOR}", INDEX.repeat(height));
            if self.is_shared {
                let _ = write!(codes, "\x1b[1;{last}r\x1b[{};1H", size.rows - height + 1, last = size.rows - height);
            }
            codes += &(lines.join("\r\n") + RESTORE_CURSOR);
        }
        self.write(&(codes + END));
        self.size = Some(size);
    }

    /// In one piece, so that nothing of the program's lands in between.
    fn write(&self, codes: &str) {
        let _ = match self.output {
            Output::Standard => io::stdout().write_all(codes.as_bytes()).and_then(|()| io::stdout().flush()),
            Output::Error => io::stderr().write_all(codes.as_bytes()),
        };
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        // The terminal may have echoed a ^C over its first line.
        self.size.inspect(|_| self.write(&[if self.is_shared { "" } else { "\r" }, CLEAR].concat()));
    }
}
