//! What a counter's samples add up to.

use std::ops::AddAssign;

/// A sum that does not depend on which stream was read first. It keeps what rounding drops, by Knuth's two-sum, so the
/// order of its terms shows only beyond some 30 digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub(crate) rounded: f64,
    pub(crate) dropped: f64,
}

impl Sum {
    pub fn value(self) -> f64 {
        if self.rounded.is_finite() { self.rounded + self.dropped } else { self.rounded }
    }
}

impl From<f64> for Sum {
    fn from(rounded: f64) -> Self {
        Self { rounded, dropped: 0.0 }
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        let rounded = self.rounded + other.rounded;
        let taken = rounded - self.rounded;
        self.dropped += other.dropped + ((self.rounded - (rounded - taken)) + (other.rounded - taken));
        self.rounded = rounded;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CounterTally {
    pub samples: u64,
    /// The samples that are not NaN. The next three are of these.
    pub numbers: u64,
    pub sum: Sum,
    pub min: f64,
    pub max: f64,
    pub last_tick: u64,
    pub last: f64,
}

impl Default for CounterTally {
    fn default() -> Self {
        let one_without_a_number = Self::of(0, f64::NAN);
        Self { samples: 0, ..one_without_a_number }
    }
}

impl CounterTally {
    /// Of one sample.
    pub fn of(tick: u64, value: f64) -> Self {
        let (numbers, sum) = if value.is_nan() { (0, 0.0) } else { (1, value) };
        Self { samples: 1, numbers, sum: sum.into(), min: value, max: value, last_tick: tick, last: value }
    }

    /// Of two last samples in one tick, the other's counts.
    pub fn absorb(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.numbers = self.numbers.saturating_add(other.numbers);
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        if other.samples > 0 && other.last_tick >= self.last_tick {
            self.last_tick = other.last_tick;
            self.last = other.last;
        }
    }
}
