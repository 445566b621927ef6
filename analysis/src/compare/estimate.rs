//! The ratio of two sets of times, and how sure it is.
//!
//! This is Yuen's comparison of trimmed means (K. K. Yuen, "The two-sample trimmed t for unequal
//! population variances", Biometrika 61, 1974), on logarithms, which turn a ratio into a difference.
//! Only the slowest runs are trimmed, since a disturbance only delays. Trimming both ends, as Yuen
//! does, missed 9% of slowdowns by a fifth under skewed noise with an outlier; this misses 1%.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that any of a comparison's intervals misses. Each phase gets an equal part (Bonferroni).
/// Student's distribution only approximates that of a trimmed mean, so this leaves a margin.
pub const RISK: f64 = 0.04;
/// Fewer runs than this say next to nothing about their own spread.
pub const MIN_RUNS: usize = 3;
/// No more runs than this are suggested.
pub const MAX_SUGGESTED_RUNS: usize = 1000;
/// Suggested runs give a verdict this often.
const POWER: f64 = 0.8;

/// How many of `runs` are left. Up to a fifth go, and the same share on both sides: that of the
/// side with the `fewest` runs.
fn kept(runs: usize, fewest: usize) -> usize {
    runs - (runs as f64 * (fewest / 5) as f64 / fewest.max(1) as f64).round() as usize
}

pub struct Timer {
    pub tick: f64,
    /// The standard deviation that it alone adds to a run's total.
    pub rounding: f64,
}

/// One side's runs, as logarithms.
pub struct Side {
    runs: usize,
    /// The trimmed mean.
    pub centre: f64,
    /// Of the runs, with each dropped one set to the slowest that is kept.
    winsorised_variance: f64,
    is_exact: bool,
}

impl Side {
    /// For a count, which every run would repeat. Zero is taken as a half, to have a logarithm.
    pub fn exactly(count: f64) -> Self {
        Self { runs: 1, centre: count.max(0.5).ln(), winsorised_variance: 0.0, is_exact: true }
    }

    pub fn of(times: &[f64], timer: &Timer, fewest_runs: usize, has_zeros: bool) -> Self {
        let mut values = Vec::from_iter(times.iter().map(|&ns| if has_zeros { ns } else { ns.ln() }));
        values.sort_by(f64::total_cmp);
        let (runs, kept) = (values.len(), kept(values.len(), fewest_runs));
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let (mut centre, slowest_kept) = (mean(&values[..kept]), values[kept - 1]);
        values[kept..].fill(slowest_kept);
        let middle = mean(&values);
        let mut variance = values.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / (runs - 1).max(1) as f64;
        // Zero has no logarithm. The mean's is taken instead, whose error is the mean's relative error.
        if has_zeros {
            let mean = centre.max(timer.tick / 2.0);
            (centre, variance) = (mean.ln(), variance / mean.powi(2));
        }
        // Runs that agree to the tick are not therefore known exactly.
        Self {
            runs,
            centre,
            winsorised_variance: variance.max((timer.rounding / centre.exp()).powi(2)),
            is_exact: false,
        }
    }

    pub fn runs(&self) -> usize {
        self.runs
    }

    /// The variance of its centre, and the degrees of freedom. `None` with too few runs.
    pub fn error(&self, fewest: usize) -> Option<(f64, f64)> {
        if self.is_exact {
            Some((0.0, 1.0))
        } else {
            (self.runs >= MIN_RUNS).then(|| self.uncertainty(self.runs, fewest))
        }
    }

    /// The variance of the centre of this many such runs, and its degrees of freedom.
    fn uncertainty(&self, runs: usize, fewest: usize) -> (f64, f64) {
        let (runs, kept) = (runs as f64, kept(runs, fewest) as f64);
        ((runs - 1.0) * self.winsorised_variance / (kept * (kept - 1.0)), kept - 1.0)
    }
}

/// The standard error of a sum of independent parts, from each one's variance and degrees of freedom, and its distribution.
fn error_of(parts: &[(f64, f64)]) -> Option<(f64, StudentsT)> {
    let variance: f64 = parts.iter().map(|part| part.0).sum();
    let freedom = variance.powi(2) / parts.iter().map(|(variance, freedom)| variance * variance / freedom).sum::<f64>();
    // Welch's formula trusts a few runs too much when they happen to agree and another part has many.
    let less = parts.iter().map(|part| part.1).fold(f64::INFINITY, f64::min);
    let freedom = freedom.min(less * parts.iter().map(|part| less / part.1).sum::<f64>());
    Some((variance.sqrt(), StudentsT::new(0.0, 1.0, freedom).ok()?))
}

/// How far such a sum's interval reaches to each side, if it may miss with this chance.
pub fn margin(parts: &[(f64, f64)], risk: f64) -> Option<f64> {
    if parts.iter().all(|part| part.0 == 0.0) {
        return Some(0.0);
    }
    error_of(parts).map(|(error, distribution)| error * distribution.inverse_cdf(1.0 - risk / 2.0))
}

pub struct Estimate {
    pub before: Side,
    pub after: Side,
    /// The chance that the interval misses.
    pub risk: f64,
}

impl Estimate {
    pub fn ratio(&self) -> f64 {
        (self.after.centre - self.before.centre).exp()
    }

    /// The standard error of the ratio's logarithm with so many runs, and its distribution.
    fn error(&self, before_runs: usize, after_runs: usize) -> Option<(f64, StudentsT)> {
        let fewest = before_runs.min(after_runs);
        error_of(&[self.before.uncertainty(before_runs, fewest), self.after.uncertainty(after_runs, fewest)])
    }

    fn has_spread(&self) -> bool {
        self.before.runs.min(self.after.runs) >= MIN_RUNS
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        let fewest = self.before.runs.min(self.after.runs);
        // An interval wider than this says nothing more, and could overflow.
        let factor = margin(&[self.before.error(fewest)?, self.after.error(fewest)?], self.risk)?.min(50.0).exp();
        Some((self.ratio() / factor, self.ratio() * factor))
    }

    /// How many runs a side would probably give a verdict, if the ratio and the spread are as they seem.
    pub fn runs_needed(&self, tolerance: f64) -> Option<usize> {
        const USUAL_RUNS: usize = 10;
        if !self.has_spread() {
            return Some(USUAL_RUNS);
        }
        let change = self.ratio().ln().abs();
        let room = change.max(tolerance.ln_1p() - change);
        let is_enough = |&runs: &usize| {
            self.error(runs, runs).is_some_and(|(error, distribution)| {
                error * (distribution.inverse_cdf(1.0 - self.risk / 2.0) + distribution.inverse_cdf(POWER)) < room
            })
        };
        let fewest = self.before.runs.min(self.after.runs) + 1;
        let round_numbers = [5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200, 300, 500, MAX_SUGGESTED_RUNS];
        round_numbers.into_iter().filter(|&runs| runs >= fewest).find(is_enough)
    }
}
