//! What is known of a run's memory beyond its streams. Each is kept as JSON, in a note of its own.

use serde::{Deserialize, Serialize};

use crate::fact::Place;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum MemoryNote {
    Job(MemoryHistory),
    Process(Watched),
    Forecast(Forecast),
    Shortage(Shortage),
}

/// All the processes of one `run` together. Pages that several of them share count once.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct MemoryHistory {
    pub peak_bytes: u64,
    /// The start of the first step, in nanoseconds since 1970, and the length of each.
    pub began_ns: u64,
    pub step_ns: u64,
    /// The most that was seen in each step.
    pub steps: Vec<u64>,
    pub limit: Option<Limit>,
}

/// One process, as `run` has last seen it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Watched {
    pub host: String,
    pub pid: u32,
    /// What its program is called.
    pub name: String,
    pub peak_bytes: Option<u64>,
    /// The kernel's last word on the largest of the processes that were waited for, if that is this one.
    pub final_peak_bytes: Option<u64>,
    /// The limit for which the system has killed it.
    pub killed_at: Option<Limit>,
    /// It is known to have ended itself with SIGABRT.
    pub has_aborted: bool,
}

/// The tightest bound on a process's memory, at one moment.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Limit {
    pub kind: LimitKind,
    pub bytes: u64,
    /// How much more the process could take.
    pub free_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    /// Its memory and its swap space.
    Machine,
    /// That of a container, or of a batch system's job.
    Cgroup,
    /// `ulimit -v`.
    AddressSpace,
    /// `ulimit -d`.
    Data,
}

impl LimitKind {
    /// Whether memory counts as soon as it is reserved, and not only once it is used.
    pub fn counts_reserved(self) -> bool {
        matches!(self, Self::AddressSpace | Self::Data)
    }
}

/// What a library is about to store.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Forecast {
    pub step: ForecastStage,
    /// The library that the user has called, and where.
    pub library: String,
    pub place: Place,
    /// The largest first.
    pub variables: Vec<StoredVariable>,
    /// How far the process will grow, with the copies that the library makes.
    pub growth_bytes: u64,
    #[serde(default)]
    pub pid: u32,
    /// The moment at which its fit began.
    pub fit_began_ns: Option<u64>,
    pub limit: Option<Limit>,
}

impl Forecast {
    /// The limit, if it is too low.
    pub fn exceeded_limit(&self) -> Option<Limit> {
        self.limit.filter(|limit| self.growth_bytes > limit.free_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ForecastStage {
    Sampling,
    /// The draws go to files, and take memory only when the program loads them.
    Loading,
    LogLikelihood,
    Predictions,
}

/// One variable, over all chains and draws.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StoredVariable {
    pub name: String,
    pub kind: StoredKind,
    pub bytes: u64,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredKind {
    Parameter,
    /// It is computed from the parameters.
    Deterministic,
    LogLikelihood,
    Prediction,
    /// The draws of warm-up.
    WarmUp,
}

/// A request for memory that has failed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Shortage {
    /// The innermost call at that moment, and the user's line.
    pub phase: Option<String>,
    pub place: Place,
    /// The size of the request, if the error says.
    pub wanted_bytes: Option<u64>,
    #[serde(default)]
    pub pid: u32,
    pub resident_bytes: Option<u64>,
    pub limit: Option<Limit>,
}
