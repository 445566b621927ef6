//! `startup`: imports and compiling are most of the run, and a cache that is off would save much of that from the second run on.
//!
//! ```python
//! jax.config.update("jax_compilation_cache_dir", "jax_cache")     # mends a model that JAX compiles for long
//! ```

use std::collections::BTreeMap;

use ppamltracer_format::fact::Fact;

use super::case::{Library, Run, SECOND, with_code};
use super::finding::{Finding, FindingKind};
use crate::fits::{FitRow, covered_ns};
use crate::stages::RunStage;
use crate::words::duration;

const LEAST_SHARE: f64 = 0.5;
const LEAST_SAVED_SHARE: f64 = 0.2;
/// These libraries take a few seconds to start at best, and that does not grow with the data. So beside other findings,
/// only the time beyond this counts.
const ORDINARY_NS: u64 = 10 * SECOND;

/// `others` are the run's other findings.
pub fn check(run: &Run<'_>, others: &[Finding]) -> Option<Finding> {
    // A cache would only hide that work is repeated within the run.
    if others.iter().any(|finding| finding.kind == FindingKind::Recompilation) {
        return None;
    }
    let (imports_ns, compiling_ns) = (run.stage_ns(RunStage::Imports), run.stage_ns(RunStage::Compiling));
    let startup_ns = imports_ns + compiling_ns;
    if run.share(startup_ns) < LEAST_SHARE {
        return None;
    }
    let mut by_cache = BTreeMap::<&str, u64>::new();
    for fact in run.facts {
        if let Fact::Uncached { cache, ns } = fact {
            let sum = by_cache.entry(cache).or_default();
            *sum = sum.saturating_add(*ns);
        }
    }
    // JAX's cache is off unless it is asked for, and even the smallest model takes a few seconds to compile.
    let least_ns = |cache: &str| if cache == "jax" { 4 * SECOND } else { 3 * SECOND / 2 };
    let (cache, ns) = by_cache.into_iter().filter(|&(cache, ns)| ns >= least_ns(cache)).max_by_key(|&(_, ns)| ns)?;
    let stage = if cache == "bytecode" { RunStage::Imports } else { RunStage::Compiling };
    let ns = ns.min(run.stage_ns(stage));
    if ns <= ORDINARY_NS && !others.is_empty() {
        return None;
    }
    let (what, remedy) = advice(run, cache).filter(|_| run.share(ns) >= LEAST_SAVED_SHARE)?;
    let message = format!(
        "Imports and compiling take {}, {:.0}% of the run. {what}, so up to {} of that is repeated in every run.",
        duration(startup_ns),
        100.0 * run.share(startup_ns),
        duration(ns),
    );
    let finding =
        Finding { cost_ns: ns.saturating_sub(ORDINARY_NS), ..Finding::new(FindingKind::Startup, message, remedy) };
    Some(finding.at(&run.main_line(stage)))
}

fn advice(run: &Run<'_>, cache: &str) -> Option<(&'static str, String)> {
    match cache {
        "jax" => {
            let mut code = vec![
                "jax.config.update(\"jax_compilation_cache_dir\", \"jax_cache\")".to_owned(),
                "jax.config.update(\"jax_persistent_cache_min_compile_time_secs\", 0)".to_owned(),
            ];
            // The progress bar of parallel chains calls back into Python, and JAX does not keep such a program.
            let is_parallel = |fit: &FitRow| fit.sampler_ns > Some(covered_ns(fit.stretches.iter().copied()) / 5 * 6);
            if run.uses(Library::Numpyro) && run.fits.iter().any(is_parallel) {
                code.push("MCMC(..., progress_bar=False)  # parallel chains are not kept with their bar".to_owned());
            }
            Some(("JAX's persistent cache is off", with_code("Turn it on, before anything is compiled", code)))
        }
        "brms rstan" | "brms cmdstanr" => {
            let fit = "brm(..., file = \"fit\", file_refit = \"on_change\")".to_owned();
            let program = "options(cmdstanr_write_stan_file_dir = \"stan\")  # new data then need no compiling either";
            let code = [fit].into_iter().chain((cache == "brms cmdstanr").then(|| program.to_owned()));
            Some((
                "brms keeps nothing between sessions",
                with_code("Keep the fit in a file until its model or data change", code),
            ))
        }
        "rstan" => Some((
            "rstan does not keep the compiled model",
            with_code("Let it, beside the model's file", ["rstan_options(auto_write = TRUE)".to_owned()]),
        )),
        "cmdstanr" => Some((
            "The model is compiled in a temporary folder",
            with_code("Keep it in one that lasts", ["options(cmdstanr_write_stan_file_dir = \"stan\")".to_owned()]),
        )),
        "numba" => Some((
            "PyTensor's cache of Numba's code is off",
            "Turn it on: remove numba__cache=False from PYTENSOR_FLAGS, .pytensorrc or pytensor.config.".to_owned(),
        )),
        "bytecode" => Some((
            "Python is told not to keep the bytecode of its libraries",
            with_code(
                "Let it, in a folder that it may write to",
                ["unset PYTHONDONTWRITEBYTECODE; export PYTHONPYCACHEPREFIX=~/.cache/python".to_owned()],
            ),
        )),
        _ => None,
    }
}
