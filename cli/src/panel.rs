//! Lines that are redrawn in place on a terminal.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};

use crate::sys::terminal::{self, Output, Size};

// No crate for terminals that we could use has scroll regions, so these codes are written out.
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
const HOME: &str = "\x1b[H";
const STEP_RIGHT: &str = "\x1b[C";
/// It scrolls if need be, and stays in its column.
const STEP_DOWN: &str = "\x1bD";
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const ERASE_REST_OF_SCREEN: &str = "\x1b[J";
const SCROLL_ALL_ROWS: &str = "\x1b[r";
/// The screen without a history, where a resize leaves no remains.
const ENTER_ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";
/// Between these, the terminal shows nothing half drawn.
const BEGIN_UPDATE: &str = "\x1b[?2026h";
const END_UPDATE: &str = "\x1b[?2026l";
const CUT_LONG_LINES: &str = "\x1b[?7l";
const WRAP_LONG_LINES: &str = "\x1b[?7h";

fn step_up(rows: usize) -> String {
    format!("\x1b[{rows}A")
}

fn go_to_row(row: usize) -> String {
    format!("\x1b[{row};1H")
}

fn scroll_first_rows(rows: usize) -> String {
    format!("\x1b[1;{rows}r")
}

/// Lets the whole screen scroll again, and clears it from the cursor on.
fn clear() -> String {
    // It steps right first, since tmux copies a screen that is cleared from its corner to the history.
    let erase = [ERASE_REST_OF_LINE, STEP_RIGHT, ERASE_REST_OF_SCREEN].concat();
    [SAVE_CURSOR, SCROLL_ALL_ROWS, RESTORE_CURSOR, &erase, RESTORE_CURSOR].concat()
}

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
            [enter, HOME, &clear(), &text].concat()
        } else if height > 0 {
            let (make_room, above) = (STEP_DOWN.repeat(height) + &step_up(height), size.rows - height);
            let pinned = scroll_first_rows(above) + &go_to_row(above + 1) + &text;
            [&clear(), &make_room, SAVE_CURSOR, &pinned, RESTORE_CURSOR].concat()
        } else {
            clear()
        };
        self.write(&[BEGIN_UPDATE, CUT_LONG_LINES, &codes, WRAP_LONG_LINES, END_UPDATE].concat());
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
        if self.size.is_some() {
            self.write(&if self.is_shared { clear() } else { LEAVE_ALTERNATE_SCREEN.to_owned() });
        }
    }
}
