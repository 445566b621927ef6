//! The command's side of `--auto`, for a `with ppamltracer.auto():` block.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use ppamltracer_cli::Auto;
use pyo3::prelude::*;

use crate::error::named;

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct AutoRun {
    #[pyo3(get)]
    variables: Vec<(&'static str, OsString)>,
    auto: Mutex<Option<Auto>>,
    /// A forked child must leave the folder alone.
    owner: u32,
}

#[pymethods]
impl AutoRun {
    #[new]
    fn new(py: Python<'_>, measures_variables: bool, functions: Option<Vec<String>>) -> PyResult<Self> {
        let auto = Auto::new(measures_variables, functions.as_deref());
        let auto = auto.map_err(|error| named(py, "OTFWriterInitializationError", error))?;
        let mut variables = auto.variables().to_vec();
        variables.push((ppamltracer_core::variable::RUN_ID, ppamltracer_core::store::new_run_id().into()));
        Ok(Self { variables, auto: Mutex::new(Some(auto)), owner: std::process::id() })
    }

    /// Adds the results to the trace, if there is one, and removes the folder.
    fn finish(&self, py: Python<'_>, base: Option<PathBuf>) -> PyResult<()> {
        let add = |(auto, base): (Auto, PathBuf)| auto.add_results(&base).map_err(|error| error.to_string());
        let auto = self.take();
        py.detach(|| auto.zip(base).map_or(Ok(()), add)).map_err(|error| named(py, "OTFWriterCloseError", error))
    }
}

impl AutoRun {
    fn take(&self) -> Option<Auto> {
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
