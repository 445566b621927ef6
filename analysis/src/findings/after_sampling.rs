//! `after_sampling`: what is done with the draws takes longer than making them.
//!
//! ```python
//! pm.sample_posterior_predictive(idata)                                      # slow
//! pm.sample_posterior_predictive(idata.sel(draw=slice(None, None, 10)))      # mended
//! ```

use super::case::{Front, Library, Run, SECOND, in_brackets, with_code};
use super::finding::{Finding, FindingKind};
use crate::stages::RunStage;
use crate::words::duration;

const STAGES: [(RunStage, &str); 5] = [
    (RunStage::Conversion, "Conversion of the draws"),
    (RunStage::LogLikelihoods, "Computing the log-likelihoods"),
    (RunStage::Loo, "LOO"),
    (RunStage::Predictions, "Drawing the predictions"),
    (RunStage::Diagnostics, "Computing the diagnostics"),
];
const LEAST_NS: u64 = 3 * SECOND / 2;
const LEAST_SHARE: f64 = 0.15;
const THINNED: &str = "idata.sel(draw=slice(None, None, 10))";

pub fn check(run: &Run<'_>) -> Vec<Finding> {
    let sampling_ns = run.stage_ns(RunStage::Sampling);
    let all_ns: u64 = STAGES.iter().map(|&(stage, _)| run.stage_ns(stage)).sum();
    if sampling_ns == 0 || all_ns < sampling_ns {
        return Vec::new();
    }
    let finding = |(stage, subject): (RunStage, &str)| {
        let (ns, place) = (run.stage_ns(stage), run.main_line(stage));
        let message = format!(
            "{subject}{} takes {}, {:.0}% of the run, against {} of sampling.",
            in_brackets(&place),
            duration(ns),
            100.0 * run.share(ns),
            duration(sampling_ns),
        );
        let fit = Some(run.fits).filter(|fits| fits.len() == 1).map(|fits| fits[0].name.clone());
        let finding =
            Finding { fit, cost_ns: ns, ..Finding::new(FindingKind::AfterSampling, message, remedy(run, stage)) };
        (ns >= LEAST_NS && run.share(ns) >= LEAST_SHARE).then(|| finding.at(&place))
    };
    STAGES.into_iter().filter_map(finding).collect()
}

fn remedy(run: &Run<'_>, stage: RunStage) -> String {
    if let Some(front) = run.front_of_stan().filter(|&front| front != Front::CmdStanPy) {
        return remedy_in_r(front, stage);
    }
    let is_pymc = run.uses(Library::Pymc) || run.uses(Library::Nutpie);
    let on_fewer_draws = |pymc: &str, numpyro: &str| match is_pymc {
        true => Some(format!("pm.{pymc}({THINNED}, ...)")),
        false => run
            .uses(Library::Numpyro)
            .then(|| numpyro.replace("DRAWS", "{name: draws[::10] for name, draws in samples.items()}")),
    };
    match stage {
        RunStage::Predictions => with_code(
            "Predict from a part of the draws; a few hundred usually do",
            on_fewer_draws("sample_posterior_predictive", "Predictive(model, DRAWS)"),
        ),
        RunStage::LogLikelihoods => with_code(
            "Leave them out unless you compare models, and then compute them for a part of the draws",
            on_fewer_draws("compute_log_likelihood", "log_likelihood(model, DRAWS, ...)"),
        ),
        RunStage::Loo => with_code(
            "With many observations, estimate it from some of them",
            ["az.loo_subsample(idata, observations=400)".to_owned()],
        ),
        RunStage::Diagnostics => {
            let code = if run.front_of_stan().is_some() {
                None
            } else {
                Some("az.summary(idata, var_names=[...])".to_owned())
            };
            with_code("Diagnose only the parameters, and store no large variable that is computed from them", code)
        }
        _ => with_code(
            "Store no large variable that is computed from the parameters; compute it afterwards, from the draws that you need",
            is_pymc.then(|| "pm.sample(..., var_names=[...])".to_owned()),
        ),
    }
}

fn remedy_in_r(front: Front, stage: RunStage) -> String {
    let draws = if front == Front::Rstanarm { "draws = 400" } else { "ndraws = 400" };
    let (sentence, code) = match stage {
        RunStage::Predictions => (
            "Predict from a part of the draws; a few hundred usually do",
            Some(format!("posterior_predict(fit, {draws})")),
        ),
        RunStage::Loo | RunStage::LogLikelihoods => (
            "With many observations, estimate LOO from some of them",
            Some("loo_subsample(fit, observations = 400)".to_owned()),
        ),
        _ => (
            "Save no large variable that is computed from the parameters, and summarise only those that you need",
            None,
        ),
    };
    with_code(sentence, code.filter(|_| Library::Stan(front).has_formulas()))
}
