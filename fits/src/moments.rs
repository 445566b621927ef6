//! Means, deviations and correlations of a few hundred numbers.

use crate::autocovariance::dot;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

/// The upper one of an even number. There must be a value.
pub fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Values less their mean, scaled to a length of 1. The product of two is then their correlation.
#[derive(Clone)]
pub struct Direction {
    pub values: Vec<f64>,
    /// The standard deviation that they had.
    pub deviation: f64,
}

impl Direction {
    /// `None` if the values do not vary, or are not finite.
    pub fn of(values: Vec<f64>) -> Option<Self> {
        let len = values.len();
        Self::within_chains(values, len)
    }

    /// Each run of `draws` values loses its own mean, so that chains that disagree do not look like a correlation.
    pub fn within_chains(mut values: Vec<f64>, draws: usize) -> Option<Self> {
        if values.chunks(draws.max(1)).all(|chain| chain.iter().all(|&value| value == chain[0])) {
            return None;
        }
        for chain in values.chunks_mut(draws) {
            let mean = mean(chain);
            chain.iter_mut().for_each(|value| *value -= mean);
        }
        let length = dot(&values, &values).sqrt();
        values.iter_mut().for_each(|value| *value /= length);
        let deviation = length / (values.len() as f64).sqrt();
        deviation.is_normal().then_some(Self { values, deviation })
    }

    pub fn correlation(&self, other: &Self) -> f64 {
        dot(&self.values, &other.values).clamp(-1.0, 1.0)
    }

    /// Takes from `values` what a regression on this direction explains.
    pub fn remove_from(&self, values: &mut [f64]) {
        let part = dot(&self.values, values);
        for (value, own) in values.iter_mut().zip(&self.values) {
            *value -= part * own;
        }
    }
}
