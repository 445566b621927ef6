//! `short_of_cores`: the chains' threads are more than the cores, and get in each other's way.
//!
//! ```sh
//! python model.py                            # slow: a chain on each core, and each has a thread for every core
//! OPENBLAS_NUM_THREADS=1 python model.py     # mended
//! ```
//!
//! A few chains of one thread each lose nothing by sharing a core, so those are not told of.

use super::case::{Case, Library, SECOND, with_code};
use super::finding::{Finding, FindingKind};
use crate::words::{counted, rough};

const LEAST_NS: u64 = 2 * SECOND;
/// So many more threads than cores, and than chains, are not the odd progress bar.
const EXTRA_THREADS: f64 = 0.75;
const THREADS_A_CHAIN: f64 = 1.4;
/// Threads that work in step lose far more than their waits, once they are runnable for so many times as long as they run.
const CROWDED_THREADS: f64 = 1.5;
const CROWDED_CHAINS_A_CORE: f64 = 2.5;
const USUAL_CHAINS: usize = 4;

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let (load, at_once) =
        (case.evidence.load.filter(|load| load.cores > 0 && case.line_ns >= LEAST_NS)?, case.chains_at_once());
    let cores = f64::from(load.cores);
    let chains = at_once * case.run.fits_at_once.max(1.0);
    // The threads that were counted are all those of this fit's process.
    let threads = load.threads.map_or(chains, |threads| threads * case.run.processes_at_once.max(1.0));
    let on_cores = format!("on {}", counted(load.cores.into(), "core"));
    let has_threads = threads >= THREADS_A_CHAIN * chains && !runs_on_jax(case);
    let is_stan = matches!(case.caller(), Library::Stan(_));
    let lost_to_own_threads = 1.0 - cores / threads;
    let (message, remedy, lost) = if has_threads && threads >= cores + EXTRA_THREADS {
        let running = counted(chains.round() as u64, "chain");
        (
            format!(
                "{running} at a time kept {} threads busy {on_cores}, so they waited for each other.",
                rough(threads)
            ),
            one_thread(case),
            lost_to_own_threads,
        )
    } else if let Some(crowding) = load.crowding.filter(|&it| has_threads && it >= CROWDED_THREADS && !is_stan) {
        let lost = 1.0 - 1.0 / crowding;
        let message = format!(
            "Each chain kept {} threads busy, and other work held them off the cores {:.0}% of the time, so they waited \
             for each other.",
            rough(threads / chains),
            100.0 * lost
        );
        (message, one_thread(case), lost)
    } else if chains >= CROWDED_CHAINS_A_CORE * cores && threads >= 2.0 * cores {
        (
            format!(
                "{} chains ran at once {on_cores}, so each ran at {:.0}% of its speed.",
                rough(chains),
                100.0 * cores / chains
            ),
            fewer_chains(case, load.cores),
            lost_to_own_threads,
        )
    } else {
        return None;
    };
    Some(case.finding(FindingKind::ShortOfCores, message, remedy, lost))
}

/// PyMC's `blas_cores` does nothing for workers that are forked, as they are on Linux.
fn one_thread(case: &Case<'_>) -> String {
    match case.caller() {
        Library::Stan(front) => with_code("Give each chain one thread", [front.call("threads_per_chain=1")]),
        _ => with_code(
            "Give each chain one thread for its linear algebra, before Python starts",
            ["export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1".to_owned()],
        ),
    }
}

/// XLA's threads are one pool for all chains, which no setting is sure to shrink.
fn runs_on_jax(case: &Case<'_>) -> bool {
    case.fit.library.as_ref().is_some_and(|library| matches!(library.as_bytes(), b"numpyro" | b"blackjax"))
}

fn fewer_chains(case: &Case<'_>, cores: u32) -> String {
    let (chains, enough) = (case.fit.chains.len(), USUAL_CHAINS.max(cores as usize));
    if chains <= enough {
        return "Give the run a core for each chain that it runs at once, or run fewer at once.".to_owned();
    }
    let draws = case.evidence.draws.saturating_mul(chains as u64) / enough as u64;
    let call = case.caller().call([
        &format!("chains={enough}, cores={cores}, draws={draws}"),
        &format!("..., num_chains={enough}, num_samples={draws}"),
        &format!("chains={enough}, parallel_chains={cores}, iter_sampling={draws}"),
    ]);
    with_code("Take the same draws from fewer chains, which saves the others' warm-up", call)
}
