//! Finds the moments at which the process's peak memory rises.
//!
//! The kernel's high-water mark never falls, so a reading after a gap between events sees all that was touched in the gap,
//! however briefly it lived.

use ppamltracer_format::delay::PeakRise;

use crate::sys;

/// Readings are so far apart, as they are cheap or dear.
pub const LEAST_PERIOD_NS: u64 = 500_000;
const MOST_PERIOD_NS: u64 = 10_000_000;
/// In between, the period is so many times a reading's cost.
const PRICE: u64 = 500;
/// A smaller rise waits until it has grown, so that a stream has at most a few thousand.
const LEAST_RISE_BYTES: u64 = 256 << 10;
const LEAST_RISE_DIVISOR: u64 = 256;

/// Reads the peak in the cheapest way that is right.
#[derive(Clone, Copy)]
pub struct PeakMeter {
    /// The peak when it was made.
    pub first_bytes: u64,
    /// The cheap reading never falls below the peak of what this process was before `exec`, which is this.
    inherited_bytes: u64,
}

impl PeakMeter {
    pub fn new() -> Option<Self> {
        let (cheap_bytes, _) = sys::peak_and_faults()?;
        let first_bytes = sys::peak_memory()?;
        let is_inherited = cheap_bytes > first_bytes.saturating_add(LEAST_RISE_BYTES);
        Some(Self { first_bytes, inherited_bytes: if is_inherited { cheap_bytes } else { 0 } })
    }

    /// With this thread's page faults.
    fn read(self) -> Option<(u64, u64)> {
        let (cheap_bytes, faults) = sys::peak_and_faults()?;
        Some((if cheap_bytes > self.inherited_bytes { cheap_bytes } else { sys::peak_memory()? }, faults))
    }
}

/// What one stream has seen of the peak. Its times count from tick 0.
pub struct PeakWatch {
    meter: PeakMeter,
    told_bytes: u64,
    /// At the last reading.
    thread_id: usize,
    faults: u64,
    read_at_ns: u64,
    due_ns: u64,
}

impl PeakWatch {
    pub fn new(meter: PeakMeter, now_ns: u64) -> Option<Self> {
        let (told_bytes, faults) = meter.read()?;
        let due_ns = now_ns.saturating_add(LEAST_PERIOD_NS);
        Some(Self { meter, told_bytes, thread_id: sys::thread_id(), faults, read_at_ns: now_ns, due_ns })
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.due_ns
    }

    pub fn read(&mut self, mut now_ns: impl FnMut() -> u64) -> Option<PeakRise> {
        let (began_ns, reading, ended_ns) = (now_ns(), self.meter.read(), now_ns());
        let period_ns = ended_ns.saturating_sub(began_ns).saturating_mul(PRICE);
        self.due_ns = began_ns.saturating_add(period_ns.clamp(LEAST_PERIOD_NS, MOST_PERIOD_NS));
        let (to_bytes, faults) = reading?;

        // Tasks may move from thread to thread, and two threads' counts cannot be compared.
        let new_faults = if sys::thread_id() == self.thread_id { faults.saturating_sub(self.faults) } else { 0 };
        let fault_rate = new_faults.saturating_mul(1_000_000_000).checked_div(began_ns.saturating_sub(self.read_at_ns));
        self.thread_id = sys::thread_id();
        self.faults = faults;
        self.read_at_ns = began_ns;

        let from_bytes = self.told_bytes;
        if to_bytes.saturating_sub(from_bytes) < LEAST_RISE_BYTES.max(from_bytes / LEAST_RISE_DIVISOR) {
            return None;
        }
        self.told_bytes = to_bytes;
        Some(PeakRise { from_bytes, to_bytes, fault_rate: fault_rate.unwrap_or(0) })
    }
}
