//! The memory of a tree of processes.
//!
//! Their resident sizes would count shared pages several times. Their proportional sizes do not, but are dear to read, so
//! those are read now and then, and brought up to date with each process's anonymous memory.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use ppamltracer_core::store::host_name;
use ppamltracer_fits::{ProcessMemory, Share, children_of, epoch_ns, latest_pid, memory_limit, page_faults};
use ppamltracer_format::memory::{Limit, MemoryHistory, Watched};

use super::kills::Kills;
use super::series::Series;
use crate::sys::process::{Status, thread_cpu_time};

/// Looks come this often after a process has come or gone, and then ever more seldom.
const PERIOD: Duration = Duration::from_millis(25);
const LONG_PERIOD: Duration = Duration::from_millis(200);
/// While the peak of one of several processes rises fast, its last value before a kill needs closer looks.
const SHORT_PERIOD: Duration = Duration::from_millis(3);
const FAST_GROWTH_PER_SECOND: f64 = 200e6;
/// Looking for new processes takes at most one part in so many of the time, and so do proportional sizes.
const PRICE: u32 = 1000;
/// Both may start with so much, since a job takes its shape early.
const CREDIT: Duration = Duration::from_millis(200);
/// Writing to a shared page shows only in the proportional sizes, and as a page fault. So they are read again this often, if
/// there have been so many faults, which could have copied 4 MB.
const SHARING_PERIOD: Duration = Duration::from_secs(5);
const SHARING_FAULTS: u64 = 1000;
/// One page fault brings in at most a huge page.
const MOST_BYTES_A_FAULT: u64 = 2 << 20;

struct Process {
    memory: ProcessMemory,
    seen_at: Instant,
    /// Between `vfork` and `exec` a child shows its parent's memory, so its first reading does not count.
    readings: u64,
    known_share: Share,
}

impl Process {
    fn share(&self) -> u64 {
        (self.known_share.proportional + self.memory.anonymous).saturating_sub(self.known_share.anonymous)
    }
}

/// Keeps some work within its part of the time.
#[derive(Clone, Copy, Default)]
struct Allowance {
    spent: Duration,
}

impl Allowance {
    fn spend(mut self, began: Instant, work: impl FnOnce()) -> Self {
        if self.spent < CREDIT + began.elapsed() / PRICE {
            let start = thread_cpu_time();
            work();
            self.spent += thread_cpu_time().saturating_sub(start);
        }
        self
    }
}

pub struct JobWatch {
    program: u32,
    /// Its page faults at the last look.
    faults: u64,
    began: (Instant, SystemTime),
    live: BTreeMap<u32, Process>,
    ended: BTreeMap<u32, Process>,
    /// They have gone on to measure a model, which is not the job's work.
    left_out: HashSet<u32>,
    searching: Allowance,
    sharing: Allowance,
    /// `None` if a process has come or gone since.
    shares_read_at: Option<Instant>,
    faults_at_sharing: u64,
    period: Duration,
    /// The id that the system had given out last, at the last two searches. A child is listed a moment after it gets its id.
    latest_pids: [Option<u32>; 2],
    series: Series,
    kills: Kills,
    limit: Option<Limit>,
}

impl JobWatch {
    pub fn new(program: u32) -> Self {
        let mut this = Self {
            program,
            faults: 0,
            began: (Instant::now(), SystemTime::now()),
            live: BTreeMap::new(),
            ended: BTreeMap::new(),
            left_out: HashSet::new(),
            searching: Allowance::default(),
            sharing: Allowance::default(),
            shares_read_at: None,
            faults_at_sharing: 0,
            period: PERIOD,
            latest_pids: [None; 2],
            series: Series::new(PERIOD),
            kills: Kills::new(),
            limit: memory_limit(std::process::id(), true),
        };
        this.add(program, 0);
        this
    }

    fn add(&mut self, pid: u32, parents_peak: u64) {
        if let Some(memory) = ProcessMemory::of(pid) {
            // Until its share is read, all that its parent ever had may be shared.
            let known_share = Share { proportional: 0, anonymous: memory.anonymous.min(parents_peak) };
            self.live.insert(pid, Process { memory, seen_at: Instant::now(), readings: 0, known_share });
            self.note_change();
        }
    }

    /// From now on, this process counts as ended.
    pub fn leave_out(&mut self, pid: u32) {
        self.read_processes();
        self.left_out.insert(pid);
        self.ended.extend(self.live.remove_entry(&pid));
        self.note_change();
    }

    fn note_change(&mut self) {
        self.shares_read_at = None;
        self.period = PERIOD;
    }

    /// Returns how long to wait until the next look.
    pub fn look(&mut self) -> Duration {
        let rises_fast = self.read_processes() && self.live.len() > 1;
        let latest = latest_pid();
        if self.latest_pids != [latest; 2] {
            self.searching = self.searching.spend(self.began.0, || {
                self.find_children();
                self.latest_pids = [self.latest_pids[1], latest];
            });
        }
        // A new child may still be in its parent's memory, and would count all of that again.
        let has_settled = !rises_fast && self.live.values().all(|process| process.readings > 0);
        if self.live.len() > 1 && has_settled && self.shares_read_at.is_none_or(|at| at.elapsed() >= SHARING_PERIOD) {
            self.sharing = self.sharing.spend(self.began.0, || self.read_shares());
        }
        if let Some(largest) = self.live.values().map(|process| process.memory.resident).max() {
            let shares = if self.live.len() > 1 { self.live.values().map(Process::share).sum() } else { 0 };
            self.series.add(self.began.0.elapsed(), largest.max(shares));
        }
        self.period = if rises_fast { PERIOD } else { LONG_PERIOD.min(self.period + self.period / 8) };
        // Each process takes its time to read, so a large job is read more seldom.
        let crowd = 1 + self.live.len() as u32 / 8;
        crowd * if rises_fast { SHORT_PERIOD } else { self.period }
    }

