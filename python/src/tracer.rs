//! An open tracer. Opening, defining, flushing and closing let other threads run.

use std::path::PathBuf;
use std::time::Duration;

use ppamltracer_core::store::{DefinitionsFile, Paths};
use ppamltracer_core::{Binding, Given, Handle, Options, Phase, Size};
use ppamltracer_format::fact::{Fact, Place, Recompiled};
use ppamltracer_format::memory::Shortage;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::cost::{self, Loops, STYLES};
use crate::defined::Defined;
use crate::error::OrRaise;
use crate::task;

/// What the interpreter adds to `with phase.running():`, roughly, for where that is not measured.
const CALL_COST: Duration = Duration::from_nanos(100);

/// What the files' names start with, for a base as the user gives it.
#[pyfunction]
pub fn base_for(given: PathBuf) -> std::ffi::OsString {
    Paths::new(&Paths::base_for(&given)).base().into()
}

/// The id of the trace that is at this base now.
#[pyfunction]
pub fn trace_id(py: Python<'_>, base: PathBuf) -> Option<u64> {
    py.detach(|| Some(DefinitionsFile::new(Paths::new(&base)).lock().ok()?.journal().trace.as_ref()?.id))
}

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct Connection(pub Handle);

#[pymethods]
impl Connection {
    /// With `inherit`, joins the trace `trace_id`, or any that is in use, and never replaces one.
    #[new]
    #[pyo3(signature = (*, base, resolution, enabled, side_dir, run_id, inherit, trace_id, max_size = None, shared = false))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        base: Option<PathBuf>,
        resolution: Option<String>,
        enabled: Option<bool>,
        side_dir: Option<PathBuf>,
        run_id: Option<String>,
        inherit: bool,
        trace_id: Option<u64>,
        max_size: Option<String>,
        shared: bool,
    ) -> PyResult<Self> {
        let resolution = resolution.map(|text| text.parse()).transpose().or_raise(py)?;
        let max_size = Size::bytes_in(max_size).or_raise(py)?;
        let options = Options::from(Given { base, resolution, enabled, side_dir, run_id, max_size }).binding(Binding {
            call_cost: CALL_COST,
            measures_cost: true,
            raises: true,
            workers_follow: true,
            is_shared: shared,
            stand_in: None,
        });
        let opened = py.detach(|| if inherit { options.inherit(trace_id) } else { options.open() });
        Ok(Self(opened.or_raise(py)?.into_handle()))
    }

    /// `users` are the phase and the context manager of the marked loops.
    fn measure_costs(
        &self,
        py: Python<'_>,
        users: [Bound<'_, Defined>; 2],
        loops: [Loops<'_>; STYLES],
        has_gil: bool,
    ) -> PyResult<()> {
        let bind = |phase: Phase| users.iter().for_each(|user| user.get()._bind(phase.to_bits().into()));
        // A task's calls would go to a real stream, and a shared tracer's first user has measured already.
        if task::running(py).is_some() || self.0.has_other_users() {
            return Ok(());
        }
        cost::measure(self.0, &bind, loops, has_gil)
    }

    /// The absolute base and the trace's id; `None` if tracing is disabled.
    fn trace(&self) -> Option<(std::ffi::OsString, u64)> {
        Some((self.0.base()?.into(), self.0.trace_id()?))
    }

    fn remark(&self, text: &str) {
        self.0.remark(text);
    }

    /// A time that a library has measured itself.
    fn add_total(
        &self,
        py: Python<'_>,
        name: String,
        lane: String,
        calls: u64,
        ns: u64,
        place: GivenPlace,
    ) -> PyResult<()> {
        self.add(py, Fact::Total { name, lane, calls, ns, place: as_text(place) })
    }

    /// More calls of an automatic phase that one line has led to, with their total and their self time.
    fn add_calls(
        &self,
        py: Python<'_>,
        name: String,
        place: GivenPlace,
        calls: u64,
        ns: u64,
        self_ns: u64,
    ) -> PyResult<()> {
        self.add(py, Fact::Calls { name, calls, ns, self_ns, place: as_text(place) })
    }

    /// More compilations of a function that had been compiled before. `why` is their cause, and an example of it.
    fn add_recompiled(
        &self,
        py: Python<'_>,
        function: String,
        place: GivenPlace,
        why: (String, Option<String>),
        times: u64,
        ns: u64,
    ) -> PyResult<()> {
        let (cause, example) = why;
        self.add(py, Fact::Recompiled(Recompiled { function, place: as_text(place), cause, example, times, ns }))
    }

    /// More time that this cache would have saved.
    fn add_uncached(&self, py: Python<'_>, cache: String, ns: u64) -> PyResult<()> {
        self.add(py, Fact::Uncached { cache, ns })
    }

    /// Takes a forecast as JSON. Gives it back with its limit, and whether it exceeds that.
    fn add_forecast(&self, py: Python<'_>, json: &str) -> PyResult<(String, bool)> {
        let forecast = serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let forecast = py.detach(|| ppamltracer_fits::note_forecast(self.0, forecast)).or_raise(py)?;
        Ok((serde_json::to_string(&forecast).unwrap_or_default(), forecast.exceeded_limit().is_some()))
    }

    /// A request for memory has failed.
    fn add_shortage(
        &self,
        py: Python<'_>,
        phase: Option<&[u8]>,
        place: GivenPlace,
        wanted_bytes: Option<u64>,
    ) -> PyResult<()> {
        let phase = phase.map(|name| String::from_utf8_lossy(name).into_owned());
        let shortage =
            Shortage { phase, place: as_text(place), wanted_bytes, pid: 0, resident_bytes: None, limit: None };
        py.detach(|| ppamltracer_fits::note_shortage(self.0, shortage)).or_raise(py)
    }

    fn add_source(&self, py: Python<'_>, file: PathBuf, text: &[u8]) -> PyResult<()> {
        self.add(py, Fact::Source { file: file.display().to_string(), text: String::from_utf8_lossy(text).into() })
    }

    fn phase(&self, py: Python<'_>, name: &[u8], location: Option<(Vec<u8>, u32)>) -> PyResult<(u64, u64)> {
        let location = location.as_ref().map(|(file, line)| (&file[..], *line));
        Ok(py.detach(|| self.0.phase_at(name, location)).or_raise(py)?.to_bits().into())
    }

    fn counter(&self, py: Python<'_>, name: &[u8]) -> PyResult<(u64, u64)> {
        Ok(py.detach(|| self.0.counter(name)).or_raise(py)?.to_bits().into())
    }

    fn name_lane(&self, py: Python<'_>, task: Option<u64>, name: &[u8]) -> PyResult<()> {
        py.detach(|| task.map_or_else(|| self.0.name_lane(name), |task| self.0.name_task(task, name))).or_raise(py)
    }

    /// A closed tracer has no lane to release, so failure means nothing here.
    fn release_task(&self, task: u64) {
        let _ = self.0.release_task(task);
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.flush()).or_raise(py)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if !self.0.has_other_users() {
            cost::forget(self.0);
        }
        py.detach(|| self.0.close()).or_raise(py)
    }
}

impl Connection {
    fn add(&self, py: Python<'_>, fact: Fact) -> PyResult<()> {
        py.detach(|| self.0.add_notes([fact.note()])).or_raise(py)
    }
}

type GivenPlace = Option<(PathBuf, u32)>;

fn as_text(place: GivenPlace) -> Place {
    place.map(|(file, line)| (file.display().to_string(), line))
}
