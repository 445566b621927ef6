//! What the rules are given: the whole run, and one fit in it.

use std::collections::BTreeMap;

use ppamltracer_format::evidence::{Evidence, Variable, trajectory_steps};
use ppamltracer_format::fact::{Fact, Place};

use super::finding::{Finding, FindingKind};
pub use super::library::{Front, Library};
use crate::fits::{FitRow, covered_ns};
use crate::models::ModelRow;
use crate::name::Name;
use crate::stages::{RunStage, StageRow};
use crate::words::{harmless, place};

pub const SECOND: u64 = 1_000_000_000;

pub struct Run<'a> {
    whole_ns: u64,
    stages: &'a [StageRow],
    pub fits: &'a [FitRow],
    pub models: &'a [ModelRow],
    pub facts: &'a [Fact],
    /// How many fits have sampled side by side, on average, and in how many processes.
    pub fits_at_once: f64,
    pub processes_at_once: f64,
}

impl<'a> Run<'a> {
    pub fn new(stages: &'a [StageRow], fits: &'a [FitRow], models: &'a [ModelRow], facts: &'a [Fact]) -> Self {
        let mut by_writer = BTreeMap::<u32, Vec<_>>::new();
        for fit in fits {
            by_writer.entry(fit.writer).or_default().extend(&fit.stretches);
        }
        let sampling_ns = covered_ns(by_writer.values().flatten().copied()).max(1) as f64;
        let each_fit_ns: f64 = fits.iter().map(|fit| covered_ns(fit.stretches.iter().copied()) as f64).sum();
        let each_process_ns: f64 = by_writer.into_values().map(|all| covered_ns(all) as f64).sum();
        Self {
            whole_ns: stages.iter().map(|stage| stage.ns).sum(),
            stages,
            fits,
            models,
            facts,
            fits_at_once: each_fit_ns / sampling_ns,
            processes_at_once: each_process_ns / sampling_ns,
        }
    }

    pub fn stage_ns(&self, stage: RunStage) -> u64 {
        self.stages.iter().find(|row| row.name == stage).map_or(0, |row| row.ns)
    }

    /// The part of the whole run that this time is.
    pub fn share(&self, ns: u64) -> f64 {
        ns as f64 / self.whole_ns.max(1) as f64
    }

    /// The line of the user's that has led to most of a stage's time.
    pub fn main_line(&self, stage: RunStage) -> Place {
        let mut by_line = BTreeMap::<&Place, u64>::new();
        for fact in self.facts {
            if let Fact::Calls { name, self_ns, place: place @ Some(_), .. } = fact
                && RunStage::of_phase(&Name::new(name)) == Some(stage)
            {
                let sum = by_line.entry(place).or_default();
                *sum = sum.saturating_add(*self_ns);
            }
        }
        by_line.into_iter().max_by_key(|&(_, ns)| ns).and_then(|(place, _)| place.clone())
    }

    /// The front end of the first fit that Stan has sampled.
    pub fn front_of_stan(&self) -> Option<Front> {
        self.fits.iter().find_map(|fit| match Library::of(fit.evidence.caller.as_deref()) {
            Library::Stan(front) => Some(front),
            _ => None,
        })
    }

    /// Whether any fit was called through this library.
    pub fn uses(&self, library: Library) -> bool {
        self.fits.iter().any(|fit| Library::of(fit.evidence.caller.as_deref()) == library)
    }
}

pub struct Case<'a> {
    pub run: &'a Run<'a>,
    pub fit: &'a FitRow,
    pub evidence: &'a Evidence,
    /// The wall time in which the fits of this line have sampled. Many short fits matter as much as one long one.
    pub line_ns: u64,
}

impl Case<'_> {
    /// The library that the user called.
    pub fn caller(&self) -> Library {
        Library::of(self.evidence.caller.as_deref())
    }

    /// The library in which the model is written.
    pub fn language(&self) -> Library {
        match self.caller() {
            formula @ Library::Stan(Front::Brms | Front::Rstanarm) => formula,
            Library::Nutpie if self.evidence.language.is_none() => Library::Other,
            _ => Library::of(self.evidence.language.as_deref().or(self.evidence.caller.as_deref())),
        }
    }

    pub fn variable(&self, name: &str) -> Variable {
        let known = self.evidence.variables.iter().find(|variable| variable.name == name);
        known.cloned().unwrap_or_else(|| Variable { name: name.to_owned(), ..Variable::default() })
    }

    /// Such as `b[3] (model.py:12)`.
    pub fn located(&self, label: &str, variable: &str) -> String {
        harmless(label) + &in_brackets(&self.variable(variable).place)
    }

    /// The wall time in which this fit has sampled.
    pub fn sampling_ns(&self) -> u64 {
        covered_ns(self.fit.stretches.iter().copied())
    }

    /// How many of its chains have run at once, on average. Those that advance in step count as one.
    pub fn chains_at_once(&self) -> f64 {
        self.fit.sampler_ns.unwrap_or(0) as f64 / self.sampling_ns().max(1) as f64
    }

    /// The draws after warm-up, in all chains.
    pub fn draws(&self) -> f64 {
        self.evidence.chains as f64 * self.evidence.draws as f64
    }

    /// The part of the draws that diverged.
    pub fn divergent_share(&self) -> f64 {
        match self.fit.divergences {
            Some(count) => count as f64 / self.draws_made().map(|draws| draws as f64).sum::<f64>().max(1.0),
            None => self.evidence.divergent_draws as f64 / self.draws().max(1.0),
        }
    }

    /// Whether most trajectories were cut off at the maximum depth, before they could cross the posterior.
    pub fn is_cut_off(&self) -> bool {
        let cut_off: f64 = self.fit.chains.iter().filter_map(|chain| chain.max_depth_draws).map(|it| it as f64).sum();
        2.0 * cut_off > self.draws_made().map(|draws| draws as f64).sum::<f64>().max(1.0)
    }

    /// Each chain's draws after warm-up, with those that thinning has dropped.
    pub fn draws_made(&self) -> impl Iterator<Item = u64> {
        self.fit.chains.iter().filter_map(|chain| chain.iterations?.checked_sub(chain.warm_up_iterations?))
    }

    /// After warm-up, over all chains.
    pub fn trajectory_steps(&self) -> Option<f64> {
        let known = Vec::from_iter(
            self.fit.chains.iter().filter_map(|chain| trajectory_steps(chain.gradients_per_draw, chain.step_size)),
        );
        (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
    }

    pub fn has_failed_to_converge(&self) -> bool {
        self.fit.converged == Some(false)
    }

    /// A finding on this fit, at its line, whose remedy would save this part of its sampling time.
    pub fn finding(&self, kind: FindingKind, message: String, remedy: String, saved_share: f64) -> Finding {
        Finding {
            fit: Some(self.fit.name.clone()),
            file: self.fit.file.clone(),
            line: self.fit.line,
            cost_ns: (saved_share * self.sampling_ns() as f64) as u64,
            ..Finding::new(kind, message, remedy)
        }
    }
}

/// Such as ` (model.py:12)`, or nothing.
pub fn in_brackets(at: &Place) -> String {
    at.as_ref().map(|(file, line)| format!(" ({})", place(&Name::new(file), *line))).unwrap_or_default()
}

/// A remedy's sentence, and then its lines of code.
pub fn with_code(sentence: &str, code: impl IntoIterator<Item = String>) -> String {
    let code = Vec::from_iter(code.into_iter().map(|line| harmless(&line)));
    if code.is_empty() { format!("{sentence}.") } else { format!("{sentence}:\n{}", code.join("\n")) }
}
