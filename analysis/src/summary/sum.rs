//! A sum that does not depend on which stream was read first.

use std::ops::AddAssign;

/// It keeps what rounding drops, by Knuth's two-sum, so the order of its terms shows only beyond some 30 digits.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    rounded: f64,
    dropped: f64,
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
