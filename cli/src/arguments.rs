//! The command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use ppamltracer_analysis::{Detail, Name};

/// Shows where a traced program's time went.
#[derive(Parser)]
#[command(name = "ppamltracer", bin_name = "ppamltracer", version)]
#[command(after_help = "TRACE is a trace's base, any of its files, or a folder that holds one trace.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the profile of a finished, running or killed trace
    Summary {
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        #[command(flatten)]
        view: View,
    },
    /// Trace a program and its children, print the summary, and pass on the exit code
    Run(Run),
    /// Complete a killed or cut trace, so that other OTF tools can read it
    Recover {
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        /// Give up the events in side files that are on another host
        #[arg(long)]
        force: bool,
    },
    /// Combine traces into one, aligned by the wall clock
    Merge {
        /// The traces; they are only read
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
        /// The base of the new trace
        #[arg(short, long, value_name = "BASE")]
        output: PathBuf,
    },
}

#[derive(Args)]
pub struct Run {
    /// The trace's base [default: $PPAMLTRACER_TRACE_BASE, or "trace"]
    #[arg(short, long, value_name = "BASE")]
    pub output: Option<PathBuf>,
    /// The length of a tick [default: $PPAMLTRACER_RESOLUTION, or us]
    #[arg(long, value_parser = ["us", "ns"])]
    pub resolution: Option<String>,
    #[command(flatten)]
    pub view: View,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct View {
    /// Show which phase calls which
    #[arg(long)]
    tree: bool,
    /// Compare the lanes, or group calls by their value under KEY
    #[arg(long, value_name = "lane|KEY")]
    by: Option<OsString>,
    /// Print JSON, with durations in nanoseconds
    #[arg(long)]
    pub json: bool,
}

impl View {
    pub fn detail(&self) -> Detail {
        let mut detail = Detail::default();
        detail.tree = self.tree;
        match &self.by {
            Some(by) if by == "lane" => detail.lanes = true,
            by => detail.key = by.as_ref().map(|key| Name::new(key.as_bytes())),
        }
        detail
    }
}
