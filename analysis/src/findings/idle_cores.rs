//! `idle_cores`: the chains run one after another, though the process may use more cores.
//!
//! ```python
//! pm.sample(chains=4, cores=1)     # slow
//! pm.sample(chains=4, cores=4)     # mended
//! ```

use super::case::{Case, Front, Library, SECOND, with_code};
use super::finding::{Finding, FindingKind};
use crate::words::{counted, duration, rough};

const LEAST_SAVED_NS: f64 = SECOND as f64;
const LEAST_SHARE: f64 = 0.1;
/// Chains of uneven lengths leave cores idle at the end too, and nothing can be done about that.
const MOST_USED: f64 = 0.65;

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let (load, chains, at_once) = (case.evidence.load?, case.fit.chains.len(), case.chains_at_once());
    let usable = chains.min(load.cores as usize);
    let used = load.threads.unwrap_or(at_once).max(at_once) / usable as f64;
    let saved_ns = (1.0 - used) * case.line_ns as f64;
    let matters = saved_ns >= LEAST_SAVED_NS && case.run.share(saved_ns as u64) >= LEAST_SHARE;
    if used > MOST_USED || !matters || case.fit.has_chains_in_step || most_at_once(case) >= usable || has_company(case)
    {
        return None;
    }
    let how = if at_once < 1.2 { "one after another".to_owned() } else { format!("{} at a time", rough(at_once)) };
    let message = format!(
        "The {chains} chains ran {how}, for {}, though the run may use {}.",
        duration(case.sampling_ns()),
        counted(load.cores.into(), "core"),
    );
    let code = match case.caller() {
        Library::Numpyro => vec![
            format!("numpyro.set_host_device_count({chains})  # first of all, before JAX computes anything"),
            "MCMC(..., chain_method=\"parallel\")".to_owned(),
        ],
        Library::Stan(Front::CmdStan) => {
            vec![format!(
                "for i in $(seq {chains}); do ./MODEL sample ... id=$i output file=output_$i.csv & done; wait"
            )]
        }
        library => Vec::from_iter(library.call([&format!("cores={usable}"), "", &format!("parallel_chains={usable}")])),
    };
    Some(case.finding(FindingKind::IdleCores, message, with_code("Run them side by side", code), 1.0 - used))
}

/// The most chains that have run together.
fn most_at_once(case: &Case<'_>) -> usize {
    // The ends of a stretch are not exact, so a tenth of it is cut from each.
    let ends = case
        .fit
        .stretches
        .iter()
        .flat_map(|&(start, end)| [(start + (end - start) / 10, 1), (end - (end - start) / 10, -1)]);
    let mut ends = Vec::from_iter(ends);
    ends.sort_unstable();
    let running = ends.into_iter().scan(0, |running: &mut isize, (_, change)| {
        *running += change;
        Some(*running)
    });
    running.max().unwrap_or(0) as usize
}

/// Whether fits have run side by side, as in a pool, and so have used the other cores.
fn has_company(case: &Case<'_>) -> bool {
    case.run.fits_at_once > 1.2
}
