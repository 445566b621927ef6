//! Takes in a fit's draws, one parameter at a time, and gives the diagnostics and the evidence at the end.

use std::collections::BTreeSet;
use std::sync::Mutex;

use ppamltracer_core::Result;
use ppamltracer_format::evidence::{Element, Evidence, Variable};
use ppamltracer_format::fit::Diagnosis;

use crate::diagnostics::Diagnoser;
use crate::lock::patiently;
use crate::model::Model;
use crate::sample::{Offer, Sample};
use crate::worst::Worst;
use crate::{ridge, squeeze};

/// What a variable is to the sampler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A parameter that it samples. If that never moves, the sampler is broken.
    Free,
    /// A parameter of whole numbers, which the data may leave only one value.
    Discrete,
    /// Something computed from those, which may well be constant.
    Derived,
}

/// One element of a variable.
pub struct Parameter<'a> {
    pub element: Element,
    pub shape: &'a [usize],
    pub rank: usize,
    pub role: Role,
    pub chains: usize,
    /// Chain after chain.
    pub draws: &'a [f64],
}

/// What the chains' reports add to the draws.
pub struct Circumstances {
    /// For each chain, the ranks of its divergent draws.
    pub divergent_draws: Vec<Vec<usize>>,
    pub has_long_trajectories: bool,
    pub has_paused: bool,
}

#[derive(Default)]
pub struct Review {
    worst: Worst,
    sample: Sample,
    has_discrete: bool,
}

impl Review {
    /// The lock is free during the long work.
    pub fn take(review: &Mutex<Self>, diagnoser: &mut Diagnoser, parameter: Parameter<'_>) -> Result<()> {
        let Parameter { element, shape, rank, role, chains, draws } = parameter;
        if role == Role::Discrete {
            patiently(review)?.has_discrete = true;
        }
        if draws.iter().any(|draw| !draw.is_finite()) {
            if role != Role::Derived {
                patiently(review)?.worst.not_finite.get_or_insert(element.label);
            }
            return Ok(());
        }
        if role != Role::Free && draws.iter().all(|&draw| draw == draws[0]) {
            return Ok(());
        }
        let own = diagnoser.diagnose(draws);
        let mut review = patiently(review)?;
        review.worst.take(&element, chains, draws, own);
        if role == Role::Free {
            review.worst.take_movement(&element, chains, draws);
            let (name, label) = (&element.variable, &element.label);
            review.sample.offer(Offer { name, shape, rank, label, chains, draws, ess: own.ess_bulk });
        }
        Ok(())
    }

    pub fn diagnosis(&self) -> Diagnosis {
        self.worst.diagnosis()
    }

    pub fn evidence(self, model: &Model, circumstances: &Circumstances) -> Evidence {
        let is_divergent = |(chain, draw): (usize, usize)| {
            circumstances.divergent_draws.get(chain).is_some_and(|draws| draws.binary_search(&draw).is_ok())
        };
        let rows = self.sample.thinning.rows().enumerate();
        let divergent = Vec::from_iter(rows.filter(|&(_, row)| is_divergent(row)).map(|(rank, _)| rank));
        let mut evidence = Evidence {
            language: model.language.clone(),
            squeezes: squeeze::find(&self.sample, model, &divergent),
            ridge: ridge::find(&self.sample, model, circumstances.has_long_trajectories, &divergent),
            divergent_draws: circumstances.divergent_draws.iter().map(|draws| draws.len() as u64).sum(),
            has_paused: circumstances.has_paused,
            has_discrete: self.has_discrete,
            fallbacks: model.fallbacks.clone(),
            ..self.worst.evidence()
        };
        evidence.variables = variables_named_in(&evidence, model, &self.sample);
        evidence
    }
}

/// With the observed variable that has the most data. Without a description, a variable has only its shape.
fn variables_named_in(evidence: &Evidence, model: &Model, sample: &Sample) -> Vec<Variable> {
    let elements = (evidence.suspects.iter().map(|suspect| &suspect.element))
        .chain(&evidence.still_parameters)
        .chain(evidence.squeezes.iter().flat_map(|squeeze| [&squeeze.group, &squeeze.scale]));
    let mut names = BTreeSet::from_iter(elements.map(|element| &element.variable));
    names.extend(evidence.ridge.iter().flat_map(|ridge| &ridge.members));
    let observed = model.variables.values().filter(|variable| variable.is_observed);
    names.extend(observed.max_by_key(|it| (it.shape.iter().product::<usize>(), &it.name)).map(|it| &it.name));

    let described = |name: &String| {
        let mut variable = model.variables.get(name).cloned().unwrap_or_default();
        variable.name.clone_from(name);
        // The squeezes say all that is needed of these, and a model may have thousands.
        variable.scales = None;
        if let Some(block) = sample.blocks.iter().find(|block| block.name == *name) {
            variable.shape.clone_from(&block.shape);
        }
        variable
    };
    names.into_iter().map(described).collect()
}
