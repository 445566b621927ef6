//! The arguments of `cache` and `annotate`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::amounts::percentage;

const D1: &str = "32768,8,64";
const LL: &str = "8388608,16,64";

#[derive(Args)]
pub struct Cache {
    /// Cachegrind or Callgrind files; several are added up
    #[arg(value_name = "PROFILE", required_unless_present_any = ["run", "sources"], conflicts_with = "run")]
    pub profiles: Vec<PathBuf>,
    /// Run the program after -- under Callgrind, and show each phase's figures too
    #[arg(long, requires = "command")]
    pub run: bool,
    /// Show the second profile less the first, by function, phase and line
    #[arg(long, conflicts_with = "run")]
    pub diff: bool,
    /// With --diff, exit with 3 if the whole or a phase has more than this percentage more of what is sorted by
    #[arg(long, value_name = "PCT", value_parser = percentage, requires = "diff")]
    pub fail_above: Option<f64>,
    /// With --diff, show the dynamic loader's functions one by one
    #[arg(long, requires = "diff")]
    pub loader: bool,
    /// Annotate these files whole [default: the hottest lines of the hottest files]
    #[arg(long = "source", num_args = 1.., value_name = "FILE")]
    pub sources: Vec<PathBuf>,
    /// Sort by misses, references, instructions or an event [default: misses]
    #[arg(long, value_name = "KEY")]
    pub sort: Option<String>,
    /// Functions under this percentage share one row
    #[arg(long, value_name = "PCT", default_value = "0.01", value_parser = percentage)]
    pub threshold: f64,
    /// The cache whose misses are shown
    #[arg(long, value_parser = ["first", "last"], default_value = "first")]
    pub level: String,
    /// Print JSON, with every function, line and event
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: SourceView,
    #[command(flatten)]
    pub measuring: Measuring,
}

#[derive(Args)]
#[command(next_help_heading = "With --run")]
pub struct Measuring {
    /// One run with a dump at each start and stop, or one more run for each phase
    #[arg(long, value_parser = ["auto", "dump", "toggle"], default_value = "auto", conflicts_with = "profiles")]
    pub method: String,
    /// Measure only this phase; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "profiles")]
    pub phase: Vec<OsString>,
    /// Keep the first run's profile, as for --diff
    #[arg(long, value_name = "FILE", requires = "run", conflicts_with = "profiles")]
    pub save: Option<PathBuf>,
    /// The first-level data cache
    #[arg(long, value_name = "BYTES,WAYS,LINE", default_value = D1, conflicts_with = "profiles")]
    pub d1: String,
    /// The last-level cache
    #[arg(long, value_name = "BYTES,WAYS,LINE", default_value = LL, conflicts_with = "profiles")]
    pub ll: String,
    /// The program and its arguments
    #[arg(last = true, value_name = "CMD", conflicts_with = "profiles")]
    pub command: Vec<OsString>,
}

impl Measuring {
    /// With the default caches.
    pub fn new(command: Vec<OsString>, method: &str) -> Self {
        Self { method: method.to_owned(), phase: Vec::new(), save: None, d1: D1.to_owned(), ll: LL.to_owned(), command }
    }
}

#[derive(Args)]
pub struct SourceView {
    /// Look for sources recorded under the folder OLD in NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = remap)]
    pub map: Vec<(PathBuf, PathBuf)>,
    /// Show this many lines around each hot one [default: 3, or all of a named file]
    #[arg(long, value_name = "N")]
    pub context: Option<u32>,
    /// Also write an HTML page
    #[arg(short, long, visible_alias = "html", value_name = "FILE")]
    pub output: Option<PathBuf>,
}

fn remap(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    text.split_once('=').map(|(old, new)| (old.into(), new.into())).ok_or("give two folders, as in /build=src")
}
