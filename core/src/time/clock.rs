//! What a caller may say about time.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::base::{Error, ErrorKind, Result};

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

    #[inline(always)]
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

/// When a finished call ran, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) since_epoch: bool,
}

impl Interval {
    /// Times on the system's monotonic clock: [`monotonic_ns`](crate::monotonic_ns), C's
    /// `CLOCK_MONOTONIC`, Python's `perf_counter_ns`.
    pub fn monotonic(start_ns: u64, end_ns: u64) -> Self {
        Self { start: start_ns, end: end_ns, since_epoch: false }
    }

    /// Times since 1970.
    pub fn epoch(start_ns: u64, end_ns: u64) -> Self {
        Self { start: start_ns, end: end_ns, since_epoch: true }
    }
}
