//! The remedies for a step that stores too much, in its library's words.

use ppamltracer_format::memory::{Forecast, ForecastStage, StoredKind, StoredVariable};

use super::case::{Library, with_code};
use crate::words::{harmless, list};

/// A variable is named if it has this part of all that is stored.
const LEAST_PART: u64 = 10;
/// A remedy aims at this part of the room, since a forecast is rough and the program goes on.
const ROOM_DIVISOR: u64 = 2;
/// More names than this would not fit in a line of code.
const MAX_NAMES: usize = 8;

fn bytes_of<'a>(variables: impl Iterator<Item = &'a StoredVariable>) -> u64 {
    variables.map(|it| it.bytes).fold(0, u64::saturating_add)
}

/// The variables that take most of the memory.
pub fn largest(forecast: &Forecast) -> impl Iterator<Item = &StoredVariable> {
    let least =
        (bytes_of(forecast.variables.iter()) / LEAST_PART).min(forecast.variables.first().map_or(0, |it| it.bytes));
    forecast.variables.iter().filter(move |it| it.bytes >= least).take(MAX_NAMES)
}

/// Each once.
pub fn names<'a>(variables: impl Iterator<Item = &'a StoredVariable>) -> Vec<String> {
    let mut names = Vec::new();
    for variable in variables {
        if !names.contains(&variable.name) {
            names.push(variable.name.clone());
        }
    }
    names
}

/// `free_bytes` is the room that there was as the step began.
pub fn remedy(forecast: &Forecast, free_bytes: u64) -> String {
    let library = Library::of(Some(&forecast.library));
    // nutpie reserves about as much address space again as it fills.
    let counts_reserved = forecast.limit.is_some_and(|it| it.kind.counts_reserved());
    let divisor =
        if counts_reserved && forecast.step == ForecastStage::Sampling { 2 * ROOM_DIVISOR } else { ROOM_DIVISOR };
    let room = (free_bytes / divisor).max(1);
    let thinning = forecast.growth_bytes.div_ceil(room).max(2);
    if let ForecastStage::LogLikelihood | ForecastStage::Predictions = forecast.step {
        return on_fewer_draws(forecast.step, library, thinning);
    }

    let is_derived = |it: &&StoredVariable| it.kind != StoredKind::Parameter && it.kind != StoredKind::WarmUp;
    let derived = names(largest(forecast).filter(is_derived));
    let is_dropped = |it: &&StoredVariable| derived.contains(&it.name);
    let dropped_share =
        bytes_of(forecast.variables.iter().filter(is_dropped)) as f64 / bytes_of(forecast.variables.iter()) as f64;
    let left_bytes = (1.0 - dropped_share) * forecast.growth_bytes as f64;
    if derived.is_empty() || left_bytes > free_bytes as f64 {
        return fewer_draws(library, thinning);
    }
    let is_log_likelihood = largest(forecast).filter(is_derived).all(|it| it.kind == StoredKind::LogLikelihood);
    if is_log_likelihood && library == Library::Pymc {
        let code = format!("pm.compute_log_likelihood({})", thinned(thinning));
        return with_code(
            "Do not ask pm.sample for the log-likelihoods; compute them afterwards, for a part of the draws",
            [code],
        );
    }
    // PyMC refuses the names of transformed variables, which end in two underscores.
    let is_kept =
        |it: &&StoredVariable| !is_dropped(it) && it.kind != StoredKind::LogLikelihood && !it.name.ends_with("__");
    let kept = names(forecast.variables.iter().filter(is_kept));
    leaving_out(library, &derived, &kept)
}

fn thinned(thinning: u64) -> String {
    format!("idata.sel(draw=slice(None, None, {thinning}))")
}

fn on_fewer_draws(step: ForecastStage, library: Library, thinning: u64) -> String {
    let draws = format!("{{name: draws[::{thinning}] for name, draws in samples.items()}}");
    let code = match (library, step) {
        (Library::Numpyro, ForecastStage::Predictions) => format!("Predictive(model, {draws}, ...)"),
        (Library::Numpyro, _) => format!("log_likelihood(model, {draws}, ...)"),
        (_, ForecastStage::Predictions) => format!("pm.sample_posterior_predictive({}, ...)", thinned(thinning)),
        _ => format!("pm.compute_log_likelihood({}, ...)", thinned(thinning)),
    };
    with_code(&format!("Use one draw in {thinning}"), [code])
}

fn fewer_draws(library: Library, thinning: u64) -> String {
    let keep = format!("Keep one draw in {thinning}");
    match library {
        Library::Numpyro => with_code(&keep, [format!("MCMC(..., thinning={thinning})")]),
        Library::Stan(front) => with_code(&keep, [front.call(&format!("thin={thinning}"))]),
        Library::Nutpie => with_code(
            &format!("Make {thinning} times fewer iterations, of tuning too, or store them on disk"),
            ["nutpie.sample(..., zarr_store=nutpie.zarr_store.LocalStore(\"draws\", mkdir=True))".to_owned()],
        ),
        Library::Pymc => format!(
            "Make {thinning} times fewer iterations, of tuning too, since those are stored as well; or name only the variables \
             that you need in var_names."
        ),
        Library::Other => format!("{keep}."),
    }
}

fn leaving_out(library: Library, dropped: &[String], kept: &[String]) -> String {
    let dropped = list(dropped.iter().map(|name| harmless(name))).unwrap_or_default();
    let quoted = Vec::from_iter(kept.iter().map(|name| format!("{name:?}"))).join(", ");
    let kept =
        if kept.len() <= MAX_NAMES { format!("[{quoted}]") } else { "[v.name for v in model.free_RVs]".to_owned() };
    let afterwards =
        format!("Do not store {dropped}; pm.compute_deterministics gives that afterwards, for the draws that you need");
    match library {
        Library::Pymc => with_code(&afterwards, [format!("pm.sample(..., var_names={kept})")]),
        Library::Nutpie => with_code(&afterwards, [format!("nutpie.compile_pymc_model(model, var_names={kept})")]),
        Library::Numpyro => format!(
            "Do not record {dropped} with numpyro.deterministic while sampling; Predictive gives that afterwards, from the draws that you need."
        ),
        Library::Stan(_) => format!(
            "Declare {dropped} in the model block or in a local block, which Stan does not save; generate_quantities gives that \
             afterwards, for the draws that you need."
        ),
        Library::Other => format!("Do not store {dropped}; compute that afterwards, from the draws that you need."),
    }
}
