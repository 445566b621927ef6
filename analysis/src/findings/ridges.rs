//! The words of the finding `correlation` for each kind of ridge.

use ppamltracer_format::evidence::{Element, LONG_TRAJECTORY, Predictor, Ridge, RidgeKind};

use super::case::{Case, Front, Library, with_code};
use super::spelling::{declaration, dimensions, identifier, in_pymc, prefix};
use crate::words::{harmless, number, rough};

const FAR_FROM_ZERO: f64 = 5.0;

/// The message and the remedy.
pub fn explain(case: &Case<'_>, ridge: &Ridge, steps: f64) -> (String, String) {
    let [one, other] = ridge.pair.each_ref().map(|it| harmless(&it.label));
    let on_a_ridge = |(cause, remedy): (String, String)| {
        let both = format!("{one} and {}", case.located(&ridge.pair[1].label, &ridge.pair[1].variable));
        let (ratio, effort) = (rough(ridge.ratio), effort(case, steps));
        (format!("{both} lie on a ridge {ratio}× as long as it is wide, so {effort}. {cause}"), remedy)
    };
    match &ridge.kind {
        RidgeKind::Unscaled(predictor) => unscaled(case, ridge, predictor.as_ref(), steps),
        RidgeKind::Uncentred(predictor) => on_a_ridge(uncentred(case, &other, predictor)),
        RidgeKind::Collinear { names, correlation } => on_a_ridge(collinear(case, names, *correlation)),
        RidgeKind::Product => on_a_ridge((
            format!(
                "The data cannot identify each, only their {}.",
                if ridge.correlation < 0.0 { "product" } else { "ratio" }
            ),
            format!("Fix {other} at 1, or sample one parameter in place of the two."),
        )),
        &RidgeKind::Linear { coefficient } => on_a_ridge(without_a_predictor(case, ridge, coefficient)),
    }
}

/// With the figures of the fit's own sentence, which include warm-up.
fn effort(case: &Case<'_>, steps: f64) -> String {
    match case.fit.sample_cost.map(|cost| (cost.gradients_per_draw, cost.draws_per_sample)) {
        Some((_, draws)) if steps < LONG_TRAJECTORY => format!("an effective sample takes {} draws", rough(draws)),
        Some((Some(gradients), _)) => format!("a draw takes {} gradients", rough(gradients)),
        _ => format!("its steps are short, and a draw needs some {} of them", rough(steps)),
    }
}

fn unscaled(case: &Case<'_>, ridge: &Ridge, predictor: Option<&Predictor>, steps: f64) -> (String, String) {
    let [wide, narrow] = &ridge.pair;
    let cause = predictor.map(|it| {
        let name = it.name.as_deref().map_or("A predictor".to_owned(), harmless);
        format!(" {name} is not scaled: its sd is {}.", rough(it.deviation))
    });
    let message = format!(
        "{} is {}× as narrow as {}, which is more than warm-up adapts to, so {}.{}",
        case.located(&narrow.label, &narrow.variable),
        rough(ridge.ratio),
        harmless(&wide.label),
        effort(case, steps),
        cause.unwrap_or_default(),
    );
    let name = predictor.and_then(|it| it.name.as_deref()).unwrap_or("x");
    let sentence = format!("Scale the predictor of {}, and widen its prior to match", harmless(&narrow.label));
    (message, with_code(&sentence, [in_its_language(case, name, "{x} / {x}.std({axis})", "{x} / sd({x})")]))
}

/// Stan and R spell these alike.
fn in_its_language(case: &Case<'_>, name: &str, python: &str, stan: &str) -> String {
    match case.language() {
        formula if formula.has_formulas() => format!("data${name} <- {}", stan.replace("{x}", &format!("data${name}"))),
        Library::Stan(_) => format!("transformed data {{ vector[N] NEW = {}; }}", stan.replace("{x}", name)),
        _ => for_each_column(name, python),
    }
}

/// A column of a matrix cannot be replaced by itself, so the code is then for the whole matrix.
fn for_each_column(name: &str, code: &str) -> String {
    match name.split_once("[:, ") {
        Some((matrix, _)) => {
            code.replace("{axis}", "axis=0").replace("{x}", matrix) + "  # but leave any column of ones"
        }
        None => code.replace("{axis}", "").replace("{x}", name),
    }
}

