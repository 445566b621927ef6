//! What an adapter knows of a model: its variables, its data, and the parts of it that are not compiled.

use std::collections::HashMap;

use ppamltracer_format::evidence::{Fallback, Predictor, Support, Variable};

use crate::moments::{Direction, mean};

const MAX_FALLBACKS: usize = 8;

/// A model's description. All of it is optional, and only makes the findings more exact.
#[derive(Default)]
pub struct Model {
    pub(crate) language: Option<String>,
    pub(crate) variables: HashMap<String, Variable>,
    pub(crate) predictors: Vec<(Predictor, Direction)>,
    pub(crate) fallbacks: Vec<Fallback>,
}

impl Model {
    /// One that is written with this library.
    pub fn written_in(language: &str) -> Self {
        Self { language: Some(language.to_owned()), ..Self::default() }
    }

    /// Adds a free or an observed variable.
    pub fn add_variable(&mut self, variable: Variable) {
        self.variables.insert(variable.name.clone(), variable);
    }

    /// Adds a column of the data. A thousand evenly spaced rows of it will do.
    pub fn add_predictor(&mut self, name: Option<String>, values: Vec<f64>) {
        let mean = mean(&values);
        if let Some(direction) = Direction::of(values) {
            self.predictors.push((Predictor { name, mean, deviation: direction.deviation }, direction));
        }
    }

    /// Adds a part of the density that is not compiled.
    pub fn add_fallback(&mut self, fallback: Fallback) {
        if self.fallbacks.len() < MAX_FALLBACKS {
            self.fallbacks.push(fallback);
        }
    }

    pub(crate) fn support_of(&self, variable: &str) -> Support {
        self.variables.get(variable).map_or(Support::Other, |variable| variable.support)
    }

    /// The variables on which this one's spread may depend, if that is known.
    pub(crate) fn scales_of(&self, variable: &str) -> Option<&[String]> {
        self.variables.get(variable)?.scales.as_deref()
    }
}
