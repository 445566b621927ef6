//! `not_converged`: R-hat or the effective sample size fails, or many draws diverge. It says whether more draws would do.
//!
//! ```python
//! mu = pm.Normal("mu", 0, 10, shape=2)     # a mixture's components swap places from chain to chain
//! mu = pm.Normal("mu", 0, 10, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])     # mended
//! ```

use ppamltracer_format::evidence::Suspect;

use super::case::{Case, Library, with_code};
use super::finding::{Finding, FindingKind};
use super::ridges::dense_mass_matrix;
use crate::words::{count, counted, harmless, list, r_hat};

/// Above this, the chains disagree too much for their effective samples to be measured.
const PLAIN_DISAGREEMENT: f64 = 1.1;
/// Chance does not give this R-hat where the effective samples are enough.
const LASTING_DISAGREEMENT: f64 = 1.05;
/// A chain that has so many effective samples by itself has settled.
const SETTLED_ESS: f64 = 40.0;
const MANY_DIVERGENCES: f64 = 0.02;
const SHORT_WARM_UP: u64 = 150;
/// Effective samples are themselves estimates, so the draws that we ask for have this margin.
const MARGIN: f64 = 2.0;

/// `cause` is an earlier finding on this fit that would explain it.
pub fn check(case: &Case<'_>, cause: Option<&Finding>) -> Option<Finding> {
    let has_many_divergences = case.divergent_share() >= MANY_DIVERGENCES;
    if case.fit.converged? && (!has_many_divergences || cause.is_some()) {
        return None;
    }
    let limits = case.fit.limits();
    let fails = |it: &&Suspect| it.ess_bulk < limits.ess || it.r_hat.is_none_or(|r_hat| r_hat > limits.r_hat);
    let mut failing = Vec::from_iter(case.evidence.suspects.iter().filter(fails));
    if failing.is_empty() && case.has_failed_to_converge() {
        failing.extend(case.evidence.suspects.first());
    }
    let cause = cause.filter(|cause| cause.kind == FindingKind::Stuck || !has_modes(case));
    let (verdict, remedy) = match cause {
        Some(cause) => {
            ("More draws would be a dear cure.".to_owned(), format!("Mend the finding {} first.", cause.kind.name()))
        }
        None => advice(case, has_many_divergences),
    };
    let place = failing.first().and_then(|worst| case.variable(&worst.element.variable).place);
    let finding = Finding {
        parameters: failing.iter().map(|suspect| suspect.element.variable.clone()).collect(),
        casts_doubt: true,
        is_consequence: cause.is_some(),
        picture: case.evidence.traces.clone(),
        ..case.finding(FindingKind::NotConverged, format!("{} {verdict}", symptom(case, &failing)), remedy, 1.0)
    };
    Some(finding.at(&place))
}

fn symptom(case: &Case<'_>, failing: &[&Suspect]) -> String {
    let Some((worst, others)) = failing.split_first() else {
        return match &case.fit.worst_parameter {
            Some(name) if case.fit.ess_bulk.is_none() => {
                format!("{} has draws that are not finite.", harmless(&name.to_string()))
            }
            _ => {
                format!("{:.0}% of the draws diverged, so the estimates may be biased.", 100.0 * case.divergent_share())
            }
        };
    };
    let others =
        list(others.iter().map(|it| harmless(&it.element.variable))).map(|names| format!("; also failing: {names}"));
    let limits = case.fit.limits();
    let shown_r_hat = r_hat(worst.r_hat.unwrap_or(f64::INFINITY));
    let figures = if worst.ess_bulk < limits.ess {
        let samples = counted(worst.ess_bulk.round() as u64, "effective sample");
        format!("R-hat {shown_r_hat} and {samples}, where {} are needed", count(limits.ess as u64))
    } else {
        format!("R-hat {shown_r_hat}, where {} is the limit", r_hat(limits.r_hat))
    };
    format!(
        "{} has {figures}{}.",
        case.located(&worst.element.label, &worst.element.variable),
        others.unwrap_or_default()
    )
}

fn has_modes(case: &Case<'_>) -> bool {
    case.fit.r_hat > Some(PLAIN_DISAGREEMENT) && case.evidence.lone_chain_ess >= Some(SETTLED_ESS)
}

