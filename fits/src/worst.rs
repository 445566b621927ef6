//! The worst that a fit's parameters show, one parameter at a time.

use ppamltracer_format::evidence::{Element, Evidence, Suspect};
use ppamltracer_format::fit::Diagnosis;

use crate::diagnostics::{Diagnoser, Diagnostics};
use crate::moments::median;
use crate::picture;

/// Above this R-hat, chains plainly disagree.
const DISAGREEING: f64 = 1.05;
const MAX_VARIABLES: usize = 5;
/// So much is copied of the worst parameter.
const MAX_CHAINS: usize = 16;
const MAX_DRAWS: usize = 2000;
/// A chain hardly moves if its range is under this part of the widest chain's.
const STILL: f64 = 0.01;

/// Parameters whose chains disagree come first, and then those with fewer effective samples.
fn is_more_suspect(one: Diagnostics, other: Diagnostics) -> bool {
    let rank = |it: Diagnostics| (it.r_hat <= DISAGREEING, it.ess_bulk);
    rank(one) < rank(other)
}

#[derive(Default)]
pub struct Worst {
    /// The worst of each figure.
    figures: Option<Diagnostics>,
    /// The worst element of each of the worst variables, in order.
    suspects: Vec<(Element, Diagnostics)>,
    /// The chains of the first.
    traces: Vec<Vec<f64>>,
    /// A free parameter that has a draw which is no finite number. No figure can then speak for the fit.
    pub not_finite: Option<String>,
    parameters: u64,
    chains: usize,
    draws: usize,
    /// How many parameters must move, and in how many of those each chain hardly does.
    moving: u64,
    still_in: Vec<u64>,
    /// Parameters that never move in some chains, with those chains.
    constants: Vec<(Element, Vec<usize>)>,
}

impl Worst {
    /// Takes in one parameter's draws, chain after chain, and their diagnostics.
    pub fn take(&mut self, element: &Element, chains: usize, draws: &[f64], own: Diagnostics) {
        self.parameters += 1;
        self.chains = chains;
        self.draws = draws.len() / chains;
        self.figures = Some(self.figures.map_or(own, |known| known.worst(own)));
        let namesake = self.suspects.iter().position(|(known, _)| known.variable == element.variable);
        let place = self.suspects.partition_point(|&(_, known)| !is_more_suspect(own, known));
        if place > namesake.unwrap_or(MAX_VARIABLES - 1) {
            return;
        }
        if let Some(namesake) = namesake {
            self.suspects.remove(namesake);
        }
        self.suspects.insert(place, (element.clone(), own));
        self.suspects.truncate(MAX_VARIABLES);
        if place == 0 {
            let thinned = |chain: &[f64]| chain.iter().step_by(chain.len().div_ceil(MAX_DRAWS)).copied().collect();
            self.traces = draws.chunks(self.draws).take(MAX_CHAINS).map(thinned).collect();
        }
    }

    /// Notes the chains in which a parameter that must move does not.
    pub fn take_movement(&mut self, element: &Element, chains: usize, draws: &[f64]) {
        let range = |chain: &[f64]| chain.iter().map(|draw| (draw - chain[0]).abs()).fold(0.0, f64::max);
        let ranges = Vec::from_iter(draws.chunks(draws.len() / chains).map(range));
        let widest = ranges.iter().copied().fold(0.0, f64::max);
        self.moving += 1;
        self.still_in.resize(chains, 0);
        for (count, &range) in self.still_in.iter_mut().zip(&ranges) {
            *count += u64::from(range <= STILL * widest);
        }
        let constant_in = Vec::from_iter((0..chains).filter(|&chain| ranges[chain] == 0.0));
        let is_new = self.constants.iter().all(|(known, _)| known.variable != element.variable);
        if !constant_in.is_empty() && is_new && self.constants.len() < MAX_VARIABLES {
            self.constants.push((element.clone(), constant_in));
        }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        match (&self.not_finite, self.figures) {
            (None, Some(Diagnostics { ess_bulk, ess_tail, r_hat })) => Diagnosis {
                ess_bulk: Some(ess_bulk),
                ess_tail: Some(ess_tail),
                r_hat: Some(r_hat),
                worst_parameter: self.suspects.first().map(|(element, _)| element.label.clone()),
            },
            (worst_parameter, _) => Diagnosis { worst_parameter: worst_parameter.clone(), ..Diagnosis::default() },
        }
    }

    /// Its part of the evidence.
    pub fn evidence(self) -> Evidence {
        let is_still = |chain: &usize| self.still_in.get(*chain).is_some_and(|&count| 10 * count >= 9 * self.moving);
        let still_parameters = self.constants.iter().filter(|(_, chains)| !chains.iter().all(is_still));
        let suspect = |(element, own): &(Element, Diagnostics)| Suspect {
            element: element.clone(),
            ess_bulk: own.ess_bulk,
            r_hat: Some(own.r_hat).filter(|r_hat| r_hat.is_finite()),
        };
        Evidence {
            parameters: self.parameters,
            free_parameters: self.moving,
            chains: self.chains as u64,
            draws: self.draws as u64,
            lone_chain_ess: self.lone_chain_ess(),
            traces: self.suspects.first().map(|(element, _)| picture::traces(element.label.clone(), &self.traces)),
            still_chains: (0..self.chains).filter(is_still).collect(),
            still_parameters: still_parameters.map(|(element, _)| element.clone()).collect(),
            suspects: self.suspects.iter().map(suspect).collect(),
            ..Evidence::default()
        }
    }

    fn lone_chain_ess(&self) -> Option<f64> {
        let mut diagnoser = Diagnoser::new(1, self.traces.first()?.len())?;
        Some(median(&Vec::from_iter(self.traces.iter().map(|chain| diagnoser.diagnose(chain).ess_bulk))))
    }
}
