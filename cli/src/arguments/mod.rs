//! The command line.

mod amounts;
mod cache;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use ppamltracer_analysis::{Detail, Format, Metric, Name, Selection};
use ppamltracer_core::Size;

use crate::order::Order;
use amounts::{interval, nanoseconds, percentage};
pub use cache::{Cache, Measuring, SourceView};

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
        /// The trace's base, any of its files, or its folder
        trace: PathBuf,
        /// The page [default: the trace's base, and .html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        part: Part,
    },
    /// Write a trace for Perfetto, speedscope, flame graphs or data frames
    Export(Export),
    /// Show each phase's change between two sets of runs
    Compare {
        /// The earlier runs: traces, or folders of them
        #[arg(long, required = true, num_args = 1.., value_name = "TRACE")]
        before: Vec<PathBuf>,
        /// The later runs
        #[arg(long, required = true, num_args = 1.., value_name = "TRACE")]
        after: Vec<PathBuf>,
        #[command(flatten)]
        judging: Judging,
    },
    /// Run two commands in alternation, and compare them
    Bench(Bench),
    /// Show cache misses by function, source line and phase, as Valgrind simulates them
    #[command(
        override_usage = "ppamltracer cache [OPTIONS] <PROFILE>...\n       ppamltracer cache [OPTIONS] --run -- <CMD>..."
    )]
    Cache(Box<Cache>),
    /// Show each phase's calls and time beside the line that created it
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

#[derive(Args, Clone, Default)]
pub struct Recording {
    /// The length of a tick [default: $PPAMLTRACER_RESOLUTION, or us]
    #[arg(long, value_parser = ["us", "ns"])]
    pub resolution: Option<String>,
    /// Keep a trace within this size, such as 100MB, with figures for every call [default: $PPAMLTRACER_MAX_SIZE]
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
    /// Trace a program that has no marks: Python's samplers, and code built with -finstrument-functions
    #[arg(long, value_name = "MORE", num_args = 0..=1, require_equals = true)]
    pub auto: Option<Option<More>>,
    /// As --auto, and record each call of your own functions, or of those that match; ! excludes; may be repeated
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    pub functions: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum More {
    /// Afterwards, measure the gradient of each random variable's term
    Variables,
}

impl Recording {
    pub fn is_auto(&self) -> bool {
        self.auto.is_some() || self.functions.is_some()
    }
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

#[derive(Args)]
pub struct Judging {
    /// Compare the time that passed, or the time that the threads ran
    #[arg(long, value_parser = metrics(), default_value = "wall")]
    pub metric: Metric,
    /// Leave out what recording cost from the phases' times
    #[arg(long)]
    pub net: bool,
    /// Exit with 3 if a phase is surely slower, and by more than this percentage
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub fail_above: Option<f64>,
    /// Call a change within this percentage the same [default: 5, or a lower --fail-above]
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub tolerance: Option<f64>,
    /// Print JSON, with durations in nanoseconds
    #[arg(long)]
    pub json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Also write an HTML page
    #[arg(short, long, visible_alias = "html", value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Bench {
    /// The earlier version, as one shell command
    #[arg(value_name = "CMD_A")]
    pub before: OsString,
    /// The later version
    #[arg(value_name = "CMD_B")]
    pub after: OsString,
    /// How many runs of each count
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: u32,
    /// How many runs of each come first, and do not count
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub warmup: u32,
    /// Keep the traces in FOLDER/before and FOLDER/after
    #[arg(long, value_name = "FOLDER")]
    pub keep: Option<PathBuf>,
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    pub judging: Judging,
}

/// Each format's name, and the ending of a file name that implies it. The first ending that fits counts.
pub const FORMATS: [(&str, &str, Format); 5] = [
    ("speedscope", ".speedscope.json", Format::Speedscope),
    ("chrome", ".json", Format::Chrome),
    ("folded", ".folded", Format::Folded),
    ("csv", ".csv", Format::Csv),
    ("parquet", ".parquet", Format::Parquet),
];

fn metrics() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(["wall", "cpu"]).map(|given| if given == "cpu" { Metric::Cpu } else { Metric::Wall })
}

fn formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(FORMATS.map(|(name, ..)| name)).try_map(|given| {
        FORMATS.into_iter().find_map(|(name, _, format)| (name == given).then_some(format)).ok_or("no such format")
    })
}
