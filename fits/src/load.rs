//! Watches how many threads want a core while a fit samples. A thread's times vanish with it, so they are read as it runs.

use std::collections::{BTreeSet, HashMap};

use ppamltracer_core::monotonic_ns;
use ppamltracer_format::evidence::Load;

use crate::sys;

const LEAST_PERIOD_NS: u64 = 250_000_000;
/// The period is longer where that keeps the readings under this part of the time.
const PERIODS_A_READING: u64 = 500;

#[derive(Default)]
pub struct LoadWatch {
    /// The processes that run chains.
    pids: BTreeSet<u32>,
    due_ns: u64,
    /// When the threads were last read, and their times then.
    last: Option<(u64, HashMap<u32, u64>)>,
    watched_ns: u64,
    runnable_ns: u64,
}

impl LoadWatch {
    /// For when a chain in this process reports. Returns the moment before which it need not be called again.
    pub fn look(&mut self, pid: u32, now_ns: u64) -> u64 {
        self.pids.insert(pid);
        if now_ns < self.due_ns {
            return self.due_ns;
        }
        let mut threads = HashMap::new();
        self.pids.retain(|&pid| {
            let count = threads.len();
            threads.extend(sys::runnable_ns(pid));
            threads.len() > count
        });
        if let Some((then_ns, before)) = self.last.take().filter(|_| !threads.is_empty()) {
            let period_ns = now_ns - then_ns;
            let gained =
                |(id, ns): (&u32, &u64)| ns.saturating_sub(before.get(id).copied().unwrap_or(0)).min(period_ns);
            self.runnable_ns += threads.iter().map(gained).sum::<u64>();
            self.watched_ns += period_ns;
        }
        self.last = Some((now_ns, threads));
        self.due_ns = now_ns + LEAST_PERIOD_NS.max(PERIODS_A_READING * monotonic_ns().saturating_sub(now_ns));
        self.due_ns
    }

    pub fn load(&self) -> Option<Load> {
        let threads = (self.watched_ns > 0).then(|| self.runnable_ns as f64 / self.watched_ns as f64);
        Some(Load { cores: std::thread::available_parallelism().ok()?.get() as u32, threads })
    }
}