/// This and the functions below give the cause and the remedy.
fn uncentred(case: &Case<'_>, slope: &str, Predictor { name, mean, deviation }: &Predictor) -> (String, String) {
    let called = name.as_ref().map_or_else(|| format!("of {slope}"), |name| harmless(name));
    let cause = format!(
        "The predictor {called} is not centred: its mean is {}, and its sd only {}.",
        number(*mean),
        rough(*deviation)
    );
    let sentence = "Centre that predictor, and any other that is far from 0. The intercept then stands for a typical case, so \
                    check that its prior suits that";
    (
        cause,
        with_code(
            sentence,
            [in_its_language(case, name.as_deref().unwrap_or("x"), "{x} - {x}.mean({axis})", "{x} - mean({x})")],
        ),
    )
}

fn collinear(case: &Case<'_>, [one, other]: &[Option<String>; 2], correlation: f64) -> (String, String) {
    let both = one.as_ref().zip(other.as_ref()).map(|(one, other)| harmless(&format!("{one} and {other}")));
    let both = both.unwrap_or_else(|| "Their predictors".to_owned());
    let cause = format!("{both} are nearly the same (correlation {correlation:.3}), so their slopes trade off.");
    let decomposed = match case.language() {
        Library::Stan(Front::Brms) => "brm(bf(FORMULA, decomp = \"QR\"), ...)",
        Library::Stan(Front::Rstanarm) => "stan_glm(..., QR = TRUE)",
        _ => {
            let remedy = "If one is computed from the other, as a square is, centre that variable first. Otherwise replace \
                          one by its residuals from a regression on the other.";
            return (cause, remedy.to_owned());
        }
    };
    let sentence = "Sample uncorrelated combinations of the predictors. The slopes' priors, default ones too, then apply to \
                    those, so check that the estimates stay";
    (cause, with_code(sentence, [decomposed.to_owned()]))
}

fn without_a_predictor(case: &Case<'_>, Ridge { pair, .. }: &Ridge, coefficient: f64) -> (String, String) {
    let [one, other] = pair.each_ref().map(|it| harmless(&it.label));
    let move_together = coefficient > 0.0 && pair[0].variable == pair[1].variable;
    if (coefficient.abs() - 1.0).abs() < 0.2 && !move_together {
        return unidentified(case, pair, coefficient);
    }
    let dense = "the sampler learn the ridge, with a dense mass matrix";
    // With a small coefficient, a predictor far from 0 is only one of many explanations.
    if coefficient.abs() < FAR_FROM_ZERO {
        let cause = "The data pin down only a combination of them.".to_owned();
        return (cause, with_code(&format!("Let {dense}"), dense_mass_matrix(case)));
    }
    let cause = format!(
        "They trade off as an intercept and a slope do whose predictor is not centred, and has a mean of about {}.",
        rough(-coefficient)
    );
    let sentence = format!("If {one} is an intercept, centre the predictor of {other}. Otherwise let {dense}");
    (cause, with_code(&sentence, dense_mass_matrix(case)))
}

fn unidentified(case: &Case<'_>, pair: &[Element; 2], coefficient: f64) -> (String, String) {
    let cause =
        format!("The data cannot identify each, only their {}.", if coefficient < 0.0 { "sum" } else { "difference" });
    let size = |element: &&Element| case.variable(&element.variable).shape.iter().product::<usize>();
    let [small, large] = if size(&&pair[0]) <= size(&&pair[1]) { [&pair[0], &pair[1]] } else { [&pair[1], &pair[0]] };
    // Such slopes may each matter, as those of a variable and of its square do.
    if small.variable == large.variable {
        let sentence = "If these are slopes, make their predictors uncorrelated. Otherwise let the sampler learn the ridge, \
                        with a dense mass matrix";
        return (cause, with_code(sentence, dense_mass_matrix(case)));
    }
    if size(&large) == 1 {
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
        formula if formula.has_formulas() => None,
        Library::Stan(_) => Some(format!("sum_to_zero_vector[{}] {};", dimensions(&group), group.name)),
        _ => None,
    };
    let sentence = format!("Make {} sum to zero, so that {} alone has the level", group.name, small.variable);
    (cause, with_code(&harmless(&sentence), code))
}

pub fn dense_mass_matrix(case: &Case<'_>) -> Option<String> {
    match case.caller() {
        Library::Nutpie => None,
        library => library.call([
            "nuts_sampler=\"pymc\", init=\"jitter+adapt_full\"",
            "NUTS(model, dense_mass=True), ...",
            "metric=\"dense_e\"",
        ]),
    }
}
