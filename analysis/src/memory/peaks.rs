//! What is known of one process's peak.

use ppamltracer_core::store::{host_name, usage_of};
use ppamltracer_format::fit::ChainState;
use ppamltracer_format::memory::Watched;

use crate::trace::{Fate, Writer};

#[derive(Clone, Copy, Default)]
pub struct Peak {
    /// The most that anyone has seen.
    pub least_bytes: Option<u64>,
    /// Someone was looking until its end, so that is the peak.
    pub is_final: bool,
}

impl Peak {
    /// `told_bytes` is the most that its streams have said.
    pub fn of_writer(writer: &Writer, told_bytes: Option<u64>, watched: Option<&Watched>) -> Self {
        let entry = &writer.entry;
        let chains = entry.fits.values().flat_map(|fit| &fit.chains);
        let by_chains = chains.filter_map(|chain| chain.state.last_own_peak).max();
        let told = Self { least_bytes: told_bytes.max(by_chains), is_final: false };
        match writer.fate {
            // The last word may be of a short child that `run` never saw, and a process that closed has given its own.
            Fate::Closed => told
                .joined(Self::last(entry.usage.and_then(|usage| usage.peak_bytes)))
                .joined(Self::last(watched.and_then(|it| it.peak_bytes))),
            Fate::Running if entry.first_peak_bytes.is_some() && entry.host == host_name() => {
                told.joined(Self::last(usage_of(entry.pid).and_then(|usage| usage.peak_bytes)))
            }
            _ => told.joined(Self::watched(watched)),
        }
    }

    /// For the process in which a chain has run.
    pub fn of_worker(chain: &ChainState, watched: Option<&Watched>) -> Self {
        let is_final = chain.peak_bytes.is_some() && chain.is_complete();
        Self { least_bytes: chain.peak_bytes, is_final }.joined(Self::watched(watched))
    }

    fn watched(watched: Option<&Watched>) -> Self {
        Self::last(watched.and_then(|it| it.peak_bytes.max(it.final_peak_bytes)))
    }

    fn last(bytes: Option<u64>) -> Self {
        Self { least_bytes: bytes, is_final: bytes.is_some() }
    }

    /// What two witnesses know together.
    fn joined(self, other: Self) -> Self {
        Self { least_bytes: self.least_bytes.max(other.least_bytes), is_final: self.is_final || other.is_final }
    }

    pub fn bytes(self) -> Option<u64> {
        self.least_bytes.filter(|_| self.is_final)
    }
}
