//! Adds up a chain's reports. It reads no clock, and writes nowhere.

use ppamltracer_format::fit::ChainState;

/// The recent pace is taken from two windows, each of this length at least, or of this part of the stage so far.
const LEAST_WINDOW_NS: u64 = 250_000_000;
const WINDOWS_IN_A_STAGE: u64 = 8;
/// A picture marks at most so many of a chain's divergences.
const MAX_DIVERGENT_DRAWS: usize = 10_000;

/// How many iterations a chain is to make.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// Those of warm-up, which come first.
    pub warm_up: u64,
    /// Those after it, before any thinning, if that is known.
    pub draws: Option<u64>,
}

/// What a chain has done since its last report. `None` is for what the sampler does not count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Advance {
    /// If they are of both stages, the stages' times are not known.
    pub iterations: u64,
    /// Evaluations of the gradient in them.
    pub gradients: Option<u64>,
    /// Divergent transitions. Those of warm-up are ignored, so a report on both stages must leave them out.
    pub divergences: Option<u64>,
    /// Trajectories that were cut off at the maximum depth, likewise.
    pub max_depth_draws: Option<u64>,
    /// The latest step size.
    pub step_size: Option<f64>,
    /// The Hamiltonian after a single iteration, for E-BFMI.
    pub energy: Option<f64>,
    /// Their time, if that is not all the time since the last report or the start.
    pub duration_ns: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Window {
    iterations: u64,
    ns: u64,
}

/// The sums for one stage, which start again with the next.
#[derive(Default)]
struct Stage {
    is_warm_up: bool,
    wall_ns: u64,
    gradients: u64,
    iterations_with_gradients: u64,
    earlier: Window,
    latest: Window,
}

/// The sums for E-BFMI: Betancourt, "Diagnosing suboptimal cotangent disintegrations in Hamiltonian Monte Carlo", 2016.
#[derive(Default)]
struct Energies {
    count: f64,
    last: f64,
    mean: f64,
    squared_deviations: f64,
    squared_steps: f64,
}

#[derive(Default)]
pub struct Tally {
    pub state: ChainState,
    /// The ranks after warm-up of those that are known singly, in order.
    pub divergent_draws: Vec<usize>,
    stage: Stage,
    energies: Energies,
    /// Some draws came without the count, so any total would be too low.
    lacks_gradients: bool,
    lacks_divergences: bool,
    /// One report was of both stages.
    lacks_stage_times: bool,
}

fn add(sum: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *sum = Some(sum.unwrap_or(0).saturating_add(more));
    }
}

impl Tally {
    pub fn plan(&mut self, plan: Plan) {
        let state = &mut self.state;
        // A sampler such as emcee says only afterwards that its draws so far were warm-up.
        if plan.warm_up >= state.iterations.unwrap_or(0) && state.sampling_ns.is_some() {
            let sampling_ns = state.sampling_ns.take();
            add(&mut state.warm_up_ns, sampling_ns);
            (state.divergences, state.max_depth_draws, state.e_bfmi) = (None, None, None);
            self.energies = Energies::default();
            self.divergent_draws.clear();
        }
        state.planned_warm_up = Some(plan.warm_up);
        state.planned_iterations = plan.draws.map(|draws| draws.saturating_add(plan.warm_up));
        state.iterations.get_or_insert(0);
    }

    /// `wall_ns` have passed since the last report.
    pub fn advance(&mut self, advance: Advance, wall_ns: u64) {
        let began_warm = self.state.is_warming_up();
        add(&mut self.state.iterations, Some(advance.iterations));
        let has_draws = self.state.iterations > self.state.planned_warm_up;
        self.lacks_stage_times |= began_warm && has_draws;
        let ns = advance.duration_ns.unwrap_or(wall_ns);
        self.add_time(ns, has_draws);
        self.add_counts(advance, ns, has_draws);
        if advance.iterations > 0 {
            self.add_pace(advance, wall_ns.max(ns), has_draws);
        }
        self.state.step_size = advance.step_size.filter(|size| size.is_finite()).or(self.state.step_size);
        if let Some(energy) = advance.energy.filter(|_| has_draws) {
            self.add_energy(energy);
        }
        if has_draws && advance.iterations == 1 && advance.divergences > Some(0) {
            let draws = self.state.iterations.unwrap_or(0) - self.state.planned_warm_up.unwrap_or(0);
            if self.divergent_draws.len() < MAX_DIVERGENT_DRAWS {
                self.divergent_draws.push(draws.saturating_sub(1) as usize);
            }
        }
    }

    pub fn set_divergent_draws(&mut self, draws: &[usize]) {
        self.divergent_draws = draws.iter().copied().take(MAX_DIVERGENT_DRAWS).collect();
        self.divergent_draws.sort_unstable();
    }

    fn add_time(&mut self, ns: u64, has_draws: bool) {
        let state = &mut self.state;
        add(&mut state.sampler_ns, Some(ns));
        if self.lacks_stage_times {
            (state.warm_up_ns, state.sampling_ns) = (None, None);
        } else if has_draws {
            add(&mut state.sampling_ns, Some(ns));
        } else {
            add(&mut state.warm_up_ns, Some(ns));
        }
    }

    fn add_counts(&mut self, advance: Advance, ns: u64, has_draws: bool) {
        let state = &mut self.state;
        if has_draws && advance.iterations > 0 {
            self.lacks_gradients |= advance.gradients.is_none();
            self.lacks_divergences |= advance.divergences.is_none();
        }
        let after_warm_up = |count: Option<u64>| count.map(|count| if has_draws { count } else { 0 });
        add(&mut state.gradients, advance.gradients);
        add(&mut state.gradient_ns, advance.gradients.map(|_| ns));
        add(&mut state.divergences, after_warm_up(advance.divergences));
        add(&mut state.max_depth_draws, after_warm_up(advance.max_depth_draws));
        if self.lacks_gradients {
            (state.gradients, state.gradient_ns) = (None, None);
        }
        if self.lacks_divergences {
            state.divergences = None;
        }
    }

