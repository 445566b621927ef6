//! How often a comparison is wrong, in seeded simulations of 10 runs a side with 20 phases.

use fastrand::Rng;
use ppamltracer_analysis::{Comparison, Name, Run, Verdict};

const TRIALS: usize = 2000;
const PHASES: usize = 20;

/// Each has a standard deviation of 5%.
#[derive(Clone, Copy, Debug)]
enum Noise {
    Normal,
    /// Exponential: runs are only ever delayed.
    Skewed,
}

fn run(random: &mut Rng, noise: Noise, slowness: impl Fn(usize) -> f64) -> Run {
    let mut total = |phase: usize| {
        let exponential = -(1.0 - random.f64()).ln();
        let deviation = match noise {
            Noise::Normal => (2.0 * exponential).sqrt() * (std::f64::consts::TAU * random.f64()).cos(),
            Noise::Skewed => exponential - 1.0,
        };
        (1e7 * (phase + 1) as f64 * slowness(phase) * (1.0 + 0.05 * deviation)) as u64
    };
    let phases: Vec<_> = (0..PHASES).map(|phase| (Name::new(phase.to_string()), (100, total(phase)))).collect();
    Run {
        tick_ns: 1000.0,
        wall_ns: phases.iter().map(|(_, (_, total))| total).sum(),
        phases: phases.into_iter().collect(),
    }
}

/// The share of comparisons for which `is_counted` holds. Phase 0 changes by `ratio`, and with
/// `outlier`, one run of that side takes 2.5 times as long.
fn rate(
    noise: Noise,
    outlier: Option<usize>,
    runs: [usize; 2],
    ratio: f64,
    is_counted: impl Fn(&Comparison) -> bool,
) -> f64 {
    let mut random = Rng::with_seed(2014);
    let mut trial = || {
        let [before, after] = [0, 1].map(|side| {
            let slowness = |run: usize, phase: usize| {
                (if (side, phase) == (1, 0) { ratio } else { 1.0 })
                    * if (Some(side), run) == (outlier, 0) { 2.5 } else { 1.0 }
            };
            Vec::from_iter((0..runs[side]).map(|index| run(&mut random, noise, |phase| slowness(index, phase))))
        });
        Comparison::of(&before, &after, 0.05)
    };
    (0..TRIALS).filter(|_| is_counted(&trial())).count() as f64 / TRIALS as f64
}

fn first_phase(comparison: &Comparison) -> &ppamltracer_analysis::Change {
    comparison.phases.iter().find(|change| change.name == Name::new("0")).unwrap()
}

fn flags_any(comparison: &Comparison) -> bool {
    comparison
        .phases
        .iter()
        .chain([&comparison.wall])
        .any(|change| matches!(change.verdict, Verdict::Faster | Verdict::Slower))
}

#[test]
fn false_alarms_are_rare_and_a_slowdown_of_a_fifth_is_found() {
    let mut is_met = true;
    for noise in [Noise::Normal, Noise::Skewed] {
        for outlier in [None, Some(0), Some(1)] {
            let alarms = rate(noise, outlier, [10, 10], 1.0, flags_any);
            let found =
                rate(noise, outlier, [10, 10], 1.2, |comparison| first_phase(comparison).verdict == Verdict::Slower);
            println!("{noise:?} noise, outlier on side {outlier:?}: {alarms} false alarms, {found} found");
            is_met &= alarms <= 0.05 && found >= 0.95;
        }
    }
    assert!(is_met);
}

#[test]
fn few_or_unequal_runs_raise_no_more_false_alarms() {
    for runs in [[2, 2], [3, 3], [4, 4], [5, 5], [8, 8], [4, 10], [9, 40]] {
        let alarms = rate(Noise::Normal, None, runs, 1.0, flags_any);
        println!("{runs:?} runs: {alarms} false alarms");
        assert!(alarms <= 0.05);
    }
}

#[test]
fn the_suggested_number_of_runs_usually_gives_a_verdict() {
    let mut random = Rng::with_seed(1);
    let mut compare = |runs: usize| {
        let [before, after] =
            [1.0, 1.08].map(|ratio| Vec::from_iter((0..runs).map(|_| run(&mut random, Noise::Normal, |_| ratio))));
        Comparison::of(&before, &after, 0.05)
    };
    let suggestions: Vec<usize> = (0..200).filter_map(|_| first_phase(&compare(6)).runs_needed).collect();
    let decided = suggestions.iter().filter(|&&runs| first_phase(&compare(runs)).verdict == Verdict::Slower).count();
    assert!(suggestions.len() > 150 && decided * 3 > suggestions.len() * 2, "{decided} of {}", suggestions.len());
}
