//! How a tracer is opened: options in code first, then the environment, then defaults.

use std::path::{self, Path, PathBuf};

use ppamltracer_format::label::{AttributionMethod, METHOD_VARIABLE};

use super::binding::Binding;
use super::job::Job;
use super::size::Size;
use super::variable::{self, read};
use crate::base::{Error, ErrorKind, OnFile, Result};
use crate::files::Paths;
use crate::sys::valgrind;
use crate::time::{Clock, Resolution};

/// The options that every binding lets its callers give.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Given {
    pub base: Option<PathBuf>,
    pub resolution: Option<Resolution>,
    pub enabled: Option<bool>,
    pub side_dir: Option<PathBuf>,
    pub run_id: Option<String>,
    pub max_size: Option<u64>,
}

impl From<Given> for Options {
    fn from(given: Given) -> Self {
        Self { given, ..Self::default() }
    }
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
    given: Given,
    clock: Option<Clock>,
    main_task: Option<u64>,
    binding: Binding,
}

/// Options with the environment applied and paths made absolute.
#[derive(Clone, Debug)]
pub struct Settings {
    pub paths: Paths,
    pub resolution: Resolution,
    pub clock: Clock,
    pub measures_cpu: bool,
    pub side_dir: Option<PathBuf>,
    pub max_size: Option<u64>,
    pub job: Job,
    pub main_task: Option<u64>,
    pub binding: Binding,
    /// How `ppamltracer cache --run` wants phases told to Callgrind.
    pub callgrind: Option<AttributionMethod>,
}

impl Options {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The trace is written to `BASE.otf`, `BASE.0.def` and `BASE.N.events`. A base such as `out/` or `.` means
    /// `trace` in that folder.
    pub fn base(mut self, base: impl Into<PathBuf>) -> Self {
        self.given.base = Some(base.into());
        self
    }

    /// The resolution of a new trace. A tracer that joins a trace takes that trace's.
    pub fn resolution(mut self, resolution: Resolution) -> Self {
        self.given.resolution = Some(resolution);
        self
    }

    /// Keeps a new trace within so many bytes, by folding short calls into figures. A tracer that joins a trace takes that
    /// trace's budget. A [`Size`] reads one from text.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.given.max_size = Some(bytes);
        self
    }

    /// A disabled tracer writes no files, and all its calls succeed.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.given.enabled = Some(enabled);
        self
    }

    /// Where time comes from.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Keeps the side files in this folder, for traces on a network filesystem.
    pub fn side_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.given.side_dir = Some(folder.into());
        self
    }

    /// Joins a trace with this run id even when none of its writers is alive.
    pub fn run_id(mut self, id: impl Into<String>) -> Self {
        self.given.run_id = Some(id.into());
        self
    }

    /// Gives the first lane, `main`, to this task and not to the thread that opens the tracer. It is
    /// for runtimes whose threads are all green.
    pub fn main_task(mut self, task: u64) -> Self {
        self.main_task = Some(task);
        self
    }

    /// For a tracer that a language binding or a tool opens.
    pub fn binding(mut self, binding: Binding) -> Self {
        self.binding = binding;
        self
    }

    /// `None` when tracing is off.
    pub(crate) fn resolve(self) -> Result<Option<Settings>> {
        let on_off = [("1", true), ("0", false), ("true", true), ("false", false)];
        if !choose(self.given.enabled, variable::ENABLED, &on_off)? {
            return Ok(None);
        }
        let resolutions = [("us", Resolution::Microseconds), ("ns", Resolution::Nanoseconds)];
        let clocks = [("auto", Clock::Auto), ("monotonic", Clock::Monotonic)];
        let base = self.given.base.or_else(|| read(variable::BASE).map(PathBuf::from)).ok_or_else(|| {
            Error::new(
                ErrorKind::BaseUnset,
                format!(
                    "no trace base was given, and {} is unset or empty; set it, or use `ppamltracer run`",
                    variable::BASE
                ),
            )
        })?;
        let side_dir = self.given.side_dir.or_else(|| read(variable::SIDE_DIR).map(PathBuf::from));
        Ok(Some(Settings {
            paths: absolute_paths(&base)?,
            resolution: choose(self.given.resolution, variable::RESOLUTION, &resolutions)?,
            clock: choose(self.clock, variable::CLOCK, &clocks)?,
            measures_cpu: choose(None, variable::CPU, &on_off)?,
            side_dir: side_dir.as_deref().map(existing_folder).transpose()?,
            max_size: max_size(self.given.max_size)?,
            job: Job::from_environment(self.given.run_id),
            main_task: self.main_task,
            binding: self.binding,
            callgrind: (read(METHOD_VARIABLE).filter(|_| valgrind::is_running()))
                .and_then(|text| AttributionMethod::decode(text.as_encoded_bytes())),
        }))
    }
}

fn max_size(explicit: Option<u64>) -> Result<Option<u64>> {
    match (explicit, read(variable::MAX_SIZE)) {
        (Some(0), _) => Err(Error::new(ErrorKind::Argument, "a size budget must be above zero")),
        (None, Some(text)) => match text.to_string_lossy().parse() {
            Ok(Size(bytes)) => Ok(Some(bytes)),
            Err(error) => Err(error.causing(ErrorKind::Setting, variable::MAX_SIZE)),
        },
        _ => Ok(explicit),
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
