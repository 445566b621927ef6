//! Lines that are redrawn in place on a terminal.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};

use crate::sys::terminal::{self, Output, Size};

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Lets the whole screen scroll again, and clears it from the cursor on.
/// It steps right first, since tmux copies a screen that is cleared from its corner to the history.
const CLEAR: &str = "\x1b7\x1b[r\x1b8\x1b[K\x1b[C\x1b[J\x1b8";
/// The screen without a history, where a resize leaves no remains.
const ENTER_ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";
const HOME: &str = "\x1b[H";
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
        let (text, height) = (lines.join("\r\n"), lines.len());
        let codes = if !self.is_shared {
            let enter = if self.size.is_none() { ENTER_ALTERNATE_SCREEN } else { "" };
            format!("{enter}{HOME}{CLEAR}{text}")
        } else if height > 0 {
            let (make_room, above) = (format!("{}\x1b[{height}A", INDEX.repeat(height)), size.rows - height);
            format!("{CLEAR}{make_room}{SAVE_CURSOR}\x1b[1;{above}r\x1b[{};1H{text}{RESTORE_CURSOR}", above + 1)
        } else {
            CLEAR.to_owned()
        };
        self.write(&format!("{BEGIN}{codes}{END}"));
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
        self.size.inspect(|_| self.write(if self.is_shared { CLEAR } else { LEAVE_ALTERNATE_SCREEN }));
    }
}
