//! Watches how many threads want a core while a fit samples. A thread's times vanish with it, so they are read as it runs.

use std::collections::{BTreeSet, HashMap};

use ppamltracer_core::monotonic_ns;
use ppamltracer_format::evidence::Load;

use crate::sys::{self, ThreadTimes};

const LEAST_PERIOD_NS: u64 = 250_000_000;
/// The period is longer where that keeps the readings under this part of the time.
const PERIODS_A_READING: u64 = 500;

#[derive(Default)]
pub struct LoadWatch {
    /// The processes that run chains.
    pids: BTreeSet<u32>,
    due_ns: u64,
    /// When the threads were last read, and their times then.
    last: Option<(u64, HashMap<u32, ThreadTimes>)>,
    watched_ns: u64,
    ran_ns: u64,
    queued_ns: u64,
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
            threads.extend(sys::thread_times(pid));
            threads.len() > count
        });
        if let Some((then_ns, before)) = self.last.take().filter(|_| !threads.is_empty()) {
            let period_ns = now_ns - then_ns;
            for (id, times) in &threads {
                // A thread that is new to us has its whole life's times, of which no more than this period's can count.
                let earlier = before.get(id).copied().unwrap_or_default();
                let ran_ns = times.ran_ns.saturating_sub(earlier.ran_ns).min(period_ns);
                self.ran_ns += ran_ns;
                self.queued_ns += times.queued_ns.saturating_sub(earlier.queued_ns).min(period_ns - ran_ns);
            }
            self.watched_ns += period_ns;
        }
        self.last = Some((now_ns, threads));
        self.due_ns = now_ns + LEAST_PERIOD_NS.max(PERIODS_A_READING * monotonic_ns().saturating_sub(now_ns));
        self.due_ns
    }

    pub fn load(&self) -> Option<Load> {
        let runnable_over = |ns: u64| (ns > 0).then(|| (self.ran_ns + self.queued_ns) as f64 / ns as f64);
        let cores = std::thread::available_parallelism().ok()?.get() as u32;
        Some(Load { cores, threads: runnable_over(self.watched_ns), crowding: runnable_over(self.ran_ns) })
    }
}
