//! Fits and their chains. `ppamltracer.Fit` is written on top of the first, and the second is public as it is.

use std::path::PathBuf;

use ppamltracer_fits::{self as fits, Advance, Description, Draws, Model, Outcome, Plan, Role};
use ppamltracer_format::evidence::{Fallback, Variable};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::Deserialize;

use crate::error::{OrRaise, named};
use crate::tracer::Connection;

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct Fit(fits::Fit);

fn role(name: &str) -> Role {
    match name {
        "free" => Role::Free,
        "discrete" => Role::Discrete,
        _ => Role::Derived,
    }
}

fn numbers(doubles: &[u8]) -> Vec<f64> {
    doubles.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect()
}

/// What `_auto/model.py` sends.
#[derive(Deserialize)]
struct ModelParts {
    language: String,
    variables: Vec<Variable>,
    fallbacks: Vec<Fallback>,
}

#[pymethods]
impl Fit {
    #[new]
    fn new(
        py: Python<'_>,
        connection: &Connection,
        name: Option<String>,
        library: Option<String>,
        place: Option<(PathBuf, u32)>,
    ) -> PyResult<Self> {
        let place = place.map(|(file, line)| (file.display().to_string(), line));
        py.detach(|| fits::Fit::begin(connection.0, Description { name, library, place })).map(Self).or_raise(py)
    }

    fn set_library(&self, py: Python<'_>, library: &str) -> PyResult<()> {
        py.detach(|| self.0.set_library(library)).or_raise(py)
    }

    fn began_ns(&self) -> Option<u64> {
        self.0.began_ns()
    }

    fn add_chains(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        warm_up: u64,
        draws: Option<u64>,
        in_step: bool,
    ) -> PyResult<Vec<Chain>> {
        let added = py.detach(|| self.0.add_chains(names, Plan { warm_up, draws }, in_step)).or_raise(py)?;
        Ok(added.into_iter().map(Chain).collect())
    }

    /// Each predictor has its name, if it has one, and its doubles.
    fn describe(&self, py: Python<'_>, json: &str, predictors: Vec<(Option<String>, PyBackedBytes)>) -> PyResult<()> {
        let parts: ModelParts = serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let mut model = Model::written_in(&parts.language);
        parts.variables.into_iter().for_each(|variable| model.add_variable(variable));
        parts.fallbacks.into_iter().for_each(|fallback| model.add_fallback(fallback));
        predictors.into_iter().for_each(|(name, doubles)| model.add_predictor(name, numbers(&doubles)));
        self.0.describe(model).or_raise(py)
    }

    fn admits(&self, py: Python<'_>, role_name: &str, numbers: usize) -> PyResult<bool> {
        self.0.admits(role(role_name), numbers).or_raise(py)
    }

    /// `doubles` lie by chain, then by draw, then by element. `block` is the first element and the number of them.
    fn add_draws(
        &self,
        py: Python<'_>,
        variable: (String, Vec<usize>, String),
        chains: usize,
        block: (usize, usize),
        doubles: &[u8],
    ) -> PyResult<()> {
        let ((name, shape, role_name), (first, elements)) = (variable, block);
        let diagnose = || {
            let (values, role) = (numbers(doubles), role(&role_name));
            self.0.add_draws(&Draws { name: &name, shape: &shape, role, chains, first, elements, values: &values })
        };
        py.detach(diagnose).or_raise(py)
    }

    fn end(&self, py: Python<'_>, has_failed: bool) -> PyResult<()> {
        py.detach(|| self.0.end(if has_failed { Outcome::Failed } else { Outcome::Returned })).or_raise(py)
    }
}

/// One chain of a `Fit`. Any thread may report on it, and so may a forked child.
#[pyclass(frozen, module = "ppamltracer")]
pub struct Chain(pub fits::Chain);

/// Counts come as floats, since NumPy's booleans and JAX's scalars convert to those.
fn count(py: Python<'_>, what: &str, number: Option<f64>) -> PyResult<Option<u64>> {
    match number {
        Some(number) if !(0.0..=u64::MAX as f64).contains(&number) => {
            Err(named(py, "InvalidArgumentError", format!("{what} cannot be {number}")))
        }
        _ => Ok(number.map(|number| number as u64)),
    }
}

#[pymethods]
impl Chain {
    /// Starts its clock, or starts that again after a pause.
    fn start(&self, py: Python<'_>) -> PyResult<()> {
        self.0.start().or_raise(py)
    }

    /// Reports the iterations since the last report. Leave out what the sampler does not count.
    ///
    /// Divergences and draws at the maximum depth are ignored in warm-up. `energy` is the Hamiltonian after a single
    /// iteration. `seconds` is their time, if that is not all the time since the last report.
    #[pyo3(signature = (iterations = 1.0, *, gradients = None, divergences = None, max_depth_draws = None, step_size = None, energy = None, seconds = None))]
    #[allow(clippy::too_many_arguments)]
    fn advance(
        &self,
        py: Python<'_>,
        iterations: f64,
        gradients: Option<f64>,
        divergences: Option<f64>,
        max_depth_draws: Option<f64>,
        step_size: Option<f64>,
        energy: Option<f64>,
        seconds: Option<f64>,
    ) -> PyResult<()> {
        let advance = Advance {
            iterations: count(py, "iterations", Some(iterations))?.unwrap_or(0),
            gradients: count(py, "gradients", gradients)?,
            divergences: count(py, "divergences", divergences)?,
            max_depth_draws: count(py, "max_depth_draws", max_depth_draws)?,
            step_size,
            energy,
            duration_ns: count(py, "the time in nanoseconds", seconds.map(|seconds| seconds * 1e9))?,
        };
        self.0.advance(advance).or_raise(py)
    }

    /// Changes how many iterations it is to make in warm-up, and after that.
    fn plan(&self, py: Python<'_>, warm_up: u64, draws: Option<u64>) -> PyResult<()> {
        self.0.plan(Plan { warm_up, draws }).or_raise(py)
    }

    /// Gives the Hamiltonian of each draw after warm-up, where the reports have not.
    fn add_energies(&self, py: Python<'_>, energies: Vec<f64>) -> PyResult<()> {
        self.0.add_energies(&energies).or_raise(py)
    }

    /// Gives the ranks of the divergent ones among the draws that are kept, where the reports have not been of single draws.
    fn mark_divergent(&self, py: Python<'_>, draws: Vec<usize>) -> PyResult<()> {
        self.0.mark_divergent(&draws).or_raise(py)
    }

    /// Says that another process on this host runs it. That process then has a row in the summary.
    fn runs_in(&self, py: Python<'_>, pid: u32) -> PyResult<()> {
        self.0.runs_in(pid).or_raise(py)
    }

    fn _forget_iterations(&self, py: Python<'_>) -> PyResult<()> {
        self.0.forget_iterations().or_raise(py)
    }
}
