//! `correlation`: the posterior is a narrow ridge, so each step must be short and each trajectory long.
//!
//! ```python
//! mu = a + b * year                     # slow: a and b trade off
//! mu = a + b * (year - year.mean())     # mended
//! ```
//!
//! The other causes are non-centring where the data are strong, predictors that are nearly the same, and parameters that the
//! data cannot tell apart. Each has a remedy that would do nothing for the others.

use ppamltracer_format::evidence::{Element, LONG_TRAJECTORY, Ridge, RidgeKind, Squeeze, Variable};

use super::case::{Case, Library, with_code};
use super::finding::{Finding, FindingKind};
use super::ridges::explain;
use super::spelling::{declaration, dimensions, identifier, in_pymc, scale_of};
use crate::words::{count, counted, harmless};

/// What a round posterior of a few dimensions takes.
const SHORT_TRAJECTORY: f64 = 4.0;
const NARROW_RATIO: f64 = 15.0;
/// A ridge explains trajectories that have up to so many steps for each unit of its ratio.
const STEPS_A_RATIO: f64 = 10.0;
/// From here the data say ten times as much of an element as its prior does, and centring surely helps.
const STRONG_CORRELATION: f64 = 0.93;
const MANY_DRAWS_A_SAMPLE: f64 = 10.0;
const FEW_DIVERGENCES: f64 = 0.02;
const MANY_GRADIENTS_A_SAMPLE: f64 = 150.0;

/// `funnels` are this fit's. Their groups lie on ridges too, which their own remedy removes.
pub fn check(case: &Case<'_>, funnels: &[Finding]) -> Option<Finding> {
    let steps = case.trajectory_steps()?;
    let non_centred = case.evidence.squeezes.iter().find(|squeeze| is_needless(case, squeeze, steps));
    let is_in_funnel = |it: &Element| funnels.iter().any(|funnel| funnel.parameters.contains(&it.variable));
    let ridge =
        case.evidence.ridge.as_ref().filter(|it| is_slowing(case, it, steps) && !it.pair.iter().any(is_in_funnel));
    let finding = match (non_centred, ridge) {
        (Some(squeeze), ridge) if ridge.is_none_or(|ridge| is_due_to(ridge, squeeze)) => {
            needless_non_centring(case, squeeze, steps)
        }
        (_, ridge) => along_a_ridge(case, ridge?, steps),
    };
    Some(Finding { casts_doubt: case.has_failed_to_converge(), ..finding })
}

fn is_needless(case: &Case<'_>, squeeze: &Squeeze, steps: f64) -> bool {
    let is_slow = steps * case.draws() / squeeze.scale_ess >= MANY_GRADIENTS_A_SAMPLE;
    squeeze.is_standardised && -squeeze.correlation >= STRONG_CORRELATION && is_slow
}

/// Where a ridge is narrow in many directions, trajectories turn early, and the chain creeps along it instead.
fn is_slowing(case: &Case<'_>, ridge: &Ridge, steps: f64) -> bool {
    let creeps = case.evidence.suspects.first().is_some_and(|worst| {
        ridge.members.contains(&worst.element.variable) && case.draws() / worst.ess_bulk >= MANY_DRAWS_A_SAMPLE
    });
    // Chains that are cut off see only a piece of the ridge, so one that the data explain need not be as long.
    if case.is_cut_off() && matches!(ridge.kind, RidgeKind::Uncentred(_) | RidgeKind::Collinear { .. }) {
        ridge.ratio >= NARROW_RATIO
    } else if steps >= LONG_TRAJECTORY {
        ridge.ratio >= NARROW_RATIO.max(steps / STEPS_A_RATIO)
    } else {
        // A chain that has hardly moved looks like a ridge whatever the posterior, and so must not count.
        creeps
            && ridge.ratio >= 2.0 * NARROW_RATIO
            && case.divergent_share() < FEW_DIVERGENCES
            && steps >= SHORT_TRAJECTORY
    }
}