    fn add_pace(&mut self, advance: Advance, wall_ns: u64, has_draws: bool) {
        let stage = &mut self.stage;
        if stage.is_warm_up == has_draws {
            *stage = Stage { is_warm_up: !has_draws, ..Stage::default() };
        }
        if stage.latest.ns >= LEAST_WINDOW_NS.max(stage.wall_ns / WINDOWS_IN_A_STAGE) {
            stage.earlier = std::mem::take(&mut stage.latest);
        }
        stage.wall_ns = stage.wall_ns.saturating_add(wall_ns);
        stage.latest.ns = stage.latest.ns.saturating_add(wall_ns);
        stage.latest.iterations = stage.latest.iterations.saturating_add(advance.iterations);
        let (earlier, latest) = (stage.earlier, stage.latest);
        let recent_iterations = earlier.iterations as f64 + latest.iterations as f64;
        self.state.recent_iteration_ns = Some((earlier.ns as f64 + latest.ns as f64) / recent_iterations);
        if let Some(gradients) = advance.gradients {
            stage.gradients = stage.gradients.saturating_add(gradients);
            stage.iterations_with_gradients = stage.iterations_with_gradients.saturating_add(advance.iterations);
        }
        let counted = Some(stage.iterations_with_gradients).filter(|&iterations| iterations > 0);
        self.state.gradients_per_draw = counted.map(|iterations| stage.gradients as f64 / iterations as f64);
    }

    /// For a draw after warm-up.
    pub fn add_energy(&mut self, energy: f64) {
        let sums = &mut self.energies;
        if sums.count > 0.0 {
            sums.squared_steps += (energy - sums.last).powi(2);
        }
        // Welford's update, since energies are often far from zero.
        let deviation = energy - sums.mean;
        sums.count += 1.0;
        sums.mean += deviation / sums.count;
        sums.squared_deviations += deviation * (energy - sums.mean);
        sums.last = energy;
        self.state.e_bfmi = Some(sums.squared_steps / sums.squared_deviations).filter(|ratio| ratio.is_finite());
    }

    /// Puts the sampler's own times in place of ours.
    pub fn set_times(&mut self, warm_up_ns: u64, sampling_ns: u64, counts_warm_up: bool) {
        let (state, both_ns) = (&mut self.state, warm_up_ns.saturating_add(sampling_ns));
        state.warm_up_ns = Some(warm_up_ns);
        state.sampling_ns = Some(sampling_ns);
        state.sampler_ns = Some(both_ns);
        state.gradient_ns = state.gradients.map(|_| if counts_warm_up { both_ns } else { sampling_ns });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(warm_up: u64, draws: u64) -> Tally {
        let mut tally = Tally::default();
        tally.plan(Plan { warm_up, draws: Some(draws) });
        tally
    }

    fn counted(iterations: u64, gradients: u64, divergences: u64) -> Advance {
        Advance { iterations, gradients: Some(gradients), divergences: Some(divergences), ..Advance::default() }
    }

    #[test]
    fn each_stage_has_its_own_time_and_only_draws_diverge() {
        let mut tally = planned(10, 20);
        tally.advance(counted(10, 500, 4), 70);
        tally.advance(counted(20, 60, 3), 30);
        let state = tally.state;
        assert_eq!((state.warm_up_ns, state.sampling_ns, state.sampler_ns), (Some(70), Some(30), Some(100)));
        assert_eq!((state.gradients, state.divergences, state.gradients_per_draw), (Some(560), Some(3), Some(3.0)));
        assert!(state.is_complete());
    }

    #[test]
    fn a_report_on_both_stages_leaves_their_times_unknown() {
        let mut tally = planned(10, 20);
        tally.advance(counted(5, 1, 0), 10);
        tally.advance(counted(25, 1, 2), 90);
        let state = tally.state;
        assert_eq!((state.warm_up_ns, state.sampling_ns, state.sampler_ns), (None, None, Some(100)));
    }

    #[test]
    fn draws_without_counts_leave_no_total() {
        let mut tally = planned(10, 20);
        tally.advance(counted(10, 500, 0), 1);
        tally.advance(Advance { iterations: 10, ..Advance::default() }, 1);
        tally.advance(counted(10, 30, 1), 1);
        assert_eq!((tally.state.gradients, tally.state.divergences), (None, None));
    }

    #[test]
    fn draws_that_are_declared_warm_up_take_their_time_along() {
        let mut tally = planned(0, 10);
        tally.advance(counted(10, 10, 2), 40);
        tally.plan(Plan { warm_up: 10, draws: Some(5) });
        tally.advance(counted(5, 5, 1), 20);
        let state = tally.state;
        assert_eq!((state.warm_up_ns, state.sampling_ns, state.divergences), (Some(40), Some(20), Some(1)));
    }

    #[test]
    fn the_recent_pace_forgets_a_slow_start() {
        let mut tally = planned(0, 1000);
        for ns in [100_000_000; 100].into_iter().chain([10_000_000; 900]) {
            tally.advance(counted(1, 1, 0), ns);
        }
        assert_eq!(tally.state.recent_iteration_ns, Some(1e7));
    }

    #[test]
    fn e_bfmi_is_the_squared_steps_over_the_squared_deviations() {
        let mut tally = planned(0, 4);
        [1.0, 3.0, 2.0, 6.0].into_iter().for_each(|energy| tally.add_energy(1e9 + energy));
        assert!((tally.state.e_bfmi.unwrap() - 21.0 / 14.0).abs() < 1e-6);
    }
}
