//! The autocovariance of several chains, at as many lags as are asked for.

use realfft::RealFftPlanner;

/// Chains that mix well need only their first lags, and up to here summing each directly is quicker than a transform.
const DIRECT_LAGS: usize = 64;
/// Sums in so many parts can use the processor's vectors.
const PARTS: usize = 8;

/// Of chains that have one length, and a mean of zero each.
pub struct Autocovariance<'a> {
    centred: &'a [f64],
    len: usize,
    planner: &'a mut RealFftPlanner<f64>,
    /// The sums of products at all lags, once a late one has been asked for.
    all: Vec<f64>,
}

impl<'a> Autocovariance<'a> {
    pub fn new(centred: &'a [f64], len: usize, planner: &'a mut RealFftPlanner<f64>) -> Self {
        Self { centred, len, planner, all: Vec::new() }
    }

    /// The mean over the chains.
    pub fn at(&mut self, lag: usize) -> f64 {
        if lag >= DIRECT_LAGS && self.all.is_empty() {
            self.all = self.by_transform();
        }
        let directly = || self.centred.chunks(self.len).map(|chain| dot(&chain[lag..], &chain[..self.len - lag])).sum();
        self.all.get(lag).copied().unwrap_or_else(directly) / self.centred.len() as f64
    }

    fn by_transform(&mut self) -> Vec<f64> {
        let padded = (2 * self.len).next_power_of_two();
        let (forward, backward) = (self.planner.plan_fft_forward(padded), self.planner.plan_fft_inverse(padded));
        let (mut series, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
        let mut power = forward.make_output_vec();
        for chain in self.centred.chunks(self.len) {
            series[..self.len].copy_from_slice(chain);
            series[self.len..].fill(0.0);
            forward.process(&mut series, &mut spectrum).expect("the plan made these vectors");
            for (sum, amplitude) in power.iter_mut().zip(&spectrum) {
                sum.re += amplitude.norm_sqr();
            }
        }
        backward.process(&mut power, &mut series).expect("the plan made these vectors");
        series[..self.len].iter().map(|sum| sum / padded as f64).collect()
    }
}

/// Of two slices of one length.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<PARTS>(), b.as_chunks::<PARTS>());
    let mut sums = [0.0; PARTS];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for part in 0..PARTS {
            sums[part] += a[part] * b[part];
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_give_the_same() {
        let (mut random, mut planner) = (fastrand::Rng::with_seed(2), RealFftPlanner::new());
        let values = Vec::from_iter((0..3 * 101).map(|_| random.f64() - 0.5));
        let mut covariance = Autocovariance::new(&values, 101, &mut planner);
        let direct = Vec::from_iter((0..DIRECT_LAGS).map(|lag| covariance.at(lag)));
        covariance.at(100);
        assert!(direct.iter().enumerate().all(|(lag, direct)| (covariance.at(lag) - direct).abs() < 1e-12));
    }
}
