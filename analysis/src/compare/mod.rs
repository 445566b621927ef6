//! Comparing sets of runs. These types are also the JSON of `ppamltracer compare`.

mod change;
mod counters;
mod estimate;
mod growth;
mod measured;
mod runs;
mod stopping;

pub use change::{Change, Comparison, LEAST_CHANGE_OF_A_COUNT, Rules, Verdict};
pub use counters::{CounterChange, CounterVerdict};
pub use estimate::{MAX_SUGGESTED_RUNS, MIN_RUNS};
pub use growth::{Curve, Dominant, Growth};
pub use measured::Measured;
pub use ppamltracer_format::fact::BenchVariant;
pub use runs::{Metric, Observation, Run, find_runs_or_fits, mark_variant, variant_of};
pub use stopping::{LOOKS, is_time_to_look};
