//! Reads Open Trace Format traces and OTF2 archives, whether finished, running or killed, in bounded memory, and
//! Valgrind's [`cache`] profiles.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let base = folder.path().join("trace");
//! # let tracer = ppamltracer_core::Tracer::open(&base)?;
//! # drop(tracer.phase("step")?.scope()?);
//! # tracer.close()?;
//! use ppamltracer_analysis::{Detail, Summary, Trace};
//!
//! let summary = Summary::of(&Trace::open(&base)?, &Detail::default())?;
//! assert_eq!(summary.phases[0].name.to_string(), "step");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod archived;
mod auto;
pub mod cache;
mod calls;
mod claim;
mod compare;
mod error;
mod export;
mod findings;
mod fits;
mod indexes;
mod lane_names;
mod last_trace;
mod listing;
mod locate;
mod memory;
mod merge;
mod models;
mod name;
mod narrow;
mod otf;
mod otf2;
mod overview;
mod progress;
mod recover;
mod scratch;
mod selection;
mod sniff;
pub mod source;
mod stages;
mod stan_files;
mod summary;
mod sys;
mod trace;
mod watch;
#[doc(hidden)]
pub mod words;

pub use auto::{Measurement, add_results, note_command, remarks_in};
#[doc(hidden)]
pub use claim::Claim;
pub use compare::{
    BenchVariant, Change, Comparison, CounterChange, CounterVerdict, Curve, Dominant, Growth, LEAST_CHANGE_OF_A_COUNT,
    LOOKS, MAX_SUGGESTED_RUNS, MIN_RUNS, Measured, Metric, Observation, Rules, Run, Verdict, find_runs_or_fits,
    is_time_to_look, mark_variant, variant_of,
};
pub use error::{Error, Result};
pub use export::{Format, export};
pub use findings::{Finding, FindingKind, limit_in_words, shortfall};
pub use fits::{ChainRow, Concern, FitRow, FitState, SampleCost, Stage, StoredRow, counter};
#[doc(hidden)]
pub use last_trace::LastTrace;
pub use listing::Call;
pub use locate::{base_for, identity, is_trace_file};
pub use memory::{MemoryChart, RunMemory, finished_processes, note_watched};
pub use merge::{Merged, merge};
pub use models::{ListedLine, ModelLine, ModelRow, OtherLine, VariableRow};
pub use name::Name;
pub use overview::{Explorer, Overview};
pub use ppamltracer_format::datum::Datum;
pub use ppamltracer_format::fact::Command;
pub use progress::Progress;
pub use recover::{Recovery, complete_run, has_run, is_running, mark_interrupted, recover};
#[doc(hidden)]
pub use scratch::Scratch;
pub use selection::Selection;
pub use stages::{RunStage, StageRow};
pub use summary::{
    CounterRow, Detail, Distribution, Efficiency, Group, GroupedPhase, Groups, Imbalance, LanePhase, LaneRow, LineRow,
    Number, PhaseMetric, PhaseRow, ProcessRow, Slowest, Summary, TimeParts, TotalRow, TreeNode, Warning, WarningKind,
};
pub use trace::Trace;
pub use watch::{OpenCall, Recent, Update, Watch};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct ManualPage;
