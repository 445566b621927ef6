//! How a tracer is opened: options in code first, then the environment, then defaults.

use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::error::{Error, ErrorKind, OnFile, Result};
use crate::job::Job;
use crate::store::Paths;
use crate::tracer::Tracer;

/// The variables that configure a tracer.
pub mod variable {
    /// The trace's base path.
    pub const BASE: &str = "PPAMLTRACER_TRACE_BASE";
    /// `us` or `ns`.
    pub const RESOLUTION: &str = "PPAMLTRACER_RESOLUTION";
    /// `0` turns tracing off.
    pub const ENABLED: &str = "PPAMLTRACER_ENABLED";
    /// `auto` or `monotonic`.
    pub const CLOCK: &str = "PPAMLTRACER_CLOCK";
    /// The folder for side files.
    pub const SIDE_DIR: &str = "PPAMLTRACER_SIDE_DIR";
    /// Processes with the same run id join one trace, even one after another.
    pub const RUN_ID: &str = "PPAMLTRACER_RUN_ID";
}

/// The length of a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resolution {
    /// `us`: the fastest, and the smallest on disk.
    #[default]
    Microseconds,
    /// `ns`: for calls shorter than a few microseconds.
    Nanoseconds,
}

impl Resolution {
    /// The trace's timer resolution.
    pub fn ticks_per_second(self) -> u64 {
        1_000_000_000 / self.ns_per_tick()
    }

    pub(crate) fn ns_per_tick(self) -> u64 {
        match self {
            Self::Microseconds => 1000,
            Self::Nanoseconds => 1,
        }
    }
}

impl FromStr for Resolution {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "us" => Ok(Self::Microseconds),
            "ns" => Ok(Self::Nanoseconds),
            _ => Err(Error::new(ErrorKind::Argument, format!("the resolution must be \"us\" or \"ns\", not {text:?}"))),
        }
    }
}

/// Where time comes from.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    /// The cycle counter where the kernel itself uses it, otherwise the monotonic clock.
    #[default]
    Auto,
    /// The system's monotonic clock.
    Monotonic,
    /// Nanoseconds that the caller sets, for tests and simulations.
    Manual(Arc<AtomicU64>),
}

/// Which trace a tracer may join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Joining {
    /// One that is in use or of the same run. Any other is replaced.
    OrReplace,
    /// The same, but nothing is replaced.
    Only,
    /// The one with this id, in use or not.
    Trace(u64),
}

/// Settings for [`Options::open`]. What is not set here comes from the environment.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let base = folder.path().join("trace");
/// use ppamltracer_core::{Options, Resolution};
///
/// let tracer = Options::new().base(base).resolution(Resolution::Nanoseconds).open()?;
/// # tracer.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    base: Option<PathBuf>,
    resolution: Option<Resolution>,
    enabled: Option<bool>,
    clock: Option<Clock>,
    side_dir: Option<PathBuf>,
    run_id: Option<String>,
    main_task: Option<u64>,
    binding_cost: Duration,
    raises: bool,
    workers_follow: bool,
}

/// Options with the environment applied and paths made absolute.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub paths: Paths,
    pub resolution: Resolution,
    pub clock: Clock,
    pub side_dir: Option<PathBuf>,
    pub job: Job,
    pub main_task: Option<u64>,
    pub binding_cost: Duration,
    pub raises: bool,
    pub workers_follow: bool,
}

impl Options {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// For bindings, whose callers may give any of these.
    #[doc(hidden)]
    pub fn given(
        base: Option<PathBuf>,
        resolution: Option<Resolution>,
        enabled: Option<bool>,
        side_dir: Option<PathBuf>,
        run_id: Option<String>,
    ) -> Self {
        Self { base, resolution, enabled, side_dir, run_id, ..Self::default() }
    }

    /// The trace is written to `BASE.otf`, `BASE.0.def` and `BASE.N.events`. A base such as `out/` or `.` means
    /// `trace` in that folder.
    pub fn base(mut self, base: impl Into<PathBuf>) -> Self {
        self.base = Some(base.into());
        self
    }

    /// The resolution of a new trace. A tracer that joins a trace takes that trace's.
    pub fn resolution(mut self, resolution: Resolution) -> Self {
        self.resolution = Some(resolution);
        self
    }

