//! The `ppamltracer` command: its arguments, and the rendering of its results.

#![deny(unsafe_code)]

mod arguments;
mod auto;
mod bench;
mod cache;
mod callgrind;
mod compare;
mod destination;
mod error;
mod follow;
mod format;
mod gate;
mod host;
mod monitor;
mod order;
mod output;
mod panel;
mod preload;
mod progress;
mod read;
pub mod render;
mod run;
mod stan_lines;
mod study;
mod supervise;
mod sys;
mod view;
mod watch;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};
use ppamltracer_analysis as analysis;

#[doc(hidden)]
pub use arguments::More;
pub use auto::{Auto, lend_python_package};
#[doc(hidden)]
pub use run::claim_base;

use arguments::{Arguments, Command};
use error::{FAILURE, Result};
use format::counted;
use sys::signals::{self, Exit, Interrupted};

/// Runs the command with these arguments, the first being its own name. Returns the exit code,
/// unless Ctrl-C has ended a program that it ran: it then ends this process in the same way.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let parsed = Arguments::try_parse_from(arguments).map_err(Into::into);
    let exit = parsed.and_then(|arguments| execute(arguments.command)).unwrap_or_else(|error| {
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            let _ = usage.print();
            return Exit::Code(usage.exit_code() as u8);
        }
        output::error(&error.to_string());
        error.downcast_ref().map_or(Exit::Code(FAILURE), |&Interrupted(signal)| Exit::after(Some(signal), FAILURE))
    });
    exit.take()
}

fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Summary { trace, view } => read::summarise(&trace, &view)?,
        Command::Watch { trace, interval } => return watch::watch(&trace, interval),
        Command::Report { trace, output, part } => read::report(&trace, &part, output.as_deref())?,
        Command::View { trace, port, part } => view::view(&trace, &part, port)?,
        Command::Export(export) => read::export(&export)?,
        Command::Compare(arguments) => return compare::compare(&arguments).map(Exit::Code),
        Command::Bench(bench) => return bench::bench(&bench).map(Exit::Code),
        Command::Cache(arguments) => return cache::cache(*arguments),
        Command::Annotate { trace, sources, view } => read::annotate(&trace, &sources, &view)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ppamltracer", &mut script);
            output::result(&String::from_utf8_lossy(&script), true)?;
        }
        Command::Man { folder } => {
            clap_mangen::generate_to(Arguments::command().disable_help_subcommand(true), &folder)
                .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?
        }
        Command::Host { base, variables, more } => host::host(&base, &variables, more)?,
        Command::Run(run) => return run::run(&run),
        Command::Recover { trace, force } => recover(&trace, force)?,
        Command::Merge { traces, output } => {
            let output = analysis::base_for(&output);
            let merge = || progress::waiting("merging", || analysis::merge(&traces, &output));
            let merged = signals::cleaning_up(analysis::Scratch::remove_all, merge)?;
            merged.warnings.iter().for_each(|warning| output::warning(warning));
            let (traces, streams) = (counted(merged.traces as u64, "trace"), counted(merged.streams as u64, "stream"));
            output::sentence(&format!("Merged {traces} ({streams}) into {}", output.display()))?;
        }
    }
    Ok(Exit::Code(0))
}

fn recover(trace: &Path, force: bool) -> Result<()> {
    let recovery = progress::waiting("recovering", || analysis::recover(trace, force))?;
    recovery.mended.iter().for_each(|fault| output::warning(&format!("{fault}; its whole records are kept")));
    let done = match recovery.completed {
        0 => String::new(),
        1 => "Completed the events of 1 process that had not closed it. ".to_owned(),
        many => format!("Completed the events of {many} processes that had not closed it. "),
    };
    recovery.unmended.iter().for_each(|fault| output::warning(fault));
    let state = match recovery.unmended[..] {
        [] => "is ready for other OTF tools",
        _ => "has faults that cannot be mended, and other OTF tools may misread it",
    };
    output::sentence(&format!("{done}{} {state}.", trace.display()))
}
