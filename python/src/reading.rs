//! Reading traces, and the command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use ppamltracer_analysis::{Call, Datum, Detail, Name, Summary, Trace};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::error::named;

fn read<T: Send>(py: Python<'_>, read: impl FnOnce() -> ppamltracer_analysis::Result<T> + Send) -> PyResult<T> {
    py.detach(read).map_err(|error| named(py, "ReadError", error))
}

/// A trace as it stood when it was opened.
#[pyclass(frozen, module = "ppamltracer._native")]
pub struct Snapshot(Trace);

impl Snapshot {
    fn check_unreplaced(&self, py: Python<'_>) -> PyResult<()> {
        if self.0.is_replaced() {
            let message = format!("{} has been replaced or removed since it was loaded", self.0.base().display());
            return Err(named(py, "ReadError", message));
        }
        Ok(())
    }
}

#[pymethods]
impl Snapshot {
    #[new]
    fn new(py: Python<'_>, trace: PathBuf) -> PyResult<Self> {
        // Absolute, so that it can still be read after a change of folder.
        let trace = std::path::absolute(&trace).unwrap_or(trace);
        read(py, || Trace::open(trace)).map(Self)
    }

    /// The summary as JSON, with the tree and the lanes, and as the command's plain text; the answer with which
    /// that begins; and the warning for those who list its calls.
    fn summary(&self, py: Python<'_>, key: Option<&[u8]>) -> PyResult<(String, String, String, Option<String>)> {
        let mut detail = Detail::default();
        (detail.tree, detail.lanes, detail.key) = (true, true, key.map(Name::new));
        let mut summary = read(py, || Summary::of(&self.0, &detail))?;
        let json = serde_json::to_string(&summary).map_err(|error| named(py, "ReadError", error))?;
        summary.lanes = None;
        summary.tree.take_if(|_| key.is_some() || !self.0.has_automatic_stages());
        let base = self.0.base();
        let mut table = ppamltracer_cli::render::summary(&summary, base.file_name().map_or(base, AsRef::as_ref));
        for warning in &summary.warnings {
            table += &format!("\nwarning: {}", ppamltracer_analysis::words::harmless(&warning.message));
        }
        let kept_only = summary.kept_only().map(|warning| warning.message);
        let plain = |text: &str| anstream::adapter::strip_str(text.trim_end()).to_string();
        Ok((json, plain(&table), plain(&ppamltracer_cli::render::answer(&summary)), kept_only))
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        // A notebook keeps every page that it has shown.
        const BLOCKS: usize = 30_000;
        self.check_unreplaced(py)?;
        Ok(read(py, || ppamltracer_cli::render::report(&self.0, BLOCKS))?.0)
    }

    /// Every call as a tuple, in the order of their starts.
    fn calls<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.check_unreplaced(py)?;
        let calls = read(py, || {
            let mut calls = Vec::new();
            self.0.for_each_call(|call| calls.push(call))?;
            calls.sort_by_key(|call| (call.start_ns, call.rank));
            Ok(calls)
        })?;
        let zero_ns = i128::from(self.0.zero_epoch_ns().unwrap_or(0));
        let mut strings = HashMap::<Name, Bound<'py, PyString>>::new();
        let mut string =
            |name: Name| strings.entry(name).or_insert_with_key(|name| PyString::new(py, &name.to_string())).clone();
        let rows = PyList::empty(py);
        for Call { lane, phase, start_ns, duration_ns, self_ns, depth, unfinished, values, .. } in calls {
            let by_key = PyDict::new(py);
            for (key, datum) in values {
                let value = match datum {
                    Datum::Int(int) => int.into_bound_py_any(py)?,
                    Datum::Float(float) => float.into_bound_py_any(py)?,
                    Datum::Text(text) => string(text).into_any(),
                };
                by_key.set_item(string(key), value)?;
            }
            let start_ns = (zero_ns + i128::from(start_ns)).clamp(0, u64::MAX.into()) as u64;
            rows.append((string(lane), string(phase), start_ns, duration_ns, self_ns, depth, unfinished, by_key))?;
        }
        Ok(rows)
    }
}

#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ppamltracer_cli::main(arguments))
}

#[pyfunction]
pub fn format_duration(ns: u64) -> String {
    ppamltracer_analysis::words::duration(ns)
}
