//! Tells a kill for lack of memory from any other.
//!
//! The system only counts such kills. So the victim is the largest process that has vanished when the count rose.

use std::time::{Duration, Instant};

use ppamltracer_fits::kills_for_memory;

/// The count is read this often even if nothing ends, so that another job's kill is not taken for ours much later.
const PERIOD: Duration = Duration::from_secs(1);
/// A victim is last seen no longer than this from the reading that shows its kill.
const NEARBY: Duration = Duration::from_secs(2);

pub struct Kills {
    count: Option<u64>,
    read_at: Instant,
    /// When each kill was noticed.
    noticed: Vec<Instant>,
}

impl Kills {
    pub fn new() -> Self {
        Self { count: kills_for_memory(std::process::id()), read_at: Instant::now(), noticed: Vec::new() }
    }

    pub fn read(&mut self, has_any_ended: bool) {
        if has_any_ended || self.read_at.elapsed() >= PERIOD {
            let (before, count) = (self.count, kills_for_memory(std::process::id()));
            self.count = count;
            self.read_at = Instant::now();
            let new = count.zip(before).map_or(0, |(count, before)| count.saturating_sub(before));
            self.noticed.extend((0..new).map(|_| self.read_at));
        }
    }

    pub fn has_any(&self) -> bool {
        !self.noticed.is_empty()
    }

    /// Each of the ended processes has its id, the moment at which it was last seen, and its size then.
    pub fn victims(&self, mut ended: Vec<(u32, Instant, u64)>) -> Vec<u32> {
        ended.sort_by_key(|&(.., bytes)| bytes);
        let mut victims = Vec::new();
        for &noticed in &self.noticed {
            let is_near = |seen: Instant| seen.max(noticed) - seen.min(noticed) <= NEARBY;
            if let Some(largest) = ended.iter().rposition(|&(_, seen, _)| is_near(seen)) {
                victims.push(ended.remove(largest).0);
            }
        }
        victims
    }
}
