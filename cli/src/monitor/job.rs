//! The memory of a tree of processes.
//!
//! Their resident sizes would count shared pages several times. Their proportional sizes do not, but are dear to read, so
//! those are read now and then, and brought up to date with each process's anonymous memory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use ppamltracer_core::store::host_name;
use ppamltracer_fits::{ProcessMemory, children_of, latest_pid, memory_limit, proportional_bytes};
use ppamltracer_format::memory::{Job, Limit, Watched};

use super::kills::Kills;
use super::series::Series;
use crate::sys::process::{Status, thread_cpu_time};

/// Looks come this often while the job changes, and ever more seldom while it does not.
const PERIOD: Duration = Duration::from_millis(25);
const LONG_PERIOD: Duration = Duration::from_millis(200);
/// While a process grows fast, its last peak before a kill needs closer readings. The system gives the program's own.
const SHORT_PERIOD: Duration = Duration::from_millis(3);
const FAST_GROWTH_PER_SECOND: f64 = 200e6;
/// Looking for new processes takes at most one part in so many of the time, and so do proportional sizes.
const PRICE: u32 = 1000;
/// Both may start with so much, since a job takes its shape early.
const CREDIT: Duration = Duration::from_millis(30);
/// Proportional sizes are read this often while nothing seems to change, since writing to a shared page shows only in them.
const SHARING_PERIOD: Duration = Duration::from_secs(1);

struct Process {
    memory: ProcessMemory,
    seen_at: Instant,
    /// Between `vfork` and `exec` a child shows its parent's memory, so its first reading does not count.
    readings: u64,
    /// Its proportional size and its anonymous memory, at one moment.
    known_share: (u64, u64),
}

impl Process {
    fn share(&self) -> u64 {
        let (share, anonymous) = self.known_share;
        (share + self.memory.anonymous).saturating_sub(anonymous)
    }
}

/// Keeps some work within its part of the time.
#[derive(Default)]
struct Allowance {
    spent: Duration,
}

impl Allowance {
    fn spend(&mut self, began: Instant, work: impl FnOnce()) {
        if self.spent < CREDIT + began.elapsed() / PRICE {
            let start = thread_cpu_time();
            work();
            self.spent += thread_cpu_time().saturating_sub(start);
        }
    }
}

pub struct JobWatch {
    program: u32,
    began: (Instant, SystemTime),
    live: BTreeMap<u32, Process>,
    ended: BTreeMap<u32, Process>,
    searching: Allowance,
    sharing: Allowance,
    /// `None` if a process has come or gone since.
    shares_read_at: Option<Instant>,
    period: Duration,
    /// The id that the system had given out last, at the last search.
    latest_pid: Option<u32>,
    series: Series,
    kills: Kills,
    limit: Option<Limit>,
}

impl JobWatch {
    pub fn new(program: u32) -> Self {
        let mut this = Self {
            program,
            began: (Instant::now(), SystemTime::now()),
            live: BTreeMap::new(),
            ended: BTreeMap::new(),
            searching: Allowance::default(),
            sharing: Allowance::default(),
            shares_read_at: None,
            period: PERIOD,
            latest_pid: None,
            series: Series::new(PERIOD),
            kills: Kills::new(),
            limit: memory_limit(std::process::id(), true),
        };
        this.add(program);
        this
    }

    fn add(&mut self, pid: u32) {
        if let Some(memory) = ProcessMemory::of(pid) {
            // Until its share is read, all that it has may be its parent's.
            let known_share = (0, memory.anonymous);
            self.live.insert(pid, Process { memory, seen_at: Instant::now(), readings: 0, known_share });
            self.shares_read_at = None;
        }
    }

    /// Returns how long to wait until the next look.
    pub fn look(&mut self) -> Duration {
        let count_before = self.live.len();
        let grows_fast = self.read_processes();
        let latest_pid = latest_pid();
        if latest_pid != self.latest_pid {
            let mut searching = std::mem::take(&mut self.searching);
            searching.spend(self.began.0, || {
                // A child is listed a moment after it gets its id, so only a search that finds none settles it.
                self.latest_pid = if self.find_children() || self.period == PERIOD { None } else { latest_pid };
            });
            self.searching = searching;
        }
        let is_stale = self.shares_read_at.is_none_or(|at| at.elapsed() >= SHARING_PERIOD);
        if self.live.len() > 1 && is_stale {
            self.read_shares();
        }
        let largest = self.live.values().map(|process| process.memory.resident).max();
        if let Some(largest) = largest {
            let shares = if self.live.len() > 1 { self.live.values().map(Process::share).sum() } else { 0 };
            self.series.add(self.began.0.elapsed(), largest.max(shares));
        }
        // Each process takes its time to read, so a large job is read more seldom.
        let crowd = 1 + self.live.len() as u32 / 8;
        let has_changed = self.live.len() > 1 && (grows_fast || self.live.len() != count_before);
        self.period = if has_changed { PERIOD } else { LONG_PERIOD.min(self.period + self.period / 8) };
        crowd * if has_changed && grows_fast { SHORT_PERIOD } else { self.period }
    }

