//! `dear_gradient`: the sampler moves well, but each gradient does much work.
//!
//! ```python
//! pm.Bernoulli("y", logit_p=b[group], observed=y)                # 200,000 rows for 20 groups
//! pm.Binomial("y", n=trials, logit_p=b, observed=successes)      # mended
//! ```

use super::case::{Case, Front, Library, SECOND};
use super::finding::{Finding, FindingKind};
use crate::models::ModelRow;
use crate::words::{count, duration, harmless, list, place, rough};

/// Up to the sum of these, a gradient's time may be mostly the sampler's own.
const ORDINARY_NS: f64 = 200_000.0;
const ORDINARY_NS_A_PARAMETER: f64 = 100.0;
const LEAST_NS: u64 = 3 * SECOND / 2;
const LEAST_SHARE: f64 = 0.15;
/// Above this R-hat, the geometry cannot be called sound.
const MAX_R_HAT: f64 = 1.1;
/// Where the gradient has been measured apart, it must be this part of the fit's figure.
const LEAST_MEASURED_PART: f64 = 0.2;

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let ns = case.fit.sample_cost?.ns_per_gradient?;
    // A chain that waits for a core has dear gradients on the clock only.
    let crowding = case.evidence.load.and_then(|load| load.crowding).unwrap_or(1.0);
    let ordinary_ns = crowding * (ORDINARY_NS + ORDINARY_NS_A_PARAMETER * case.evidence.free_parameters as f64);
    let matters = case.line_ns >= LEAST_NS && case.run.share(case.line_ns) >= LEAST_SHARE;
    if ns <= ordinary_ns || !matters || case.evidence.has_discrete || case.fit.r_hat > Some(MAX_R_HAT) {
        return None;
    }
    let cost = format!(
        "The time goes into the model itself: a gradient takes {}, and a draw needs {} of them.",
        duration(ns as u64),
        rough(case.fit.sample_cost?.gradients_per_draw?),
    );
    let finding = case.finding(FindingKind::DearGradient, cost, String::new(), 1.0 - ordinary_ns / ns);
    match case.run.models.iter().find(|model| model.fit.as_ref() == Some(&case.fit.name)) {
        // The fit's time per gradient also has what it computes for each draw, which may be nearly all of it.
        Some(model) if (model.gradient_ns as f64) < LEAST_MEASURED_PART * ns / crowding => None,
        Some(model) => with_lines(finding.clone(), model, case).or_else(|| Some(without_lines(finding, case))),
        None => Some(without_lines(finding, case)),
    }
}

fn without_lines(mut finding: Finding, case: &Case<'_>) -> Finding {
    finding.remedy = general_remedy(case);
    if case.run.models.is_empty() && matches!(case.language(), Library::Pymc | Library::Numpyro | Library::Stan(_)) {
        finding.remedy += " `ppamltracer run --auto=lines` shows which line is dear.";
    }
    let Some(largest) = case.evidence.variables.iter().find(|variable| variable.is_observed) else { return finding };
    let (name, values) = (case.located(&largest.name, &largest.name), largest.shape.iter().product::<usize>());
    finding.message += &format!(" The largest data are {name}, with {} values.", count(values as u64));
    finding.parameters.push(largest.name.clone());
    finding.at(&largest.place)
}

fn with_lines(mut finding: Finding, model: &ModelRow, case: &Case<'_>) -> Option<Finding> {
    let dearest = model.lines.iter().find(|line| line.line.is_some())?;
    let at = place(dearest.file.as_ref()?, dearest.line?);
    let at = dearest.term.as_ref().map_or(at.clone(), |term| format!("the term {} ({at})", harmless(term)));
    let operations = list(dearest.operations.iter().map(|name| harmless(name))).map(|names| format!(", in {names}"));
    finding.message += &format!(" {:.0}% of it is at {at}{}.", 100.0 * dearest.share, operations.unwrap_or_default());
    finding.remedy = match (model.remedy(), remedy_for(&dearest.operations)) {
        (Some(sure), _) => sure.to_owned(),
        (None, Some(likely)) => likely.to_owned(),
        (None, None) => general_remedy(case),
    };
    (finding.file, finding.line) = (dearest.file.clone(), dearest.line);
    Some(finding)
}

/// For a line with these operations. A factorisation has products in its reverse pass, but no use for this advice.
fn remedy_for(operations: &[String]) -> Option<&'static str> {
    (operations == ["dot"]).then_some(
        "Make that product smaller. If its matrix holds dummy variables, index instead, as in `effect[group]`; if it is \
         mostly zeros, use a sparse one; and multiply any data together before the model.",
    )
}

fn general_remedy(case: &Case<'_>) -> String {
    let remedy = "Give the gradient less to do: count repeated rows once, as a binomial or by sufficient statistics; compute \
                  what needs no parameter before the model; approximate a large Gaussian process.";
    let more = match case.language() {
        Library::Stan(Front::Brms) => " With spare cores, `threads = threading(2)` shares each gradient between two.",
        Library::Stan(Front::Rstanarm) => "",
        Library::Stan(_) => " Write loops over the data as vectorised statements.",
        _ => "",
    };
    format!("{remedy}{more}")
}
