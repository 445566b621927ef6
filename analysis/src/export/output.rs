//! Where an export goes, and what several formats write alike.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::trace::Trace;

pub struct Output<'a> {
    pub out: &'a mut (dyn Write + Send),
    pub name: &'a Path,
    /// What has not been written yet. Adding to it cannot fail.
    pub text: Vec<u8>,
}

impl Output<'_> {
    pub fn put(&mut self, text: impl Display) {
        let _ = write!(self.text, "{text}");
    }

    pub fn drain(&mut self) -> Result<()> {
        self.out.write_all(&self.text).map_err(|cause| cannot_write(self.name, cause))?;
        self.text.clear();
        Ok(())
    }

    pub fn drain_if_full(&mut self) -> Result<()> {
        if self.text.len() < 1 << 20 { Ok(()) } else { self.drain() }
    }
}

pub fn cannot_write(name: &Path, cause: impl Display) -> Error {
    Error::about(name, format!("cannot write the export: {cause}"))
}

/// As a JSON string.
pub fn quoted(text: &impl ToString) -> String {
    serde_json::Value::String(text.to_string()).to_string()
}

/// What a viewer calls the trace.
pub fn file_name(trace: &Trace) -> String {
    trace.base().file_name().unwrap_or_default().display().to_string()
}

/// The same as a JSON string.
pub fn title(trace: &Trace) -> String {
    quoted(&file_name(trace))
}