/// Whether more draws would do, and the remedy.
fn advice(case: &Case<'_>, has_many_divergences: bool) -> (String, String) {
    let (caller, Some((ess, r_hat))) = (case.caller(), case.fit.ess_bulk.zip(case.fit.r_hat)) else {
        return (
            "More draws would not help.".to_owned(),
            "Give it a proper prior, so that it cannot run off.".to_owned(),
        );
    };
    if has_modes(case) {
        let ordering = match case.language() {
            Library::Pymc => Some("pm.Normal(..., transform=pm.distributions.transforms.ordered, initval=INCREASING)"),
            Library::Numpyro => Some("dist.TransformedDistribution(PRIOR, dist.transforms.OrderedTransform())"),
            Library::Stan(_) if !case.language().has_formulas() => Some("ordered[K] NAME;"),
            _ => None,
        };
        let verdict = "Each chain mixes well, but they have settled in different modes, so more draws would not help.";
        let sentence = "Rule out the other modes. If a sign can flip, make one parameter positive; if components can swap places, order them";
        return (verdict.to_owned(), with_code(sentence, ordering.map(str::to_owned)));
    }
    let warm_up = case.fit.chains.iter().filter_map(|chain| chain.warm_up_iterations).min();
    if let Some(warm_up) =
        warm_up.filter(|&it| it < SHORT_WARM_UP && (r_hat > PLAIN_DISAGREEMENT || has_many_divergences))
    {
        let verdict = format!("Its warm-up of {} is too short for more draws to help.", counted(warm_up, "iteration"));
        return (
            verdict,
            with_code(
                "Warm up for longer, and drop those draws",
                caller.call(["tune=1000", "..., num_warmup=1000", "iter_warmup=1000"]),
            ),
        );
    }
    if has_many_divergences {
        let call = caller.call(["target_accept=0.95", "NUTS(model, target_accept_prob=0.95), ...", "adapt_delta=0.95"]);
        let sentence = "Look for a hard edge or a very wide prior in the model. If it has none, take smaller steps";
        return ("More draws would not remove the divergences.".to_owned(), with_code(sentence, call));
    }
    if case.is_cut_off() {
        let verdict = "Most trajectories were cut off at the maximum depth, so more draws would be a dear cure.";
        let sentence = "Centre and scale the predictors. If that is done, let the sampler learn how the parameters depend on \
                        each other";
        return (verdict.to_owned(), with_code(sentence, dense_mass_matrix(case)));
    }
    let limits = case.fit.limits();
    if ess >= limits.ess && r_hat > LASTING_DISAGREEMENT {
        let verdict = "The chains mix well, but disagree on its spread, so more draws may not help.";
        return (
            verdict.to_owned(),
            "Look for heavy tails or a second mode, and rule those out with a tighter prior.".to_owned(),
        );
    }
    let shortfall = (limits.ess / ess).max((r_hat.min(2.0).powi(2) - 1.0) / (limits.r_hat.powi(2) - 1.0));
    let made = case.draws_made().min().unwrap_or(0).max(case.evidence.draws);
    let draws = (MARGIN * shortfall * made as f64 / 500.0).ceil().min(1e9) as u64 * 500;
    let call = caller.call([
        &format!("draws={draws}"),
        &format!("..., num_samples={draws}"),
        &format!("iter_sampling={draws}"),
    ]);
    if r_hat <= PLAIN_DISAGREEMENT {
        return (
            "More draws would do.".to_owned(),
            with_code(&format!("Take about {} draws a chain", count(draws)), call),
        );
    }
    let verdict = "The chains creep, so more draws would do only if they were very many.".to_owned();
    // Thinning loses the total, and leaves the mean.
    let per_draw = case.fit.chains.iter().find_map(|chain| chain.gradients_per_draw);
    match (case.fit.gradients, per_draw) {
        (None, None) if case.language() != Library::Other => {
            (verdict, "Use NUTS for the continuous parameters, and sum the discrete ones out.".to_owned())
        }
        _ => (
            verdict,
            with_code(
                &format!("Tighten the priors of these parameters, or take {} draws a chain or more", count(draws)),
                call,
            ),
        ),
    }
}
