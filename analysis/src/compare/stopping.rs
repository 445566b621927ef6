//! Running until the intervals are narrow. Each look at them takes an equal part of the risk, so they hold at whichever
//! look the runs stop.

/// The looks that share the risk: those after the numbers of runs below, and one when the time is up.
pub const LOOKS: usize = RUNS_AT_LOOKS.len() + 1;

const RUNS_AT_LOOKS: [usize; 15] = [5, 10, 15, 20, 30, 45, 65, 100, 150, 225, 350, 500, 750, 1250, 2000];

/// Whether the intervals may be looked at after so many runs of each variant.
pub fn is_time_to_look(runs: usize) -> bool {
    RUNS_AT_LOOKS.contains(&runs)
}