    /// The processes that have just appeared. Each is named a few times, since it may not have reached `exec` at first.
    pub fn newcomers(&self) -> impl Iterator<Item = u32> {
        self.live.iter().filter(|(_, process)| process.readings <= 2).map(|(&pid, _)| pid)
    }

    /// Returns whether the peak of any rises fast.
    fn read_processes(&mut self) -> bool {
        let (mut rises_fast, ended_before, is_alone) = (false, self.ended.len(), self.live.len() == 1);
        // They must be no later than the peak that they are set against.
        let faults = page_faults(self.program);
        for (pid, mut process) in std::mem::take(&mut self.live) {
            let Some(memory) = ProcessMemory::of(pid) else {
                self.ended.insert(pid, process);
                self.note_change();
                continue;
            };
            let rise = memory.peak.saturating_sub(process.memory.peak);
            rises_fast |= rise as f64 > FAST_GROWTH_PER_SECOND * process.seen_at.elapsed().as_secs_f64();
            if rise > 0 && process.readings > 0 {
                // It may have been larger since the last look than it is now.
                self.series.add(self.began.0.elapsed(), memory.peak);
            }
            if is_alone {
                process.known_share = Share { proportional: memory.resident, anonymous: memory.anonymous };
            }
            if pid == self.program {
                self.faults = faults.unwrap_or(0);
            }
            self.live
                .insert(pid, Process { memory, seen_at: Instant::now(), readings: process.readings + 1, ..process });
        }
        self.kills.read(self.ended.len() > ended_before);
        rises_fast
    }

    fn find_children(&mut self) {
        let mut to_visit = Vec::from_iter(self.live.keys().copied());
        while let Some(pid) = to_visit.pop() {
            let peak = self.live.get(&pid).map_or(u64::MAX, |parent| parent.memory.peak);
            for child in children_of(pid).unwrap_or_default() {
                if !self.live.contains_key(&child) && !self.left_out.contains(&child) {
                    self.add(child, peak);
                    to_visit.push(child);
                }
            }
        }
    }

    fn read_shares(&mut self) {
        let faults: u64 = self.live.keys().filter_map(|&pid| page_faults(pid)).sum();
        if self.shares_read_at.is_some() && faults < self.faults_at_sharing + SHARING_FAULTS {
            self.shares_read_at = Some(Instant::now());
            return;
        }
        // If one ends meanwhile, the others' shares do not add up.
        if let Some(shares) = self.live.keys().map(|&pid| Share::of(pid)).collect::<Option<Vec<_>>>() {
            for (process, share) in self.live.values_mut().zip(shares) {
                process.known_share = share;
            }
            self.faults_at_sharing = faults;
            self.shares_read_at = Some(Instant::now());
        }
    }

    /// The process that the system's last figure is of, if that can be told.
    fn largest(&self, peak_bytes: u64, faults: u64) -> Option<u32> {
        let seen = self.ended.iter().filter(|(_, process)| process.readings > 0);
        let (&pid, process) = seen.max_by_key(|(_, process)| (process.memory.peak, process.readings))?;
        // Without page faults since the last look, the figure is of some brief child that we never saw.
        let possible_rise = faults.saturating_sub(self.faults).saturating_mul(MOST_BYTES_A_FAULT);
        (peak_bytes.saturating_sub(process.memory.peak) <= possible_rise).then_some(pid)
    }

    /// `finished` gives the processes that are known to have come to their regular end.
    pub fn finish(
        mut self,
        status: &Status,
        finished: impl FnOnce() -> HashSet<u32>,
    ) -> Option<(MemoryHistory, Vec<Watched>)> {
        self.limit?;
        self.read_processes();
        self.kills.read(true);
        let finished = if self.kills.has_any() { finished() } else { HashSet::new() };
        let may_be_victim =
            |pid: &u32| if *pid == self.program { status.was_killed() } else { !finished.contains(pid) };
        let ended = self.ended.iter().filter(|(pid, _)| may_be_victim(pid));
        let victims = self.kills.victims(ended.map(|(&pid, it)| (pid, it.seen_at, it.memory.resident)).collect());
        let killing_limit = victims.first().and_then(|_| memory_limit(std::process::id(), false));

        // A child starts in our own memory, so a figure that is no larger than that says nothing.
        let own_peak = ProcessMemory::of(std::process::id())?.peak;
        let account = status.account.filter(|account| account.peak_bytes > own_peak && self.left_out.is_empty());
        let largest = account.and_then(|account| self.largest(account.peak_bytes, account.page_faults));
        let final_peak = account.map(|account| account.peak_bytes);
        let watched = Vec::from_iter(self.ended.iter().map(|(&pid, process)| Watched {
            host: host_name(),
            pid,
            name: process.memory.name.clone(),
            peak_bytes: (process.readings > 1).then_some(process.memory.peak),
            final_peak_bytes: final_peak.filter(|_| Some(pid) == largest),
            killed_at: killing_limit.filter(|_| victims.contains(&pid)),
            has_aborted: pid == self.program && status.has_aborted(),
        }));
        let job = MemoryHistory {
            peak_bytes: self.series.steps.iter().copied().chain(final_peak).max().unwrap_or(0),
            began_ns: epoch_ns(self.began.1),
            step_ns: self.series.step.as_nanos() as u64,
            steps: self.series.steps,
            limit: self.limit,
        };
        Some((job, watched))
    }
}
