//! The arguments of `compare` and `bench`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ppamltracer_analysis::Metric;

use super::amounts::{interval, percentage};
use super::recording::Recording;

#[derive(Args)]
pub struct Judging {
    /// Compare the time that passed, the time that the threads ran, or the peak memory
    #[arg(long, value_parser = metrics(), default_value = "wall")]
    pub metric: Metric,
    /// Leave out what recording cost from the phases' times
    #[arg(long)]
    pub net: bool,
    /// Divide each run's times by this counter's last value, such as ess_bulk or gradients
    #[arg(long, value_name = "COUNTER")]
    pub per: Option<String>,
    /// What to call each variant, in their order; may be repeated
    #[arg(long, value_name = "NAME")]
    pub name: Vec<String>,
    /// The variant that the others are compared with, by its name or its number [default: the first]
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
    /// Exit with 3 if a phase is surely slower, and by more than this percentage
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub fail_above: Option<f64>,
    /// Call a change within this percentage the same [default: 5, 0.1 for counts, or a lower --fail-above]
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
pub struct Compare {
    /// The runs of each variant: a folder of traces, or one trace
    #[arg(value_name = "RUNS", required_unless_present = "before", conflicts_with_all = ["before", "after"])]
    pub variants: Vec<PathBuf>,
    /// The earlier runs of two variants: traces, or folders of them
    #[arg(long, requires = "after", num_args = 1.., value_name = "TRACE")]
    pub before: Vec<PathBuf>,
    /// The later runs
    #[arg(long, requires = "before", num_args = 1.., value_name = "TRACE")]
    pub after: Vec<PathBuf>,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Args)]
pub struct Bench {
    /// Each variant, as one shell command. Of two, the first is the earlier version
    #[arg(value_name = "CMD", required = true)]
    pub commands: Vec<OsString>,
    /// How many runs of each count [default: 10]; with --until, how many at least
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: Option<u32>,
    /// How many runs of each come first, and do not count
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub warmup: u32,
    /// Run until every interval is within this percentage of its ratio
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub until: Option<f64>,
    /// Begin no round after this time [default with --until: 10min]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    pub max_time: Option<Duration>,
    /// Show how the times grow with a number, which takes the place of {NAME} in the commands
    #[arg(long, value_name = "NAME=A,B,…", value_parser = parameter, conflicts_with_all = ["fail_above", "baseline"])]
    pub param: Option<Parameter>,
    /// Count this under Valgrind, in one run of each: instructions, references, misses or an event such as DLmr
    #[arg(long, value_name = "EVENT", conflicts_with_all = ["runs", "warmup", "until", "max_time", "keep", "per", "metric", "net"])]
    pub count: Option<String>,
    /// A shell command to run before a variant's runs; give one, or one for each command
    #[arg(long, value_name = "CMD")]
    pub setup: Vec<OsString>,
    /// The same before each single run
    #[arg(long, value_name = "CMD")]
    pub prepare: Vec<OsString>,
    /// Keep the traces in FOLDER/before and FOLDER/after, or else in FOLDER/01, FOLDER/02 and so on
    #[arg(long, value_name = "FOLDER")]
    pub keep: Option<PathBuf>,
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    /// As they were typed.
    pub values: Vec<String>,
}

fn parameter(text: &str) -> Result<Parameter, &'static str> {
    let (name, values) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("give it as n=10,100,1000")?;
    let values = Vec::from_iter(values.split(',').map(|value| value.trim().to_owned()));
    let number = |value: &String| value.parse().ok().filter(|&it: &f64| it > 0.0 && it.is_finite());
    let mut numbers =
        values.iter().map(number).collect::<Option<Vec<f64>>>().ok_or("each value must be a number above 0")?;
    numbers.sort_by(f64::total_cmp);
    numbers.dedup();
    if numbers.len() < values.len().max(2) {
        return Err("give at least two values, and each once");
    }
    Ok(Parameter { name: name.trim().to_owned(), values })
}

fn metrics() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(["wall", "cpu", "memory"]).map(|given| match given.as_str() {
        "cpu" => Metric::Cpu,
        "memory" => Metric::Memory,
        _ => Metric::Wall,
    })
}
