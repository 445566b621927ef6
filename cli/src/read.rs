//! The commands that read one trace: `summary`, `report` and `export`.

use std::io::{self, IsTerminal};
use std::path::Path;

use ppamltracer_analysis::{self as analysis, Format, Summary, Trace, Warning};

use crate::arguments::{Export, Part, View};
use crate::{Result, destination, output, progress, render, usage};

/// About 5 MB of timeline.
const REPORT_BLOCKS: usize = 150_000;

fn open(trace: &Path, part: &Part) -> Result<Trace> {
    if part.from.unwrap_or(0) >= part.to.unwrap_or(u64::MAX) {
        return Err(usage("--to must be later than --from"));
    }
    let mut trace = Trace::open(trace)?;
    trace.narrow(part.selection())?;
    Ok(trace)
}

fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| output::warning(&warning.message));
}

pub fn summarise(trace: &Path, view: &View) -> Result<()> {
    let trace = open(trace, &view.part)?;
    let summary = progress::reading(&trace, || Summary::of(&trace, &view.detail()))?;
    if view.json {
        output::json(&summary)?;
    } else {
        output::result(&render::summary(&summary, trace.base()), false)?;
    }
    warn(&summary.warnings);
    Ok(())
}

pub fn report(trace: &Path, part: &Part, file: Option<&Path>) -> Result<()> {
    let trace = open(trace, part)?;
    let mut beside = trace.base().as_os_str().to_owned();
    beside.push(".html");
    let (page, summary) = progress::reading(&trace, || render::report(&trace, REPORT_BLOCKS))?;
    warn(&summary.warnings);
    destination::write_page(file.unwrap_or(beside.as_ref()), &page)
}

pub fn export(Export { trace, format, output: file, part }: &Export) -> Result<()> {
    let format = format.or_else(|| format_of(file)).ok_or_else(|| usage("choose a --format"))?;
    if format == Format::Parquet && destination::is_stdout(file) && io::stdout().is_terminal() {
        return Err(usage("Parquet is not text; give a file with -o"));
    }
    let trace = open(trace, part)?;
    destination::write(file, |out| {
        warn(&progress::reading(&trace, || analysis::export(&trace, format, out, file))?);
        Ok(())
    })
}

fn format_of(file: &Path) -> Option<Format> {
    let endings = [
        (".speedscope.json", Format::Speedscope),
        (".json", Format::Chrome),
        (".folded", Format::Folded),
        (".csv", Format::Csv),
        (".parquet", Format::Parquet),
    ];
    let name = file.to_string_lossy().to_lowercase();
    endings.into_iter().find_map(|(ending, format)| name.ends_with(ending).then_some(format))
}
