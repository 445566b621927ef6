//! `slow_fallback`: each evaluation of the model leaves compiled code for Python.
//!
//! ```python
//! mu = Logistic()(a * x)           # an Op that has only `perform`
//! mu = pm.math.sigmoid(a * x)      # mended
//! ```

use ppamltracer_format::evidence::{Fallback, FallbackKind};

use super::case::{Case, Library, SECOND, in_brackets};
use super::finding::{Finding, FindingKind};
use crate::words::{duration, harmless};

const LEAST_NS: u64 = SECOND / 2;
/// A gradient that is quicker than this cannot have been through Python and back. The compiler has dropped that part.
const LEAST_GRADIENT_NS: f64 = 5000.0;

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let Fallback { name, kind, place } = case.evidence.fallbacks.first().filter(|_| case.line_ns >= LEAST_NS)?;
    if case.fit.sample_cost.and_then(|cost| cost.ns_per_gradient).is_some_and(|ns| ns < LEAST_GRADIENT_NS) {
        return None;
    }
    let name = harmless(name);
    let (cause, remedy) = match kind {
        FallbackKind::Operation => (
            format!(
                "{name}{} has only Python code, so each evaluation of the model leaves compiled code",
                in_brackets(place)
            ),
            format!("Write {name} with pm.math or pytensor.tensor, which also gives its gradient."),
        ),
        FallbackKind::Callback => (
            format!(
                "{name}{} calls back into Python, so each evaluation of the model leaves compiled code",
                in_brackets(place)
            ),
            "Write that part with jax.numpy and jax.scipy. If it only prints or logs, remove it.".to_owned(),
        ),
        FallbackKind::Interpreter => (
            format!("The whole model runs in Python, because {name}"),
            match case.language() {
                Library::Numpyro => "Turn that off.".to_owned(),
                _ => "Leave PyTensor's mode, linker and cxx at their defaults, and install g++ if it is missing."
                    .to_owned(),
            },
        ),
    };
    let pace = case.fit.sample_cost.map(|cost| match cost.ns_per_gradient {
        Some(ns) => format!(": a gradient takes {}", duration(ns as u64)),
        None => format!(": a draw takes {}, with no gradient to guide it", duration(cost.ns_per_draw as u64)),
    });
    let message = format!("{cause}{}.", pace.unwrap_or_default());
    Some(case.finding(FindingKind::SlowFallback, message, remedy, 0.9).at(place))
}
