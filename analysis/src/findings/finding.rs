//! A cause of slowness or of doubt, with its remedy.

use std::str::FromStr;

use ppamltracer_format::evidence::Picture;
use ppamltracer_format::fact::Place;
use serde::{Serialize, Serializer};

use crate::name::Name;

/// What a finding is about. Among findings that make the results untrustworthy, the earlier kinds come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// A scale squeezes a group.
    Funnel,
    /// A chain or a parameter does not move.
    Stuck,
    /// Trajectories are long because of a ridge.
    Correlation,
    /// R-hat or the effective sample size fails.
    NotConverged,
    /// The geometry is sound, and the gradient is the cost.
    DearGradient,
    /// The gradient leaves compiled code.
    SlowFallback,
    /// Imports and compiling dominate, and a cache would save them.
    Startup,
    /// Something is compiled again and again.
    Recompilation,
    /// Chains run in turn beside idle cores.
    IdleCores,
    /// The chains' threads are more than the cores.
    ShortOfCores,
    /// What follows sampling dominates.
    AfterSampling,
    /// Memory has run out, will not do, or grows from fit to fit.
    Memory,
}

impl FindingKind {
    /// Each kind with its name.
    pub const ALL: [(Self, &str); 12] = [
        (Self::NotConverged, "not_converged"),
        (Self::Stuck, "stuck"),
        (Self::Funnel, "funnel"),
        (Self::Correlation, "correlation"),
        (Self::DearGradient, "dear_gradient"),
        (Self::SlowFallback, "slow_fallback"),
        (Self::Startup, "startup"),
        (Self::Recompilation, "recompilation"),
        (Self::IdleCores, "idle_cores"),
        (Self::ShortOfCores, "short_of_cores"),
        (Self::AfterSampling, "after_sampling"),
        (Self::Memory, "memory"),
    ];

    /// As in JSON.
    pub fn name(self) -> &'static str {
        Self::ALL.into_iter().find_map(|(kind, name)| (kind == self).then_some(name)).unwrap_or_default()
    }
}

impl FromStr for FindingKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find_map(|(kind, name)| (name == text).then_some(kind));
        found.ok_or_else(|| format!("no finding is called {text}"))
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Why a run is slow, or its results are in doubt.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// The name of its fit, if it is about one.
    pub fit: Option<Name>,
    /// The cause, with the figures that show it.
    pub message: String,
    /// What to do. Any lines after the first are code.
    pub remedy: String,
    /// The names of the variables that take part.
    pub parameters: Vec<String>,
    /// The source file that has the cause.
    pub file: Option<Name>,
    /// The line there.
    pub line: Option<u32>,
    /// It makes the results untrustworthy.
    #[serde(skip)]
    pub casts_doubt: bool,
    /// An earlier finding on its fit is its cause.
    #[serde(skip)]
    pub is_consequence: bool,
    /// Roughly the wall time that the remedy would save. It only serves to rank.
    #[serde(skip)]
    pub(super) cost_ns: u64,
    /// The draws that show it.
    #[serde(skip)]
    pub picture: Option<Picture>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, message: String, remedy: String) -> Self {
        Self {
            kind,
            fit: None,
            message,
            remedy,
            parameters: Vec::new(),
            file: None,
            line: None,
            casts_doubt: false,
            is_consequence: false,
            cost_ns: 0,
            picture: None,
        }
    }

    pub(super) fn at(mut self, place: &Place) -> Self {
        if let Some((file, line)) = place {
            self.file = Some(Name::new(file));
            self.line = Some(*line);
        }
        self
    }
}
