//! The commands that read one trace: `summary`, `report`, `annotate` and `export`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use ppamltracer_analysis::{self as analysis, Detail, Format, Selection, Summary, Trace, Warning};

use crate::arguments::{Export, FORMATS, Part, SourceView, View};
use crate::error::{Result, usage};
use crate::format::harmless;
use crate::render::Layout;
use crate::render::source::Sources;
use crate::sys::signals;
use crate::{destination, output, progress, render};

/// About 5 MB of timeline.
const REPORT_BLOCKS: usize = 150_000;

pub fn open(trace: &[PathBuf], selection: Selection, is_net: bool) -> Result<Trace> {
    let mut trace = Trace::open_all(trace)?;
    trace.narrow(selection)?;
    is_net.then(|| trace.use_net_times());
    Ok(trace)
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| output::warning(&warning.message));
}

fn summary_of(trace: &[PathBuf], view: &View) -> Result<(Summary, Trace)> {
    // JSON has the net times beside the measured ones.
    let trace = open(trace, view.selection()?, view.part.net && !view.json)?;
    let mut detail = view.detail();
    // The automatic phases lie within each other, so a flat table would count their time twice.
    let is_unchosen = !view.json && view.sort.is_none() && !detail.lanes && detail.key.is_none();
    detail.tree |= is_unchosen && trace.has_automatic_stages();
    let mut summary = progress::reading(&trace, || Summary::of(&trace, &detail))?;
    view.sort.inspect(|order| order.apply(&mut summary));
    // A table still needs the others, for its shares and its last line.
    view.top.filter(|&top| view.json && top > 0).inspect(|&top| summary.phases.truncate(top));
    Ok((summary, trace))
}

pub fn summarise(trace: &[PathBuf], view: &View) -> Result<()> {
    let (summary, trace) = summary_of(trace, view)?;
    if view.json {
        output::json(&summary)?;
    } else {
        output::result(&render::summary_in(&summary, trace.base(), Layout::of_standard_output(view.top)), false)?;
    }
    warn(&summary.warnings);
    Ok(())
}

/// The warnings go with the figures, since the file may be read long after.
pub fn save_summary(trace: &[PathBuf], view: &View, file: &Path) -> Result<()> {
    let (summary, trace) = summary_of(trace, view)?;
    let text = if view.json {
        serde_json::to_string_pretty(&summary)? + "\n"
    } else {
        let table =
            anstream::adapter::strip_str(&render::summary_in(&summary, trace.base(), Layout::of_file(view.top)))
                .to_string();
        summary.warnings.iter().fold(table, |text, warning| format!("{text}warning: {}\n", harmless(&warning.message)))
    };
    destination::write_text(file, &text)?;
    if !destination::is_stream(file) {
        warn(&summary.warnings);
    }
    Ok(())
}

pub fn report(trace: &[PathBuf], part: &Part, file: Option<&Path>) -> Result<()> {
    file.filter(|file| !destination::is_stdout(file)).map(destination::check_page).transpose()?;
    let trace = open(trace, part.selection()?, part.net)?;
    let mut beside = trace.base().as_os_str().to_owned();
    beside.push(".html");
    if file.is_none() {
        destination::check_default_page(beside.as_ref())?;
    }
    let (page, summary) = progress::reading(&trace, || render::report(&trace, REPORT_BLOCKS))?;
    warn(&summary.warnings);
    destination::write_page(file.unwrap_or(beside.as_ref()), &page)
}

pub fn annotate(trace: &Path, named: &[PathBuf], view: &SourceView) -> Result<()> {
    view.output.as_deref().map(destination::check_page).transpose()?;
    view.output.as_deref().map(|page| destination::check_apart(page, named)).transpose()?;
    let trace = Trace::open(trace)?;
    let summary = progress::reading(&trace, || Summary::of(&trace, &Detail::default()))?;
    let mut sources = Sources::new(view, named, trace.base().parent().into_iter(), trace.started());
    sources.kept.extend(trace.kept_sources());
    let sheet = render::annotation::sheet(&summary, trace.base(), &sources);
    output::result(&sheet.text(), false)?;
    destination::finish_sheet(&sheet, view.output.as_deref())
}

pub fn export(Export { trace, format, output: file, part }: &Export) -> Result<()> {
    let choices = || usage(&format!("choose a --format: {}", FORMATS.map(|(name, ..)| name).join(", ")));
    let format = format.or_else(|| format_of(file)).ok_or_else(choices)?;
    if format == Format::Otf2 && destination::is_stream(file) {
        return Err(usage("an OTF2 archive is several files; name it with -o, as in -o run.otf2"));
    }
    if !format.is_text() && destination::is_stdout(file) && io::stdout().is_terminal() {
        return Err(usage("this format is not text; give a file with -o"));
    }
    if part.net && !format.has_sums() {
        return Err(usage("single calls have no net times, so --net needs --format folded or pprof"));
    }
    let mut trace = open(std::slice::from_ref(trace), part.selection()?, part.net)?;
    if !format.has_sums() {
        trace.narrow_for_calls(part.selection()?)?;
    }
    let write = |out: &mut (dyn Write + Send), file: &Path| {
        warn(&progress::reading(&trace, || analysis::export(&trace, format, out, file))?);
        Ok(())
    };
    if format != Format::Otf2 {
        return destination::write(file, |out| write(out, file));
    }
    let anchor = &anchor_for(file);
    signals::cleaning_up(analysis::Scratch::remove_all, || write(&mut io::sink(), anchor))
}

/// A folder gets the name that Score-P gives an archive.
fn anchor_for(given: &Path) -> PathBuf {
    let mut named = given.as_os_str().to_owned();
    named.push(if given.extension() == Some("otf2".as_ref()) { "" } else { ".otf2" });
    if given.is_dir() && !Path::new(&named).is_file() { given.join("traces.otf2") } else { named.into() }
}

fn format_of(file: &Path) -> Option<Format> {
    let name = file.to_string_lossy().to_lowercase();
    FORMATS.into_iter().find_map(|(_, ending, format)| name.ends_with(ending).then_some(format))
}
