//! The spread of some calls' durations.

use serde::{Serialize, Serializer};

use crate::trace::Trace;
use ppamltracer_engine::Histogram;

/// Durations of calls. Quantiles are by nearest rank and within 1%; the rest is exact.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Distribution {
    /// The mean.
    pub mean_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The median.
    pub p50_ns: u64,
    /// The 95th percentile.
    pub p95_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

impl Distribution {
    pub(super) fn of(durations: &Histogram, trace: &Trace) -> Self {
        let sum_ns = durations.sum.saturating_mul(1_000_000_000) / u128::from(trace.ticks_per_second);
        Self {
            mean_ns: (sum_ns / u128::from(durations.count.max(1))).try_into().unwrap_or(u64::MAX),
            min_ns: trace.to_ns(durations.min.min(durations.max)),
            p50_ns: trace.to_ns(durations.quantile(0.5)),
            p95_ns: trace.to_ns(durations.quantile(0.95)),
            p99_ns: trace.to_ns(durations.quantile(0.99)),
            max_ns: trace.to_ns(durations.max),
        }
    }
}

/// Gives the same fields either way, so that readers of the JSON find `null` and no gap.
pub(super) fn or_nulls<S: Serializer>(durations: &Option<Distribution>, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = ["mean_ns", "min_ns", "p50_ns", "p95_ns", "p99_ns", "max_ns"];
    match durations {
        Some(durations) => durations.serialize(serializer),
        None => serializer.collect_map(fields.map(|field| (field, ()))),
    }
}
