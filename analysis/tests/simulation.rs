//! How often a comparison is wrong, in seeded simulations with 20 phases.

use fastrand::Rng;
use ppamltracer_analysis::{Comparison, Growth, LOOKS, Name, Observation, Rules, Run, Verdict, is_time_to_look};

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

const STUDIES: usize = 1000;

/// Variants that take turns in a new order each round, on a machine that grows slower and also wanders.
struct Machine {
    random: Rng,
    slowness: f64,
    runs: Vec<Vec<Observation>>,
}

impl Machine {
    fn new(seed: usize, variants: usize) -> Self {
        Self { random: Rng::with_seed(seed as u64), slowness: 1.0, runs: vec![Vec::new(); variants] }
    }

    fn round(&mut self, truth: impl Fn(usize, usize) -> f64) {
        let mut order = Vec::from_iter(0..self.runs.len());
        self.random.shuffle(&mut order);
        for variant in order {
            self.slowness *= 1.0002 + 0.004 * (self.random.f64() - 0.5);
            let slowness = self.slowness;
            self.runs[variant]
                .push((&run(&mut self.random, Noise::Skewed, |phase| slowness * truth(variant, phase))).into());
        }
    }

    fn compare(&self, looks: usize) -> Vec<Comparison> {
        let mut rules = Rules::new(0.0);
        (rules.variants, rules.looks) = (self.runs.len() - 1, looks);
        self.runs[1..].iter().map(|runs| Comparison::between(&self.runs[0], runs, rules)).collect()
    }
}

/// The share of studies of five variants in which some interval misses the truth, and their mean number of rounds. With a
/// `width`, they run until that, or else for 10 rounds.
fn misses(width: Option<f64>, truth: impl Fn(usize) -> f64) -> (f64, f64) {
    const MAX_ROUNDS: usize = 50;
    let (mut missed, mut rounds) = (0, 0);
    for seed in 0..STUDIES {
        let mut machine = Machine::new(seed, 5);
        let comparisons = (1..).find_map(|round| {
            machine.round(|variant, _| truth(variant));
            rounds += 1;
            let Some(width) = width else { return (round == 10).then(|| machine.compare(1)) };
            let is_narrow =
                |all: &Vec<Comparison>| all.iter().all(|it| it.widest().is_some_and(|(_, reach)| reach <= width));
            (is_time_to_look(round) || round == MAX_ROUNDS)
                .then(|| machine.compare(LOOKS))
                .filter(|it| round == MAX_ROUNDS || is_narrow(it))
        });
        let covers = |(comparison, variant): (&Comparison, usize)| {
            comparison.changes().all(|it| it.low <= Some(truth(variant)) && Some(truth(variant)) <= it.high)
        };
        missed += usize::from(!comparisons.unwrap().iter().zip(1..).all(covers));
    }
    (missed as f64 / STUDIES as f64, rounds as f64 / STUDIES as f64)
}

#[test]
#[ignore = "takes a minute"]
fn five_equal_variants_seldom_raise_an_alarm_and_intervals_cover_the_truth() {
    for width in [None, Some(0.1), Some(0.06)] {
        let ((alarms, rounds), (uncovered, _)) =
            (misses(width, |_| 1.0), misses(width, |variant| 1.0 + 0.1 * variant as f64));
        println!("until {width:?}, {rounds} rounds: {alarms} false alarms, {uncovered} with an interval that misses");
        assert!(alarms <= 0.05 && uncovered <= 0.05);
    }
}

#[test]
#[ignore = "takes a minute"]
fn the_intervals_of_exponents_cover_the_truth_and_a_power_law_is_seldom_denied() {
    let (values, exponent) = ([1.0, 3.0, 10.0, 100.0], |phase: usize| (phase % 5) as f64 / 2.0);
    let (mut missed, mut denied) = (0, 0);
    for seed in 0..STUDIES {
        let mut machine = Machine::new(seed, values.len());
        (0..10).for_each(|_| machine.round(|variant, phase| f64::powf(values[variant], exponent(phase))));
        let growth = Growth::of(&values, &Vec::from_iter(machine.runs.iter().map(Vec::as_slice)), 1, 1);
        let truth = |name: &Name| Some(exponent(name.to_string().parse().unwrap()));
        missed += usize::from(growth.phases.iter().any(|it| it.low > truth(&it.name) || it.high < truth(&it.name)));
        denied += usize::from(growth.phases.iter().any(|it| it.fits != Some(true)));
        assert_eq!(growth.wall.fits, Some(false));
    }
    println!("of {STUDIES} studies, {missed} have an exponent outside its interval, and {denied} deny a power law");
    assert!(missed * 20 <= STUDIES && denied * 20 <= STUDIES);
}
