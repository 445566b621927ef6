//! `dear_gradient`: the sampler moves well, but each gradient does much work.
//!
//! ```python
//! pm.Bernoulli("y", logit_p=b[group], observed=y)                # 200,000 rows for 20 groups
//! pm.Binomial("y", n=trials, logit_p=b, observed=successes)      # mended
//! ```

use super::case::{Case, Front, Library, SECOND};
use super::finding::{Finding, FindingKind};
use crate::words::{count, duration, rough};

/// Up to the sum of these, a gradient's time may be mostly the sampler's own.
const ORDINARY_NS: f64 = 200_000.0;
const ORDINARY_NS_A_PARAMETER: f64 = 100.0;
const LEAST_NS: u64 = 3 * SECOND / 2;
const LEAST_SHARE: f64 = 0.15;
/// Above this R-hat, the geometry cannot be called sound.
const MAX_R_HAT: f64 = 1.1;

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let ns = case.fit.sample_cost?.ns_per_gradient?;
    // A chain that waits for a core has dear gradients on the clock only.
    let crowding = case.evidence.load.and_then(|load| load.crowding).unwrap_or(1.0);
    let ordinary_ns = crowding * (ORDINARY_NS + ORDINARY_NS_A_PARAMETER * case.evidence.free_parameters as f64);
    let matters = case.line_ns >= LEAST_NS && case.run.share(case.line_ns) >= LEAST_SHARE;
    if ns <= ordinary_ns || !matters || case.evidence.has_discrete || case.fit.r_hat > Some(MAX_R_HAT) {
        return None;
    }
    let largest = case.evidence.variables.iter().find(|variable| variable.is_observed);
    let data = largest.map(|it| {
        format!(
            " The largest data are {}, with {} values.",
            case.located(&it.name, &it.name),
            count(it.shape.iter().product::<usize>() as u64)
        )
    });
    let message = format!(
        "The time goes into the model itself: a gradient takes {}, and a draw needs {} of them.{}",
        duration(ns as u64),
        rough(case.fit.sample_cost?.gradients_per_draw?),
        data.unwrap_or_default(),
    );
    let finder = match case.language() {
        Library::Pymc | Library::Numpyro => " `ppamltracer run --auto=variables` shows which term is dear.",
        Library::Stan(Front::Brms) => " With spare cores, `threads = threading(2)` shares each gradient between two.",
        Library::Stan(Front::Rstanarm) => "",
        Library::Stan(_) => " Stan's `profile` blocks show which part is dear.",
        _ => "",
    };
    let remedy = format!(
        "Give the gradient less to do: count repeated rows once, as a binomial or by sufficient statistics; compute what needs no \
         parameter before the model; approximate a large Gaussian process.{finder}"
    );
    let mut finding = case.finding(FindingKind::DearGradient, message, remedy, 1.0 - ordinary_ns / ns);
    finding.parameters.extend(largest.map(|variable| variable.name.clone()));
    Some(finding.at(&largest.and_then(|variable| variable.place.clone())))
}
