//! Effective sample sizes and R-hat, as Stan and ArviZ define them.
//!
//! See Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization, folding, and localization: an improved R-hat
//! for assessing convergence of MCMC", Bayesian Analysis 16, 2021.

use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

const MIN_DRAWS: usize = 4;
const TAILS: [f64; 2] = [0.05, 0.95];

#[derive(Clone, Copy, Debug)]
pub struct Diagnostics {
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub r_hat: f64,
}

impl Diagnostics {
    /// The worse of each.
    pub fn worst(self, other: Self) -> Self {
        Self {
            ess_bulk: self.ess_bulk.min(other.ess_bulk),
            ess_tail: self.ess_tail.min(other.ess_tail),
            r_hat: self.r_hat.max(other.r_hat),
        }
    }
}

/// What the parameters of one fit share.
pub struct Diagnoser {
    draws: usize,
    /// Each chain counts as two of this length.
    half: usize,
    /// The normal score of each rank, in steps of a half, since ties get the mean of theirs.
    scores: Vec<f64>,
    forward: Arc<dyn RealToComplex<f64>>,
    backward: Arc<dyn ComplexToReal<f64>>,
}

impl Diagnoser {
    /// `None` if the chains are too short.
    pub fn new(chains: usize, draws: usize) -> Option<Self> {
        (chains > 0 && draws >= MIN_DRAWS).then(|| {
            let (half, mut planner) = (draws / 2, RealFftPlanner::new());
            let (count, padded) = (2 * chains * half, (2 * half).next_power_of_two());
            let score =
                |step| Normal::standard().inverse_cdf((1.0 + step as f64 / 2.0 - 0.375) / (count as f64 + 0.25));
            let (forward, backward) = (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded));
            Self { draws, half, scores: (0..2 * count - 1).map(score).collect(), forward, backward }
        })
    }

    /// From one parameter's draws, chain after chain. `None` if it is constant or not finite, which says nothing of mixing.
    pub fn diagnose(&self, draws: &[f64]) -> Option<Diagnostics> {
        if draws.iter().any(|draw| !draw.is_finite()) || draws.iter().all(|&draw| draw == draws[0]) {
            return None;
        }
        let halves = draws.chunks(self.draws).flat_map(|it| [&it[..self.half], &it[self.draws - self.half..]]);
        let (split, all) = (Vec::from_iter(halves.flatten().copied()), sorted(draws));
        let tail = |share| {
            let limit = quantile(&all, share);
            self.ess(&Vec::from_iter(split.iter().map(|&draw| f64::from(draw <= limit))))
        };
        let (scores, median) = (self.normal_scores(&split), quantile(&sorted(&split), 0.5));
        let folded = self.normal_scores(&Vec::from_iter(split.iter().map(|draw| (draw - median).abs())));
        Some(Diagnostics {
            ess_bulk: self.ess(&scores),
            ess_tail: tail(TAILS[0]).min(tail(TAILS[1])),
            r_hat: self.r_hat(&scores).max(self.r_hat(&folded)),
        })
    }

    fn normal_scores(&self, values: &[f64]) -> Vec<f64> {
        let mut order = Vec::from_iter(values.iter().copied().zip(0..));
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut scores, mut below) = (vec![0.0; values.len()], 0);
        for ties in order.chunk_by(|a, b| a.0 == b.0) {
            ties.iter().for_each(|&(_, at)| scores[at] = self.scores[2 * below + ties.len() - 1]);
            below += ties.len();
        }
        scores
    }

    /// The variance within chains, and the estimate of the whole that adds the variance between them.
    fn variances(&self, values: &[f64]) -> (f64, f64) {
        let (chains, len) = (values.chunks(self.half), self.half as f64);
        let within = chains.clone().map(Statistics::variance).mean();
        (within, within * (len - 1.0) / len + chains.map(Statistics::mean).variance())
    }

    fn r_hat(&self, values: &[f64]) -> f64 {
        let (within, whole) = self.variances(values);
        (whole / within).sqrt()
    }

    /// At each lag, the mean over the chains.
    fn autocovariance(&self, values: &[f64]) -> Vec<f64> {
        let (mut series, mut spectrum) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        let mut power = self.forward.make_output_vec();
        for chain in values.chunks(self.half) {
            let mean = chain.mean();
            series.fill(0.0);
            series.iter_mut().zip(chain).for_each(|(centred, value)| *centred = value - mean);
            self.forward.process(&mut series, &mut spectrum).expect("the plan made these vectors");
            power.iter_mut().zip(&spectrum).for_each(|(sum, amplitude)| sum.re += amplitude.norm_sqr());
        }
        self.backward.process(&mut power, &mut series).expect("the plan made these vectors");
        let scale = series.len() as f64 * values.len() as f64;
        series[..self.half].iter().map(|sum| sum / scale).collect()
    }

    fn ess(&self, values: &[f64]) -> f64 {
        let ((within, whole), count) = (self.variances(values), values.len() as f64);
        if whole <= 0.0 {
            return count;
        }
        let covariance = self.autocovariance(values);
        let correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariance[lag]) / whole };
        // Geyer's sum: of pairs of lags, for as long as they are positive, and never rising.
        let (mut lag, mut sum, mut least) = (0, 0.0, f64::INFINITY);
        while lag + 4 < self.half && correlation(lag) + correlation(lag + 1) > 0.0 {
            least = least.min(correlation(lag) + correlation(lag + 1));
            (lag, sum) = (lag + 2, sum + least);
        }
        count / (2.0 * sum - 1.0 + correlation(lag).max(0.0)).max(1.0 / count.log10())
    }
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + place.fract() * (above - below)
}
