//! Translates each iteration of PyMC's own samplers into a call and a report. In Python, that would slow a small model down
//! by a tenth.

use std::sync::Mutex;

use ppamltracer_core::{Handle, Interval, Key, Phase, Value, monotonic_ns};
use ppamltracer_fits::{self as fits, Advance, patiently};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};
use smallvec::SmallVec;

use crate::defined::Defined;
use crate::error::OrRaise;
use crate::fit::Chain;

/// The keys of the values on an iteration. All but the first are statistics of PyMC's.
const KEYS: [&str; 7] = ["iteration", "depth", "tree_size", "n_steps", "step_size", "diverging", "accepted"];

#[derive(Clone, Copy)]
enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    fn to_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }
}

/// A step method's statistic, if it has that one and it is a scalar.
fn statistic(step: &Bound<'_, PyDict>, name: &Bound<'_, PyString>) -> Option<Number> {
    let value = step.get_item(name).ok()??;
    if let Ok(float) = value.cast::<PyFloat>() {
        return Some(Number::Float(float.value()));
    }
    let has_no_axes = || value.getattr(intern!(step.py(), "ndim")).is_ok_and(|it| it.eq(0).unwrap_or(false));
    if !value.is_instance_of::<PyInt>() && !has_no_axes() {
        return None;
    }
    value.extract().map(Number::Int).or_else(|_| value.extract().map(Number::Float)).ok()
}

/// What all step methods of one iteration say. Where several have a value, the first counts.
#[derive(Default)]
struct Statistics {
    values: [Option<Number>; KEYS.len()],
    advance: Advance,
}

impl Statistics {
    fn add(&mut self, step: &Bound<'_, PyDict>) {
        let py = step.py();
        let found = [
            intern!(py, "depth"),
            intern!(py, "tree_size"),
            intern!(py, "n_steps"),
            intern!(py, "step_size"),
            intern!(py, "diverging"),
            intern!(py, "accepted"),
        ]
        .map(|name| statistic(step, name));
        for (value, new) in self.values[1..].iter_mut().zip(found) {
            *value = value.or(new);
        }
        let [_, tree_size, n_steps, step_size, diverging, _] = found;
        let add = |sum: &mut Option<u64>, more: Option<Number>| {
            *sum = more.map(|more| sum.unwrap_or(0).saturating_add(more.to_float() as u64)).or(*sum);
        };
        let advance = &mut self.advance;
        add(&mut advance.gradients, tree_size.or(n_steps));
        add(&mut advance.divergences, diverging);
        add(&mut advance.max_depth_draws, statistic(step, intern!(py, "reached_max_treedepth")));
        advance.step_size = advance.step_size.or(step_size.map(Number::to_float));
        advance.energy = advance.energy.or(statistic(step, intern!(py, "energy")).map(Number::to_float));
    }
}

struct Lane {
    name: String,
    last_end_ns: Option<u64>,
}

#[derive(Default)]
struct Memory {
    lanes: Vec<Lane>,
    /// The keys that have been defined so far, and in which tracer.
    keys: [Option<(Handle, Key)>; KEYS.len()],
}

impl Memory {
    fn lane(&mut self, chain: usize) -> &mut Lane {
        while self.lanes.len() <= chain {
            self.lanes.push(Lane { name: format!("chain {}", self.lanes.len()), last_end_ns: None });
        }
        &mut self.lanes[chain]
    }

