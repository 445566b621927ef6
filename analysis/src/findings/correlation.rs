//! `correlation`: the posterior is a narrow ridge, so each step must be short and each trajectory long.
//!
//! ```python
//! mu = a + b * year                     # slow: a and b trade off
//! mu = a + b * (year - year.mean())     # mended
//! ```
//!
//! The other causes are non-centring where the data are strong, predictors that are nearly the same, and parameters that the
//! data cannot tell apart. Each has a remedy that would do nothing for the others.

use ppamltracer_format::evidence::{Element, Predictor, Ridge, RidgeKind, Squeeze, Variable};

use super::case::{Case, Library, with_code};
use super::finding::{Finding, FindingKind};
use super::spelling::{declaration, dimensions, identifier, in_pymc, prefix};
use crate::words::{count, counted, harmless, number, rough};

const LONG_TRAJECTORY: f64 = 20.0;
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
    let steps = case.gradients_per_draw()?;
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
    if steps >= LONG_TRAJECTORY {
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
    let message = format!(
        "{} is non-centred, but the data fix each of its effects, so it must move against {} (correlation {:.2}), and the \
         sampler creeps: {} draws gave {} of it.",
        case.located(&group.label, &group.variable),
        harmless(&scale.label),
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

fn centring(case: &Case<'_>, group: &Variable, Squeeze { scale, location, .. }: &Squeeze) -> String {
    let (scale, mean) = (&scale.label, location.as_deref().unwrap_or("0"));
    let sum = location.as_ref().map(|location| format!("{location} + ")).unwrap_or_default();
    let sentence = harmless(&format!("Centre it. In place of {sum}{scale} * {}, use", group.name));
    let stem =
        ["_raw", "_offset", "_z", "_tilde", "_decentered"].iter().find_map(|ending| group.name.strip_suffix(ending));
    let name = stem.map_or_else(|| format!("{}_centred", group.name), str::to_owned);
    let is_normal = group.family.as_deref().is_none_or(|family| family == "Normal");
    let code = match case.language() {
        Library::Numpyro if group.name.ends_with("_decentered") => {
            return format!("Centre it: remove the LocScaleReparam of {}.", harmless(&name));
        }
        Library::Pymc if is_normal => {
            let written = in_pymc(group);
            format!(
                "{} = {}",
                identifier(&name),
                declaration(&written.callee, &name, &[mean.to_owned(), scale.clone()], &written)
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
    let [one, other] = ridge.pair.each_ref().map(|it| harmless(&it.label));
    let (cause, remedy) = match &ridge.kind {
        RidgeKind::Uncentred(predictor) => uncentred(&one, &other, predictor),
        RidgeKind::Collinear { names, correlation } => {
            let both = names[0].as_ref().zip(names[1].as_ref()).map(|(a, b)| harmless(&format!(", {a} and {b},")));
            let cause = format!(
                "Their predictors{} are nearly the same (correlation {correlation:.3}), so the data cannot identify each.",
                both.unwrap_or_default()
            );
            (
                cause,
                format!(
                    "Drop one of the two predictors, or replace the one of {other} by what the first leaves unexplained of it."
                ),
            )
        }
        RidgeKind::Product => (
            format!(
                "The data cannot identify each, only their {}.",
                if ridge.correlation < 0.0 { "product" } else { "ratio" }
            ),
            format!("Fix {other} at 1, or sample one parameter in place of the two."),
        ),
        &RidgeKind::Linear { coefficient } if coefficient > 0.0 && ridge.pair[0].variable == ridge.pair[1].variable => {
            let sentence = "Sample the differences between its elements, or let the sampler learn the ridge with a dense mass matrix";
            ("They move together.".to_owned(), with_code(sentence, dense_mass_matrix(case)))
        }
        &RidgeKind::Linear { coefficient } if (coefficient.abs() - 1.0).abs() < 0.2 => {
            unidentified(case, &ridge.pair, coefficient)
        }
        &RidgeKind::Linear { coefficient } => unexplained(case, &one, &other, coefficient),
    };
    let message = format!(
        "{one} and {} lie on a ridge {}× as long as it is wide, so {}. {cause}",
        case.located(&ridge.pair[1].label, &ridge.pair[1].variable),
        rough(ridge.ratio),
        effort(case, steps),
    );
    Finding {
        parameters: ridge.members.clone(),
        picture: ridge.picture.clone(),
        ..case.finding(FindingKind::Correlation, message, remedy, saved_share(steps))
    }
    .at(&case.variable(&ridge.pair[1].variable).place)
}

/// With the figures of the fit's own sentence, which include warm-up.
fn effort(case: &Case<'_>, steps: f64) -> String {
    let cost = case.fit.sample_cost;
    match cost.filter(|_| steps < LONG_TRAJECTORY) {
        Some(cost) => format!("an effective sample takes {} draws", rough(cost.draws_per_sample)),
        None => format!("a draw takes {} gradients", rough(cost.and_then(|it| it.gradients_per_draw).unwrap_or(steps))),
    }
}

/// This and the next two give the cause and the remedy.
fn uncentred(intercept: &str, slope: &str, Predictor { name, mean, deviation }: &Predictor) -> (String, String) {
    let called = name.as_ref().map_or_else(|| format!("of {slope}"), |name| harmless(name));
    let cause = format!(
        "The predictor {called} is not centred: its mean is {}, and its sd only {}.",
        number(*mean),
        rough(*deviation)
    );
    let sentence = format!(
        "Centre that predictor, and any other that is far from 0. {intercept} is then the level at its mean, and needs a prior for that"
    );
    let name = name.as_deref().unwrap_or("x");
    (cause, with_code(&sentence, [format!("{name} - {name}.mean()")]))
}

fn unidentified(case: &Case<'_>, pair: &[Element; 2], coefficient: f64) -> (String, String) {
    let cause =
        format!("The data cannot identify each, only their {}.", if coefficient < 0.0 { "sum" } else { "difference" });
    let size = |element: &&Element| case.variable(&element.variable).shape.iter().product::<usize>();
    let [small, large] = if size(&&pair[0]) <= size(&&pair[1]) { [&pair[0], &pair[1]] } else { [&pair[1], &pair[0]] };
    if small.variable == large.variable || size(&large) == 1 {
        return (
            cause,
            harmless(&format!("Drop {} from the model, since {} does the same.", large.label, small.label)),
        );
    }
    let group = case.variable(&large.variable);
    let code = match case.language() {
        _ if group.shape.len() != 1 => None,
        Library::Pymc => {
            let written = in_pymc(&group);
            let sigma = Vec::from_iter(written.scale.iter().map(|scale| format!("sigma={scale}")));
            let call = declaration(&format!("{}ZeroSumNormal", prefix(&written)), &group.name, &sigma, &written);
            Some(format!("{} = {call}", written.target.clone().unwrap_or_else(|| identifier(&group.name))))
        }
        Library::Numpyro => {
            Some(format!("numpyro.sample({:?}, dist.ZeroSumNormal(SCALE, ({},)))", group.name, dimensions(&group)))
        }
        Library::Stan => Some(format!("sum_to_zero_vector[{}] {};", dimensions(&group), group.name)),
        _ => None,
    };
    let sentence = format!("Make {} sum to zero, so that {} alone has the level", group.name, small.variable);
    (cause, with_code(&harmless(&sentence), code))
}

fn unexplained(case: &Case<'_>, one: &str, other: &str, coefficient: f64) -> (String, String) {
    let cause = format!(
        "They trade off as an intercept and a slope do whose predictor is not centred, and has a mean of about {}.",
        rough(-coefficient)
    );
    let sentence = format!(
        "If {one} is an intercept, centre the predictor of {other}. Otherwise let the sampler learn the ridge, with a dense mass matrix"
    );
    (cause, with_code(&sentence, dense_mass_matrix(case)))
}

fn dense_mass_matrix(case: &Case<'_>) -> Option<String> {
    match case.caller() {
        Library::Nutpie => None,
        library => library.call([
            "nuts_sampler=\"pymc\", init=\"jitter+adapt_full\"",
            "NUTS(model, dense_mass=True), ...",
            "metric=\"dense_e\"",
        ]),
    }
}
