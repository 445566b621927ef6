//! Results go to stdout, and everything else to stderr. Colour is dropped unless it is a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};

use crate::error::{REGRESSION, Result};
use crate::format::WIDTH;
use crate::format::harmless;
use crate::gate::Gate;

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Silences notes, warnings and progress bars.
pub fn keep_to_errors() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    IS_QUIET.load(Ordering::Relaxed)
}

/// `is_data` keeps the text byte for byte.
pub fn result(text: &str, is_data: bool) -> Result<()> {
    let written =
        if is_data { io::stdout().write_all(text.as_bytes()) } else { anstream::stdout().write_all(text.as_bytes()) };
    match written.and_then(|()| io::stdout().flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the result: {error}").into())
        }
        _ => Ok(()),
    }
}

pub fn json(data: &impl serde::Serialize) -> Result<()> {
    result(&(serde_json::to_string_pretty(data)? + "\n"), true)
}

pub fn sentence(text: &str) -> Result<()> {
    result(&format!("{}\n", harmless(text)), false)
}

pub fn note(message: &str) {
    if !is_quiet() {
        remark("note", AnsiColor::Cyan, message);
    }
}

/// A note that even `--quiet` shows, since whoever missed it would read the wrong results.
pub fn notice(message: &str) {
    remark("note", AnsiColor::Cyan, message);
}

pub fn warning(message: &str) {
    if !is_quiet() {
        remark("warning", AnsiColor::Yellow, message);
    }
}

pub fn error(message: &str) {
    remark("error", AnsiColor::Red, message);
}

/// Reports a gate's failures as errors, and gives the exit code.
pub fn failures(gate: &Gate) -> u8 {
    gate.faults("the whole program").for_each(|fault| error(&fault));
    if gate.failed { REGRESSION } else { 0 }
}

/// In a log, each remark stays on one line, where it can be searched for.
fn remark(label: &str, colour: AnsiColor, message: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let mut text = format!("{style}{label}:{style:#} {}", harmless(message));
    if io::stderr().is_terminal() {
        let options = textwrap::Options::new(WIDTH).subsequent_indent("  ").break_words(false);
        text = textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
    }
    let _ = writeln!(anstream::stderr(), "{text}");
}
