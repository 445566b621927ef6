//! `stuck`: a chain or a parameter does not move, because every proposal is rejected. More draws cannot help.
//!
//! ```python
//! pm.sample(step=pm.Metropolis(scaling=1e6, tune=False))     # never accepts
//! pm.sample()                                                # mended
//! ```

use super::case::{Case, Library, with_code};
use super::finding::{Finding, FindingKind};
use crate::words::{count, counted, harmless, list, rough};

pub fn check(case: &Case<'_>) -> Option<Finding> {
    let evidence = case.evidence;
    if !case.has_failed_to_converge() || (evidence.still_chains.is_empty() && evidence.still_parameters.is_empty()) {
        return None;
    }
    let finding = if evidence.still_chains.is_empty() { parameters(case) } else { chains(case) };
    Some(Finding { casts_doubt: true, picture: evidence.traces.clone(), ..finding })
}

fn chains(case: &Case<'_>) -> Finding {
    let (still, all) = (&case.evidence.still_chains, &case.fit.chains);
    // An ensemble's walkers each have draws, but are one chain of the fit.
    let name = |&rank: &usize| match all.get(rank).filter(|_| all.len() as u64 == case.evidence.chains) {
        Some(chain) => harmless(&chain.name.to_string()),
        None => format!("walker {rank}"),
    };
    let is_every = still.len() as u64 == case.evidence.chains;
    let subject = if is_every {
        "No chain moves".to_owned()
    } else {
        let verb = if still.len() == 1 { "moves" } else { "move" };
        format!("{} hardly {verb}", list(still.iter().map(name)).unwrap_or_default())
    };
    let step_size = all
        .get(still[0])
        .and_then(|chain| chain.step_size)
        .map(|size| format!(", with a step size of {}", rough(size)));
    let divergences = case
        .fit
        .divergences
        .filter(|&count| count > 0)
        .map(|it| format!(" and {} in the fit", counted(it, "divergence")));
    let message = format!(
        "{subject} in {} draws{}{}. More draws would not help.",
        count(case.evidence.draws),
        step_size.as_deref().unwrap_or_default(),
        divergences.filter(|_| step_size.is_some()).unwrap_or_default(),
    );
    let remedy = if is_every {
        let sentence = "Let warm-up adapt the steps. If it does already, look for a gradient that is not finite or a density that jumps";
        with_code(sentence, case.caller().call(["tune=1000", "NUTS(model), num_warmup=1000, ...", "iter_warmup=1000"]))
    } else {
        let start = match case.caller() {
            Library::Nutpie => None,
            library => library.call([
                "init=\"adapt_diag\", initvals={...}",
                "NUTS(model, init_strategy=numpyro.infer.init_to_median()), ...",
                "inits=0.1",
            ]),
        };
        with_code(
            "Start every chain at plausible values, with a full warm-up, and rule out absurd ones with tighter priors",
            start,
        )
    };
    let mut finding = case.finding(FindingKind::Stuck, message, remedy, 1.0);
    finding.parameters = case.evidence.suspects.iter().map(|suspect| suspect.element.variable.clone()).collect();
    finding
}

fn parameters(case: &Case<'_>) -> Finding {
    let still = &case.evidence.still_parameters;
    let names = list(still.iter().map(|it| case.located(&it.label, &it.variable))).unwrap_or_default();
    let message = format!(
        "{names} never {} in a chain's {} draws, while other parameters do. More draws would not help.",
        if still.len() == 1 { "moves" } else { "move" },
        count(case.evidence.draws),
    );
    let remedy = format!(
        "Every proposal for {} is rejected. Leave it to NUTS if it is continuous, or let its own step method adapt; if it is meant \
         to be constant, make it data.",
        harmless(&still[0].label)
    );
    let mut finding = case.finding(FindingKind::Stuck, message, remedy, 1.0);
    finding.parameters = still.iter().map(|element| element.variable.clone()).collect();
    finding.at(&case.variable(&still[0].variable).place)
}
