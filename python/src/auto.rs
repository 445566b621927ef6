//! The command's side of `--auto`, for a `with ppamltracer.auto():` block.

use std::error::Error;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::sync::Mutex;

use ppamltracer_analysis::Claim;
use ppamltracer_cli::{Auto, More, claim_base};
use ppamltracer_core::store::new_run_id;
use ppamltracer_core::{Options, variable};
use pyo3::prelude::*;

use crate::error::named;

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct AutoRun {
    #[pyo3(get)]
    variables: Vec<(&'static str, OsString)>,
    /// Says so if another run has the usual base.
    #[pyo3(get)]
    notice: Option<String>,
    auto: Mutex<Option<(Auto, Claim)>>,
    /// A forked child must leave the folder alone.
    owner: u32,
}

#[pymethods]
impl AutoRun {
    #[new]
    fn new(
        py: Python<'_>,
        base: PathBuf,
        may_move: bool,
        measures: Option<&str>,
        functions: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let start = || -> Result<_, Box<dyn Error>> {
            let (claim, notice) = claim_base(&base, may_move)?;
            let (base, run_id) = (path::absolute(claim.base())?, new_run_id());
            let more = [More::Lines, More::Variables].into_iter().find(|more| Some(more.name()) == measures);
            let mut auto = Auto::new(more, functions.as_deref()).map_err(|error| error.to_string())?;
            auto.follow(Options::new().base(&base).run_id(&run_id), false);
            let mut variables = auto.variables().to_vec();
            variables.push((variable::RUN_ID, run_id.into()));
            variables.push((variable::BASE, base.into()));
            Ok(Self { variables, notice, auto: Mutex::new(Some((auto, claim))), owner: std::process::id() })
        };
        start().map_err(|error| named(py, "OTFWriterInitializationError", error))
    }

    /// Adds the results to the trace, if there is one, and removes the folder.
    fn finish(&self, py: Python<'_>, base: Option<PathBuf>) -> PyResult<()> {
        let add = |((mut auto, _claim), base): ((Auto, Claim), PathBuf)| {
            auto.stop_following();
            auto.measure_stan_models(|| false).and_then(|()| auto.add_results(&base)).map_err(|error| error.to_string())
        };
        let auto = self.take();
        py.detach(|| auto.zip(base).map_or(Ok(()), add)).map_err(|error| named(py, "OTFWriterCloseError", error))
    }
}

impl AutoRun {
    fn take(&self) -> Option<(Auto, Claim)> {
        let auto = self.auto.try_lock().ok()?.take();
        if self.owner == std::process::id() {
            return auto;
        }
        std::mem::forget(auto);
        None
    }
}

impl Drop for AutoRun {
    fn drop(&mut self) {
        self.take();
    }
}

#[pyfunction]
pub fn lend_package(folder: PathBuf) {
    ppamltracer_cli::lend_python_package(folder);
}

#[pyfunction]
pub fn note_departure(is_leaving: bool) {
    ppamltracer_core::note_departure(is_leaving);
}