fn is_due_to(ridge: &Ridge, squeeze: &Squeeze) -> bool {
    let group = &squeeze.group.variable;
    let is_unexplained = matches!(ridge.kind, RidgeKind::Linear { .. } | RidgeKind::Product);
    ridge.pair.iter().any(|element| element.variable == *group) || (is_unexplained && ridge.members.contains(group))
}

fn saved_share(steps: f64) -> f64 {
    (1.0 - SHORT_TRAJECTORY / steps).max(0.8)
}

fn needless_non_centring(case: &Case<'_>, squeeze: &Squeeze, steps: f64) -> Finding {
    let Squeeze { group, scale, location, .. } = squeeze;
    let scale_name = harmless(&scale.label);
    let message = format!(
        "{} is non-centred, but the data pin down each effect, so it can only move against {scale_name} (correlation \
         {:.2}). {} draws gave {} of {scale_name}.",
        case.located(&group.label, &group.variable),
        squeeze.correlation,
        count(case.draws() as u64),
        counted(squeeze.scale_ess.round() as u64, "effective sample"),
    );
    let variable = case.variable(&group.variable);
    let location_variable = location.iter().filter_map(|label| label.split('[').next()).map(str::to_owned);
    Finding {
        parameters: [group.variable.clone(), scale.variable.clone()].into_iter().chain(location_variable).collect(),
        picture: squeeze.picture.clone(),
        ..case.finding(FindingKind::Correlation, message, centring(case, &variable, squeeze), saved_share(steps))
    }
    .at(&variable.place)
}

fn centring(case: &Case<'_>, group: &Variable, squeeze: &Squeeze) -> String {
    let location = &squeeze.location;
    let (scale, mean) = (scale_of(squeeze), location.as_deref().unwrap_or("0"));
    let sum = location.as_ref().map(|location| format!("{location} + ")).unwrap_or_default();
    let sentence = harmless(&format!("Centre it. Drop {0}, and in place of {sum}{scale} * {0} use", group.name));
    let stem =
        ["_raw", "_offset", "_z", "_tilde", "_decentered"].iter().find_map(|ending| group.name.strip_suffix(ending));
    let name = stem.map_or_else(|| format!("{}_effects", group.name), str::to_owned);
    let is_normal = group.family.as_deref().is_none_or(|family| family == "Normal");
    let code = match case.language() {
        formula if formula.has_formulas() => {
            return "The formula's group-level terms are always non-centred. With so much data in each group, ordinary \
                    coefficients do nearly as well, as in y ~ 0 + GROUP; otherwise centre them in the Stan code."
                .to_owned();
        }
        Library::Stan(_) => format!("{name} ~ normal({mean}, {scale});"),
        Library::Numpyro if group.name.ends_with("_decentered") => {
            return format!("Centre it: remove the LocScaleReparam of {}.", harmless(&name));
        }
        Library::Pymc if is_normal => {
            let written = in_pymc(group);
            format!(
                "{} = {}",
                identifier(&name),
                declaration(&written.callee, &name, &[mean.to_owned(), scale.to_owned()], &written)
            )
        }
        Library::Numpyro if is_normal => {
            format!(
                "{} = numpyro.sample({name:?}, dist.Normal({mean}, {scale}).expand([{}]))",
                identifier(&name),
                dimensions(group)
            )
        }
        _ => format!("{name} ~ {}({mean}, {scale})", group.family.as_deref().unwrap_or("normal")),
    };
    with_code(&sentence, [code])
}

fn along_a_ridge(case: &Case<'_>, ridge: &Ridge, steps: f64) -> Finding {
    let (message, remedy) = explain(case, ridge, steps);
    Finding {
        parameters: ridge.members.clone(),
        picture: ridge.picture.clone(),
        ..case.finding(FindingKind::Correlation, message, remedy, saved_share(steps))
    }
    .at(&case.variable(&ridge.pair[1].variable).place)
}
