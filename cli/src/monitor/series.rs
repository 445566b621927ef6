//! The most memory in each step of a run of any length.

use std::time::Duration;

const MAX_STEPS: usize = 400;

pub struct Series {
    pub step: Duration,
    pub steps: Vec<u64>,
}

impl Series {
    pub fn new(step: Duration) -> Self {
        Self { step, steps: Vec::new() }
    }

    /// A step without a reading has the one that follows it.
    pub fn add(&mut self, time: Duration, bytes: u64) {
        while time >= self.step * MAX_STEPS as u32 {
            self.steps = self.steps.chunks(2).map(|pair| pair.iter().copied().fold(0, u64::max)).collect();
            self.step *= 2;
        }
        let index = (time.as_nanos() / self.step.as_nanos()) as usize;
        self.steps.resize(self.steps.len().max(index + 1), bytes);
        self.steps[index] = self.steps[index].max(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_outlives_every_halving() {
        let mut series = Series::new(Duration::from_secs(1));
        (0..100_000).for_each(|second| series.add(Duration::from_secs(second), if second == 777 { 9 } else { 1 }));
        assert_eq!((series.step.as_secs(), series.steps.len(), series.steps[777 / 256]), (256, 391, 9));
    }
}
