//! A trace in other tools' formats. Memory does not grow with the number of calls.

mod chrome;
mod csv;
mod folded;
mod otf2;
mod output;
mod parquet;
mod perfetto;
mod pprof;
mod rows;
mod speedscope;
mod tiers;

use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::summary::{Detail, Summary, Warning, WarningKind};
use crate::trace::Trace;
use output::Output;

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Chrome's Trace Event JSON, for Perfetto.
    Chrome,
    /// speedscope's JSON, with a profile for each lane.
    Speedscope,
    /// Folded stacks with nanoseconds of self time, for flame graphs.
    Folded,
    /// A row for each call.
    Csv,
    /// The same rows, typed and compressed.
    Parquet,
    /// Perfetto's own format, which opens larger traces than its JSON does.
    Perfetto,
    /// pprof's gzipped profile, with the calls and the self time of each path.
    Pprof,
    /// An OTF2 archive. That is several files, so it is written at the name, which ends in `.otf2`, and not to the writer.
    Otf2,
}

impl Format {
    /// Whether it has sums over all calls, and not each call.
    pub fn has_sums(self) -> bool {
        matches!(self, Self::Folded | Self::Pprof)
    }

    /// Whether a terminal can show it.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Chrome | Self::Speedscope | Self::Folded | Self::Csv)
    }
}

/// Writes the trace to `out`, which messages call `name`. Returns what looks wrong in the trace.
pub fn export(trace: &Trace, format: Format, out: &mut (dyn Write + Send), name: &Path) -> Result<Vec<Warning>> {
    let tree_levels = format.has_sums().then_some(folded::MAX_LEVELS);
    let summary = Summary::with_tree_levels(trace, &Detail::default(), tree_levels)?;
    if format.has_sums() && summary.tree.is_none() {
        let cause = "the size budget has folded this stretch's calls, and keeps their paths only for the whole run";
        return Err(Error::about(trace.base(), cause));
    }
    let mut output = Output { out, name, text: Vec::new() };
    match format {
        Format::Chrome => chrome::write(trace, &summary, &mut output)?,
        Format::Speedscope => speedscope::write(trace, &summary, &mut output)?,
        Format::Folded => folded::write(&summary, &mut output)?,
        Format::Csv => csv::write(trace, &mut output)?,
        Format::Parquet => parquet::write(trace, &mut output)?,
        Format::Perfetto => perfetto::write(trace, &summary, &mut output)?,
        Format::Pprof => pprof::write(&summary, &mut output)?,
        Format::Otf2 => otf2::write(trace, &summary, name)?,
    }
    output.drain()?;
    let kept_only = summary.kept_only().filter(|_| !format.has_sums());
    // From OTF2 to OTF2, one would expect the messages to stay.
    let skipped = (format == Format::Otf2 && summary.skipped_records > 0).then(|| Warning {
        kind: WarningKind::SkippedRecords,
        message: format!("{} records that are not calls or samples were left out", summary.skipped_records),
    });
    // What is said of a stretch's figures does not concern single calls.
    let others = summary.warnings.into_iter().filter(|warning| warning.kind != WarningKind::KeptCalls);
    Ok(others.chain(kept_only).chain(skipped).collect())
}
