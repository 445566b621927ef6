//! Moments, as a fit's records have them.

use std::time::{SystemTime, UNIX_EPOCH};

/// In nanoseconds since 1970.
pub fn epoch_ns(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(u64::MAX))
}
