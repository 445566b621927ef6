//! The command line.

mod amounts;
mod cache;
mod comparing;
mod recording;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use ppamltracer_analysis::{Detail, FindingKind, Format, Name, Selection};

use crate::order::Order;
use amounts::{interval, nanoseconds};
pub use cache::{Cache, Measuring, SourceView};
pub use comparing::{Bench, Compare, Judging, Parameter};
pub use recording::{More, Recording};

/// Shows where a traced program's time went.
#[derive(Parser)]
#[command(name = "ppamltracer", bin_name = "ppamltracer", version)]
#[command(
    after_help = "TRACE is a trace's base, any of its files, or a folder that holds one trace. It may be an OTF2 archive, or Stan's CSV files."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the profile of a finished, running or killed trace
    Summary {
        /// The trace's base, any of its files, or its folder; or Stan's CSV files
        #[arg(required = true)]
        trace: Vec<PathBuf>,
        #[command(flatten)]
        view: View,
    },
    /// Trace a program and its children, print the summary, and pass on the exit code
    Run(Run),
    /// Redraw the summary of a running program, with what it is doing now
    Watch {
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        /// The time between updates
        #[arg(long, value_name = "TIME", value_parser = interval, default_value = "1s")]
        interval: Duration,
    },
    /// Write one HTML page: the summary, a timeline, a flame graph and charts
    Report {
        /// The trace's base, any of its files, or its folder; or Stan's CSV files
        #[arg(required = true)]
        trace: Vec<PathBuf>,
        /// The page [default: the trace's base, and .html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        part: Part,
    },
    /// Serve that page to this machine, with every call on demand, and follow a running trace
    View {
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        /// The port [default: any that is free]
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
        port: Option<u16>,
        #[command(flatten)]
        part: Part,
    },
    /// Write a trace for Perfetto, speedscope, pprof, OTF2 tools, flame graphs or data frames
    Export(Export),
    /// Show each phase's change between sets of runs
    Compare(Box<Compare>),
    /// Run commands in turn, and compare them
    Bench(Box<Bench>),
    /// Show cache misses by function, source line and phase, as Valgrind simulates them
    #[command(
        override_usage = "ppamltracer cache [OPTIONS] <PROFILE>...\n       ppamltracer cache [OPTIONS] --run -- <CMD>..."
    )]
    Cache(Box<Cache>),
    /// Show each phase's calls and time beside the line that created it, and a model's cost by line
    Annotate {
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        /// Show these files whole [default: the lines around each phase]
        #[arg(value_name = "SOURCE")]
        sources: Vec<PathBuf>,
        #[command(flatten)]
        view: SourceView,
    },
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
    /// Print a script that completes this command's arguments in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Do the part of `run --auto` for a block of R, until a line comes on standard input
    #[command(hide = true)]
    Host { base: PathBuf, variables: PathBuf, more: Option<More> },
}

#[derive(Args)]
pub struct Run {
    /// The trace's base [default: $PPAMLTRACER_TRACE_BASE, or "trace"]
    #[arg(short, long, value_name = "BASE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub recording: Recording,
    /// Show the summary on standard error while the program runs
    #[arg(long, conflicts_with = "quiet")]
    pub watch: bool,
    /// The time between its updates
    #[arg(long, value_name = "TIME", value_parser = interval, default_value = "1s", requires = "watch")]
    pub interval: Duration,
    /// Exit with 3 if the run has a finding of one of these kinds
    #[arg(long, value_name = "KIND,…", value_delimiter = ',', value_parser = kinds())]
    pub fail_on: Vec<FindingKind>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Write the summary to this file, such as /dev/stderr, and not after the program's output
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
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
    /// Order the phases by this figure [default: total]
    #[arg(long, value_name = "FIGURE")]
    pub sort: Option<Order>,
    /// Show only the first N phases, or all for 0 [default: 30 on a terminal, otherwise all]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Print JSON, with durations in nanoseconds
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub part: Part,
}

impl View {
    /// Fails if its options do not go together.
    pub fn selection(&self) -> crate::error::Result<Selection> {
        if self.part.net && self.detail().key.is_some() {
            return Err(crate::error::usage("groups of calls have no net times; leave out --net or --by"));
        }
        self.part.selection()
    }

    pub fn detail(&self) -> Detail {
        let mut detail = Detail::default();
        detail.tree = self.tree;
        match &self.by {
            Some(by) if by == "lane" => detail.lanes = true,
            by => detail.key = by.as_ref().map(|key| Name::new(key.as_encoded_bytes())),
        }
        detail
    }
}

#[derive(Args)]
pub struct Part {
    /// Leave out what is before this time from the trace's start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Leave out what is after this time
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    to: Option<u64>,
    /// Keep only this phase; may be repeated
    #[arg(long, value_name = "NAME")]
    phase: Vec<OsString>,
    /// Leave out what recording cost from the tables and flame graphs
    #[arg(long)]
    pub net: bool,
}

impl Part {
    pub fn selection(&self) -> crate::error::Result<Selection> {
        if self.to.is_some_and(|to| to <= self.from.unwrap_or(0)) {
            return Err(crate::error::usage("--to must be later than --from"));
        }
        let mut selection = Selection::default();
        (selection.from_ns, selection.to_ns) = (self.from, self.to);
        selection.phases = self.phase.iter().map(|name| Name::new(name.as_encoded_bytes())).collect();
        Ok(selection)
    }
}

#[derive(Args)]
pub struct Export {
    /// The trace's base, any of its files, or its folder
    pub trace: PathBuf,
    /// What to write [default: from the file's ending]
    #[arg(long, value_parser = formats())]
    pub format: Option<Format>,
    /// The file, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    #[command(flatten)]
    pub part: Part,
}

/// Each format's name, and the ending of a file name that implies it. The first ending that fits counts.
pub const FORMATS: [(&str, &str, Format); 8] = [
    ("speedscope", ".speedscope.json", Format::Speedscope),
    ("chrome", ".json", Format::Chrome),
    ("folded", ".folded", Format::Folded),
    ("csv", ".csv", Format::Csv),
    ("parquet", ".parquet", Format::Parquet),
    ("perfetto", ".pftrace", Format::Perfetto),
    ("pprof", ".pprof", Format::Pprof),
    ("otf2", ".otf2", Format::Otf2),
];

fn kinds() -> impl TypedValueParser<Value = FindingKind> {
    PossibleValuesParser::new(FindingKind::ALL.map(|(_, name)| name)).try_map(|name| name.parse())
}

fn formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(FORMATS.map(|(name, ..)| name)).try_map(|given| {
        FORMATS.into_iter().find_map(|(name, _, format)| (name == given).then_some(format)).ok_or("no such format")
    })
}