    fn record(
        &mut self,
        phase: Phase,
        chain: usize,
        interval: Interval,
        numbers: &[Option<Number>],
    ) -> ppamltracer_core::Result<()> {
        let (tracer, mut values) = (phase.tracer(), SmallVec::<[Value<'_>; KEYS.len()]>::new());
        for ((known, name), number) in self.keys.iter_mut().zip(KEYS).zip(numbers) {
            let Some(number) = *number else { continue };
            let key = match *known {
                Some((owner, key)) if owner == tracer => key,
                _ => known.insert((tracer, tracer.key(name)?)).1,
            };
            values.push(match number {
                Number::Int(int) => key.int(int),
                Number::Float(float) => key.float(float),
            });
        }
        phase.record(&self.lane(chain).name, interval, &values)
    }
}

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct PymcIterations {
    tuning: Py<Defined>,
    drawing: Py<Defined>,
    chains: Vec<fits::Chain>,
    /// An iteration lasts from the end of the one before, so that PyMC's work between the steps counts too.
    includes_gaps: bool,
    /// How far our clock is ahead of `time.perf_counter`.
    lead_ns: i64,
    memory: Mutex<Memory>,
}

#[pymethods]
impl PymcIterations {
    #[new]
    fn new(
        tuning: Py<Defined>,
        drawing: Py<Defined>,
        chains: Vec<Py<Chain>>,
        includes_gaps: bool,
        lead_ns: i64,
    ) -> Self {
        let chains = chains.iter().map(|chain| chain.get().0.clone()).collect();
        Self { tuning, drawing, chains, includes_gaps, lead_ns, memory: Mutex::default() }
    }

    /// `step_ns` are the step's start and end, if we have timed it. Nothing before `compiled_ns` is the iteration's.
    /// Returns its start.
    fn take(&self, draw: &Bound<'_, PyAny>, step_ns: Option<(u64, u64)>, compiled_ns: u64) -> PyResult<u64> {
        let py = draw.py();
        let chain: usize = draw.getattr(intern!(py, "chain"))?.extract::<u16>()?.into();
        let steps = draw.getattr(intern!(py, "stats"))?.cast_into::<PyList>()?;
        let mut statistics = Statistics::default();
        statistics.values[0] = Some(Number::Int(draw.getattr(intern!(py, "draw_idx"))?.extract()?));
        for step in steps.iter() {
            statistics.add(step.cast()?);
        }
        let phase = if draw.getattr(intern!(py, "tuning"))?.is_truthy()? { &self.tuning } else { &self.drawing };
        let step_ns = step_ns.or_else(|| self.own_times(&steps));
        let (start_ns, end_ns) = self.place(py, chain, step_ns, compiled_ns)?;
        if let Some(chain) = self.chains.get(chain) {
            let advance = Advance { iterations: 1, duration_ns: Some(end_ns - start_ns), ..statistics.advance };
            chain.advance(advance).or_raise(py)?;
        }
        Defined::with_bits(phase.bind(py), |bits| {
            let (phase, interval) = (Phase::from_bits(bits), Interval::monotonic(start_ns, end_ns));
            patiently(&self.memory)
                .and_then(|mut it| it.record(phase, chain, interval, &statistics.values))
                .or_raise(py)
        })?;
        Ok(start_ns)
    }
}

impl PymcIterations {
    /// NUTS and HMC time their own steps.
    fn own_times(&self, steps: &Bound<'_, PyList>) -> Option<(u64, u64)> {
        let (py, step) = (steps.py(), steps.get_item(0).ok().filter(|_| steps.len() == 1)?.cast_into().ok()?);
        let start = statistic(&step, intern!(py, "perf_counter_start"))?.to_float();
        let end = start + statistic(&step, intern!(py, "perf_counter_diff"))?.to_float();
        let [start_ns, end_ns] =
            [start, end].map(|seconds| ((seconds * 1e9).round() as u64).saturating_add_signed(self.lead_ns));
        Some((start_ns, end_ns.max(start_ns)))
    }

    /// The iteration's start and end. Without the step's times, it lasts from the arrival of the one before until now.
    fn place(
        &self,
        py: Python<'_>,
        chain: usize,
        step_ns: Option<(u64, u64)>,
        compiled_ns: u64,
    ) -> PyResult<(u64, u64)> {
        let end_ns = step_ns.map_or_else(monotonic_ns, |(_, end_ns)| end_ns);
        let last_end_ns = patiently(&self.memory).or_raise(py)?.lane(chain).last_end_ns.replace(end_ns);
        let start_ns = match (step_ns, last_end_ns) {
            (Some(_), Some(last_end_ns)) if self.includes_gaps => last_end_ns,
            (Some((start_ns, _)), _) => start_ns,
            (None, last_end_ns) => last_end_ns.unwrap_or(end_ns),
        };
        // Numba compiles a function at its first call.
        let start_ns = if compiled_ns < end_ns { start_ns.max(compiled_ns) } else { start_ns };
        Ok((start_ns.min(end_ns), end_ns))
    }
}
