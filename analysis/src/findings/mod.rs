//! Why a run is slow, and what to do about it. Each rule is one file, with its words and an example.
//!
//! Wrong advice is worse than none, so a rule speaks only where a symptom and its measure agree.

mod after_sampling;
mod case;
mod correlation;
mod dear_gradient;
mod finding;
mod funnel;
mod growing_memory;
mod idle_cores;
mod library;
mod not_converged;
mod out_of_memory;
mod recompilation;
mod ridges;
mod short_of_cores;
mod slow_fallback;
mod spelling;
mod startup;
mod storing_less;
mod stuck;

use std::cmp::Reverse;
use std::collections::HashMap;

pub use case::Run;
pub use finding::{Finding, FindingKind};
pub use out_of_memory::{check as out_of_memory, limit_in_words, shortfall};

use crate::fits::covered_ns;
use case::Case;

/// Those that cast doubt on the results come first, and then the others by what they cost.
pub fn all(run: &Run<'_>) -> Vec<Finding> {
    let mut by_line = HashMap::<_, Vec<_>>::new();
    for fit in run.fits {
        by_line.entry((&fit.file, fit.line)).or_default().extend(&fit.stretches);
    }
    let line_ns = HashMap::<_, _>::from_iter(by_line.into_iter().map(|(line, all)| (line, covered_ns(all))));
    let mut findings = Vec::new();
    for fit in run.fits {
        findings.extend(about_a_fit(&Case {
            run,
            fit,
            evidence: &fit.evidence,
            line_ns: line_ns[&(&fit.file, fit.line)],
        }));
    }
    findings.extend(recompilation::check(run));
    findings.extend(after_sampling::check(run));
    findings.extend(growing_memory::check(run));
    findings.extend(startup::check(run, &findings));
    ranked(findings)
}

fn about_a_fit(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = funnel::check(case);
    let correlation = correlation::check(case, &findings);
    findings.extend(stuck::check(case));
    findings.extend(correlation);
    findings.extend(not_converged::check(case, findings.first()));
    findings.extend(slow_fallback::check(case));
    findings.extend(short_of_cores::check(case));
    // Any of those may be why a gradient's time counts for so much.
    if findings.iter().all(|finding| finding.kind == FindingKind::NotConverged) {
        findings.extend(dear_gradient::check(case));
    }
    findings.extend(idle_cores::check(case));
    findings
}

/// A cause that recurs in many fits ranks by what it costs in all of them.
fn ranked(mut findings: Vec<Finding>) -> Vec<Finding> {
    let cause = |it: &Finding| (it.kind, it.file.clone(), it.line);
    let mut costs = HashMap::<_, u64>::new();
    for finding in &findings {
        let sum = costs.entry(cause(finding)).or_default();
        *sum = sum.saturating_add(finding.cost_ns);
    }
    findings.sort_by_cached_key(|it| {
        let doubt = it.casts_doubt.then_some(Reverse(it.kind));
        Reverse((doubt, costs[&cause(it)], it.cost_ns))
    });
    findings
}
