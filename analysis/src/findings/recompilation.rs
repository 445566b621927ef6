//! `recompilation`: one function is compiled again and again, because something that the compiler goes by has changed.
//!
//! ```python
//! for y in data_sets:
//!     MCMC(NUTS(model), ...).run(key, y)     # slow
//!
//! mcmc = MCMC(NUTS(model), ..., jit_model_args=True)     # mended
//! for y in data_sets:
//!     mcmc.run(key, y)
//! ```

use std::collections::BTreeMap;

use ppamltracer_format::fact::{Fact, Place, Recompiled};

use super::case::{Run, SECOND, in_brackets, with_code};
use super::finding::{Finding, FindingKind};
use crate::stages::RunStage;
use crate::words::{count, duration, harmless};

/// Twice may be two different jobs.
const LEAST_REPEATS: u64 = 2;
const LEAST_NS: u64 = 3 * SECOND / 2;
const LEAST_SHARE: f64 = 0.15;

/// One for each line that compiles much.
pub fn check(run: &Run<'_>) -> Vec<Finding> {
    let mut functions = BTreeMap::<(&Place, &str), Recompiled>::new();
    for fact in run.facts {
        let Fact::Recompiled(more) = fact else { continue };
        let known = functions.entry((&more.place, &more.function)).or_default();
        *known = Recompiled {
            times: known.times.saturating_add(more.times),
            ns: known.ns.saturating_add(more.ns),
            ..more.clone()
        };
    }
    let repeated = Vec::from_iter(functions.into_values().filter(|it| it.times >= LEAST_REPEATS));
    repeated.chunk_by(|a, b| a.place == b.place).filter_map(|line| finding(run, line)).collect()
}

fn finding(run: &Run<'_>, line: &[Recompiled]) -> Option<Finding> {
    let ns = line.iter().fold(0, |sum: u64, it| sum.saturating_add(it.ns)).min(run.stage_ns(RunStage::Compiling));
    if ns < LEAST_NS || run.share(ns) < LEAST_SHARE {
        return None;
    }
    let main = line.iter().max_by_key(|it| it.ns)?;
    let (cause, remedy) = advice(main)?;
    let message = format!(
        "{}{} is compiled {} times, because {cause}. The repeats at that line take {}.",
        harmless(&main.function),
        in_brackets(&main.place),
        count(main.times.saturating_add(1)),
        duration(ns),
    );
    Some(Finding { cost_ns: ns, ..Finding::new(FindingKind::Recompilation, message, remedy) }.at(&main.place))
}

fn advice(Recompiled { cause, example, .. }: &Recompiled) -> Option<(String, String)> {
    let example = example.as_deref().map(|it| format!(", as {}", harmless(it))).unwrap_or_default();
    let code = |sentence: &str, lines: &[&str]| with_code(sentence, lines.iter().map(|&line| line.to_owned()));
    Some(match cause.as_str() {
        "shape" => (
            format!("the shape of its data changes{example}"),
            code(
                "Pad the data with zeros to one length, and pass a mask as one more argument. In a NumPyro model, mask only the observed site",
                &[
                    "numpyro.sample(NAME, DISTRIBUTION.mask(is_real), obs=padded)",
                    "MCMC(..., jit_model_args=True)  # one for all runs",
                ],
            ),
        ),
        "static" => (
            "a static argument changes".to_owned(),
            "Pass that value as an ordinary argument: take it out of static_argnums or static_argnames.".to_owned(),
        ),
        "closure" => (
            "it is a new closure each time, which JAX takes for a new function".to_owned(),
            "Define it and jit it once, outside the loop, and pass what changes as an argument.".to_owned(),
        ),
        "new_mcmc" => (
            "each run has a new MCMC, or data that are compiled into it".to_owned(),
            code(
                "Make one MCMC before the loop, and pass the data to its run",
                &["mcmc = MCMC(NUTS(model), ..., jit_model_args=True)", "mcmc.run(key, DATA)"],
            ),
        ),
        "no_progress_bar" => (
            "without its progress bar NumPyro compiles its loop anew for each chain and each run".to_owned(),
            code(
                "Keep the bar, and one MCMC for all runs; or for one run, compile all chains together",
                &["MCMC(..., progress_bar=True, jit_model_args=True)", "MCMC(..., chain_method=\"vectorized\")"],
            ),
        ),
        "model" => (
            "each call of the sampler compiles the model anew".to_owned(),
            code(
                "Build and compile it once before the loop, with its data in pm.Data(\"NAME\", ...), and swap those",
                &[
                    "compiled = nutpie.compile_pymc_model(model)",
                    "nutpie.sample(compiled.with_data(NAME=DATA), seed=SEED)",
                ],
            ),
        ),
        "brms" => (
            "each call of brm compiles it anew".to_owned(),
            code(
                "Fit it once before the loop, and give that fit each new set of data",
                &["update(fit, newdata = DATA)"],
            ),
        ),
        "rstan" => (
            "each call compiles it anew".to_owned(),
            code(
                "Compile it once before the loop, and pass the numbers that change as data",
                &["model <- stan_model(FILE)", "sampling(model, data = DATA)"],
            ),
        ),
        "graph" => (
            "each call compiles its graph anew".to_owned(),
            "Call it once for all the inputs, or compile it before the loop with pytensor.function and call that."
                .to_owned(),
        ),
        _ => return None,
    })
}
