//! The table of calls as CSV.

use std::fmt::Write;

use super::output::{Output, cannot_write};
use super::rows::{Cell, Table};
use crate::error::Result;
use crate::trace::Trace;

pub fn write(trace: &Trace, output: &mut Output<'_>) -> Result<()> {
    let (table, name) = (Table::of(trace)?, output.name);
    let failure = |cause| cannot_write(name, cause);
    let mut writer = csv::WriterBuilder::new().buffer_capacity(1 << 18).from_writer(&mut output.out);
    writer
        .write_record(table.columns.iter().map(|column| inert(&mut column.name.clone()).to_owned()))
        .map_err(failure)?;
    let mut text = String::new();
    table.for_each_row(|row| {
        for cell in row {
            text.clear();
            let _ = cell.as_ref().map(|cell| write!(text, "{cell}"));
            writer
                .write_field(if let Some(Cell::Text(_)) = cell { inert(&mut text) } else { &text })
                .map_err(failure)?;
        }
        writer.write_record(None::<&[u8]>).map_err(failure)
    })?;
    writer.flush().map_err(|cause| cannot_write(name, cause))
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. Some skip blanks first, and some take the
/// full-width signs for the plain ones.
fn inert(text: &mut String) -> &str {
    let is_unseen =
        |it: char| it.is_whitespace() || it.is_control() || matches!(it, '\u{200b}'..='\u{200f}' | '\u{feff}');
    let is_formula = text.trim_start_matches(is_unseen).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula || text.starts_with(['\t', '\r', '\n']) {
        text.insert(0, '\'');
    }
    text
}
