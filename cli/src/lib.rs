//! The `ppamltracer` command: its arguments, and the rendering of its results.

#![forbid(unsafe_code)]

mod arguments;
mod output;
pub mod render;
mod run;

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;
use ppamltracer_analysis::{self as analysis, Summary, Trace};

use arguments::{Arguments, Command, View};
use render::format::counted;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const FAILURE: u8 = 1;

/// Runs the command with these arguments, the first being its own name. Returns the exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    match Arguments::try_parse_from(arguments) {
        Ok(arguments) => execute(arguments.command).unwrap_or_else(|error| {
            output::error(&error.to_string());
            FAILURE
        }),
        Err(usage) => {
            let _ = usage.print();
            usage.exit_code() as u8
        }
    }
}

fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Summary { trace, view } => summarise(&trace, &view)?,
        Command::Run(run) => return run::run(&run),
        Command::Recover { trace, force } => recover(&trace, force)?,
        Command::Merge { traces, output } => {
            let merged = analysis::merge(&traces, &output)?;
            merged.warnings.iter().for_each(|warning| output::warning(warning));
            let (traces, streams) = (counted(merged.traces as u64, "trace"), counted(merged.streams as u64, "stream"));
            output::sentence(&format!("Merged {traces} ({streams}) into {}", output.display()))?;
        }
    }
    Ok(0)
}

fn summarise(trace: &Path, view: &View) -> Result<()> {
    let trace = Trace::open(trace)?;
    let summary = Summary::of(&trace, &view.detail())?;
    let text = if view.json {
        serde_json::to_string_pretty(&summary)? + "\n"
    } else {
        render::summary(&summary, trace.base())
    };
    output::result(&text, view.json)?;
    summary.warnings.iter().for_each(|warning| output::warning(&warning.message));
    Ok(())
}

fn recover(trace: &Path, force: bool) -> Result<()> {
    let recovery = analysis::recover(trace, force)?;
    recovery.mended.iter().for_each(|fault| output::warning(&format!("{fault}; its whole records are kept")));
    let done = match recovery.completed {
        0 => String::new(),
        1 => "Completed the events of 1 process that had not closed it. ".to_owned(),
        many => format!("Completed the events of {many} processes that had not closed it. "),
    };
    output::sentence(&format!("{done}{} is ready for other OTF tools.", trace.display()))
}
