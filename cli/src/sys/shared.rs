//! The types of the systems' one interface.

use std::fmt;

/// Ctrl-C has this number on every system.
pub const INTERRUPT: i32 = 2;

/// How the command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    /// By Ctrl-C. A shell takes any exit code to mean that it was dealt with, and goes on with its script.
    Interrupt,
}

impl Exit {
    pub fn after(signal: Option<i32>, code: u8) -> Self {
        if signal == Some(INTERRUPT) { Self::Interrupt } else { Self::Code(code) }
    }
}

/// This signal has asked us to end, before the work was done.
#[derive(Debug)]
pub struct Interrupted(pub i32);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// How a program ended.
pub struct Status {
    pub pid: u32,
    /// As a shell would give it.
    pub code: u8,
    pub signal: Option<i32>,
    /// It was surely neither killed nor crashed.
    pub has_exited: bool,
    pub account: Option<Account>,
}

/// The system's last word on a process and the descendants that it has waited for.
#[derive(Clone, Copy)]
#[cfg_attr(windows, allow(dead_code))]
pub struct Account {
    /// That of the largest among them.
    pub peak_bytes: u64,
    pub page_faults: u64,
}

impl Status {
    /// Whether SIGKILL has ended it.
    pub fn was_killed(&self) -> bool {
        self.signal == Some(9)
    }

    /// The same for SIGABRT.
    pub fn has_aborted(&self) -> bool {
        self.signal == Some(6)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Standard,
    Error,
}

/// Of a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}