    /// The processes that have just appeared. Each is named a few times, since it may not have reached `exec` at first.
    pub fn newcomers(&self) -> impl Iterator<Item = u32> {
        self.live.iter().filter(|(_, process)| process.readings <= 2).map(|(&pid, _)| pid)
    }

    /// Returns whether any grows fast.
    fn read_processes(&mut self) -> bool {
        let (mut grows_fast, mut has_any_ended, is_alone) = (false, false, self.live.len() == 1);
        for (pid, mut process) in std::mem::take(&mut self.live) {
            let Some(memory) = ProcessMemory::of(pid) else {
                self.ended.insert(pid, process);
                has_any_ended = true;
                continue;
            };
            let grown = memory.resident.saturating_sub(process.memory.resident);
            grows_fast |= grown as f64 > FAST_GROWTH_PER_SECOND * process.seen_at.elapsed().as_secs_f64();
            if memory.peak > process.memory.peak.max(memory.resident) && process.readings > 0 {
                // It has been larger since the last look than it is now.
                self.series.add(self.began.0.elapsed(), memory.peak);
            }
            if is_alone {
                process.known_share = (memory.resident, memory.anonymous);
            }
            self.live
                .insert(pid, Process { memory, seen_at: Instant::now(), readings: process.readings + 1, ..process });
        }
        if has_any_ended {
            self.shares_read_at = None;
        }
        self.kills.read(has_any_ended);
        grows_fast
    }

    /// Returns whether there are new ones.
    fn find_children(&mut self) -> bool {
        let known = self.live.len();
        let mut to_visit = Vec::from_iter(self.live.keys().copied());
        while let Some(pid) = to_visit.pop() {
            for child in children_of(pid).unwrap_or_default() {
                if !self.live.contains_key(&child) {
                    self.add(child);
                    to_visit.push(child);
                }
            }
        }
        self.live.len() > known
    }

    fn read_shares(&mut self) {
        // A new child may still be in its parent's memory, and would count all of that again.
        if self.live.values().any(|process| process.readings == 0) {
            return;
        }
        self.sharing.spend(self.began.0, || {
            let read = |&pid| Some((proportional_bytes(pid)?, ProcessMemory::of(pid)?.anonymous));
            // If one ends meanwhile, the others' shares do not add up.
            if let Some(shares) = self.live.keys().map(read).collect::<Option<Vec<_>>>() {
                for (process, share) in self.live.values_mut().zip(shares) {
                    process.known_share = share;
                }
                self.shares_read_at = Some(Instant::now());
            }
        });
    }

    pub fn finish(mut self, status: &Status) -> Option<(Job, Vec<Watched>)> {
        self.limit?;
        self.read_processes();
        self.kills.read(true);
        let may_be_victim = |pid: u32| pid != self.program || status.was_killed();
        let ended = self.ended.iter().filter(|(pid, _)| may_be_victim(**pid));
        let victims = self.kills.victims(ended.map(|(&pid, it)| (pid, it.seen_at, it.memory.resident)).collect());
        let killing_limit = victims.first().and_then(|_| memory_limit(std::process::id(), false));

        // The system's figure is of the largest process that was waited for, or of our own memory, which a child starts in.
        let own_peak = ProcessMemory::of(std::process::id())?.peak;
        let final_peak = status.peak_bytes.filter(|&bytes| bytes > own_peak);
        let is_seen = |process: &&Process| process.readings > 0;
        let peak_of = |process: &Process| Some(process).filter(is_seen).map(|it| it.memory.peak);
        let largest = self.ended.iter().max_by_key(|(_, it)| (peak_of(it), it.readings)).map(|(&pid, _)| pid);
        let watched = Vec::from_iter(self.ended.iter().map(|(&pid, process)| Watched {
            host: host_name(),
            pid,
            name: process.memory.name.clone(),
            peak_bytes: peak_of(process).filter(|_| process.readings > 1),
            final_peak_bytes: final_peak.filter(|_| Some(pid) == largest),
            killed_at: killing_limit.filter(|_| victims.contains(&pid)),
        }));
        let job = Job {
            peak_bytes: self.series.steps.iter().copied().chain(final_peak).max().unwrap_or(0),
            began_ns: self.began.1.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as u64,
            step_ns: self.series.step.as_nanos() as u64,
            steps: self.series.steps,
            limit: self.limit,
        };
        Some((job, watched))
    }
}
