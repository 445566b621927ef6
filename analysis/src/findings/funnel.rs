//! `funnel`: a group of parameters narrows as its scale shrinks, so no one step size suits the whole posterior.
//!
//! ```python
//! b = pm.Normal("b", mu, sd, shape=85)           # slow where the data say little of each element
//! b = mu + sd * pm.Normal("b_raw", shape=85)     # mended
//! ```
//!
//! Where the data say much, the same remedy is many times slower. So this needs a symptom as well as the shape.

use ppamltracer_format::evidence::{Squeeze, Support, Variable};

use super::case::{Case, Library, with_code};
use super::finding::{Finding, FindingKind};
use super::spelling::{declaration, dimensions, factor, identifier, in_pymc, prefix, scale_of};
use crate::words::{count, counted, harmless, rough};

/// From here the prior says more of an element than its data do, which is when non-centring helps.
const STRONG_CORRELATION: f64 = 0.85;
/// A small group's spread is noisy, so its funnel shows in how far the spread ranges.
const WIDE_RATIO: f64 = 4.0;
const MANY_DRAWS_A_SAMPLE: f64 = 15.0;
const MANY_DIVERGENCES: f64 = 0.002;
/// With so many, the chains have not reached the neck, and show less of its narrowness.
const GROSS_DIVERGENCES: f64 = 0.02;

pub fn check(case: &Case<'_>) -> Vec<Finding> {
    case.evidence.squeezes.iter().filter(|squeeze| is_funnel(case, squeeze)).map(|it| finding(case, it)).collect()
}

fn is_funnel(case: &Case<'_>, squeeze: &Squeeze) -> bool {
    if squeeze.is_standardised {
        return false;
    }
    let least_ratio = if case.divergent_share() >= GROSS_DIVERGENCES { WIDE_RATIO / 2.0 } else { WIDE_RATIO };
    let is_wide = squeeze.is_declared && squeeze.ratio.max(1.0 / squeeze.ratio) >= least_ratio;
    let has_shape = squeeze.correlation.abs() >= STRONG_CORRELATION || is_wide;
    let is_slow = case.draws() / squeeze.scale_ess >= MANY_DRAWS_A_SAMPLE;
    has_shape && (is_slow || case.divergent_share() >= MANY_DIVERGENCES)
}

fn finding(case: &Case<'_>, squeeze: &Squeeze) -> Finding {
    let Squeeze { group, scale, .. } = squeeze;
    let (variable, scale_name) = (case.variable(&group.variable), harmless(&scale.label));
    let (change, ratio) =
        if squeeze.correlation > 0.0 { ("shrinks", squeeze.ratio) } else { ("grows", 1.0 / squeeze.ratio) };
    let divergences =
        case.fit.divergences.filter(|&count| count > 0).map(|it| format!(", with {}", counted(it, "divergence")));
    let message = format!(
        "{} narrows {}× as {scale_name} {change}, and the sampler cannot follow it there: {} draws gave {} of {scale_name}{}.",
        case.located(&group.label, &group.variable),
        rough(ratio),
        count(case.draws() as u64),
        counted(squeeze.scale_ess.round() as u64, "effective sample"),
        divergences.unwrap_or_default(),
    );
    Finding {
        parameters: vec![group.variable.clone(), scale.variable.clone()],
        casts_doubt: case.has_failed_to_converge() || case.divergent_share() >= MANY_DIVERGENCES,
        picture: squeeze.picture.clone(),
        ..case.finding(FindingKind::Funnel, message, remedy(case, &variable, scale_of(squeeze)), 0.9)
    }
    .at(&variable.place)
}

fn remedy(case: &Case<'_>, group: &Variable, scale: &str) -> String {
    let (name, scale_name) = (harmless(&group.name), harmless(scale));
    let non_centre = format!("Non-centre {name}");
    let family = group.family.as_deref().unwrap_or("Normal");
    let has_location_and_scale = ["Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel"].contains(&family);
    match (case.language(), family) {
        (Library::Pymc, _) if has_location_and_scale || family == "LogNormal" => {
            with_code(&non_centre, [pymc(group, scale)])
        }
        (Library::Numpyro, _) if has_location_and_scale => {
            let config = format!("{{{:?}: numpyro.infer.reparam.LocScaleReparam(0)}}", group.name);
            with_code(&non_centre, [format!("model = numpyro.handlers.reparam(model, {config})")])
        }
        (formula, _) if formula.has_formulas() => with_code(
            &format!(
                "{non_centre}. In place of coefficients with a shared prior, use a group-level term, which is non-centred"
            ),
            ["y ~ 1 + (1 | GROUP)".to_owned()],
        ),
        (Library::Stan(_), _) => stan(group, scale),
        (_, "GaussianRandomWalk" | "RandomWalk") => {
            format!(
                "{non_centre}: sample its steps as standard normals, and make it their cumulative sum times {scale_name}."
            )
        }
        (_, "MvNormal" | "MultivariateNormal" | "MvStudentT") => {
            format!(
                "{non_centre}: sample standard normals, multiply them by the covariance's Cholesky factor, and add the mean."
            )
        }
        _ if group.family.is_none()
            || group.support == Support::Real
            || family.starts_with("Half")
            || family == "LogNormal" =>
        {
            format!("{non_centre}: sample it with a scale of 1, and multiply that by {scale_name} afterwards.")
        }
        _ => format!(
            "A {} cannot be non-centred. Integrate {name} out, as a beta-binomial or a negative binomial does, or make it \
             a transformed normal and non-centre that.",
            harmless(family)
        ),
    }
}

fn stan(group: &Variable, scale: &str) -> String {
    let written = group.spelling.clone().unwrap_or_default();
    let length = written.length.clone().unwrap_or_else(|| dimensions(group));
    let offset = written.location.as_deref().unwrap_or("MEAN");
    let (name, scale_name) = (harmless(&group.name), harmless(scale));
    with_code(
        &format!("Non-centre {name}: declare it after {scale_name} and its prior's mean, which is the offset"),
        [format!("vector<offset={offset}, multiplier={scale}>[{length}] {};", group.name)],
    )
}

fn pymc(group: &Variable, scale: &str) -> String {
    let written = in_pymc(group);
    let (prefix, family) = (prefix(&written), group.family.as_deref().unwrap_or("Normal"));
    let callee = if family == "LogNormal" { format!("{prefix}Normal") } else { written.callee.clone() };
    // Only some families have a standard form by default.
    let standard = match family {
        "Cauchy" | "Laplace" | "Gumbel" => vec!["0".to_owned(), "1".to_owned()],
        _ => Vec::new(),
    };
    let raw = declaration(&callee, &format!("{}_raw", group.name), &standard, &written);
    let location = match (&written.location, &group.spelling) {
        (Some(location), _) if location.parse() != Ok(0.0) => format!("{location} + "),
        (_, Some(_)) => String::new(),
        (_, None) => "MEAN + ".to_owned(),
    };
    let sum = format!("{location}{} * {raw}", written.scale.as_deref().map_or_else(|| scale.to_owned(), factor));
    let value = if family == "LogNormal" { format!("{prefix}math.exp({sum})") } else { sum };
    // The draws must still have the variable by its name.
    let dims =
        String::from_iter(written.others.iter().filter(|it| it.starts_with("dims=")).map(|it| format!(", {it}")));
    let kept = format!("{prefix}Deterministic({:?}, {value}{dims})", group.name);
    format!("{} = {kept}", written.target.clone().unwrap_or_else(|| identifier(&group.name)))
}