    /// A disabled tracer writes no files, and all its calls succeed.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.enabled = Some(enabled);
        self
    }

    /// Where time comes from.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Keeps the side files in this folder, for traces on a network filesystem.
    pub fn side_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.side_dir = Some(folder.into());
        self
    }

    /// Joins a trace with this run id even when none of its writers is alive.
    pub fn run_id(mut self, id: impl Into<String>) -> Self {
        self.run_id = Some(id.into());
        self
    }

    /// Gives the first lane, `main`, to this task and not to the thread that opens the tracer. It is
    /// for runtimes whose threads are all green.
    pub fn main_task(mut self, task: u64) -> Self {
        self.main_task = Some(task);
        self
    }

    /// What a language binding adds to each call. It only informs the overhead warning.
    pub fn binding_cost(mut self, per_call: Duration) -> Self {
        self.binding_cost = per_call;
        self
    }

    /// For bindings whose failed starts throw, so that no stop follows them.
    #[doc(hidden)]
    pub fn raising(mut self) -> Self {
        self.raises = true;
        self
    }

    /// For bindings whose workers open the trace again when an event finds it closed. A pool that outlives its
    /// parent's tracer then does not keep the parent's next run from replacing the trace.
    #[doc(hidden)]
    pub fn workers_follow(mut self) -> Self {
        self.workers_follow = true;
        self
    }

    /// Opens a tracer: joins the trace at the base if it is in use, and otherwise replaces it.
    pub fn open(self) -> Result<Tracer> {
        self.open_as(Joining::OrReplace)
    }

    /// Opens a tracer for a worker, which never replaces a trace and is not expected to close.
    /// It joins the trace with this [`Handle::trace_id`](crate::Handle::trace_id), or without one,
    /// the trace that [`Options::open`] would join.
    pub fn inherit(self, trace_id: Option<u64>) -> Result<Tracer> {
        self.open_as(trace_id.map_or(Joining::Only, Joining::Trace))
    }

    fn open_as(self, joining: Joining) -> Result<Tracer> {
        let _guest = crate::sys::Guest::enter();
        match self.resolve()? {
            Some(settings) => Tracer::start(settings, joining),
            None => Ok(Tracer::disabled()),
        }
    }

    /// `None` when tracing is off.
    pub(crate) fn resolve(self) -> Result<Option<Settings>> {
        let on_off = [("1", true), ("0", false), ("true", true), ("false", false)];
        if !choose(self.enabled, variable::ENABLED, &on_off)? {
            return Ok(None);
        }
        let resolutions = [("us", Resolution::Microseconds), ("ns", Resolution::Nanoseconds)];
        let clocks = [("auto", Clock::Auto), ("monotonic", Clock::Monotonic)];
        let base = self.base.or_else(|| read(variable::BASE).map(PathBuf::from)).ok_or_else(|| {
            Error::new(
                ErrorKind::BaseUnset,
                format!(
                    "no trace base was given, and {} is unset or empty; set it, or use `ppamltracer run`",
                    variable::BASE
                ),
            )
        })?;
        let side_dir = self.side_dir.or_else(|| read(variable::SIDE_DIR).map(PathBuf::from));
        Ok(Some(Settings {
            paths: absolute_paths(&base)?,
            resolution: choose(self.resolution, variable::RESOLUTION, &resolutions)?,
            clock: choose(self.clock, variable::CLOCK, &clocks)?,
            side_dir: side_dir.as_deref().map(existing_folder).transpose()?,
            job: Job::from_environment(self.run_id),
            main_task: self.main_task,
            binding_cost: self.binding_cost,
            raises: self.raises,
            workers_follow: self.workers_follow,
        }))
    }
}

fn absolute_paths(base: &Path) -> Result<Paths> {
    if base.as_os_str().is_empty() || base.as_os_str() == ".otf" {
        let message = format!("the trace base {base:?} has no name; give a path such as \"run/trace\"");
        return Err(Error::new(ErrorKind::Open, message));
    }
    Ok(Paths::new(&absolute(&Paths::base_for(base))?))
}

/// Checked before anything is replaced.
fn existing_folder(path: &Path) -> Result<PathBuf> {
    std::fs::read_dir(path).on("keep side files in", path).map_err(|error| error.during(ErrorKind::Open))?;
    absolute(path)
}

/// Resolved once, so that a later `chdir` changes nothing.
fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).on("resolve", path).map_err(|error| error.during(ErrorKind::Open))
}

pub(crate) fn read(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The first of `choices` is the default.
fn choose<T: Clone>(explicit: Option<T>, name: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some(value) = explicit {
        return Ok(value);
    }
    let Some(given) = read(name) else {
        return Ok(choices[0].1.clone());
    };
    let given = given.to_string_lossy();
    match choices.iter().find(|(word, _)| given.trim().eq_ignore_ascii_case(word)) {
        Some((_, value)) => Ok(value.clone()),
        None => {
            let message = format!("{name} must be {} or {}, not {given:?}", choices[0].0, choices[1].0);
            Err(Error::new(ErrorKind::Setting, message))
        }
    }
}
