"""PyMC, and its own samplers. The adapters of nutpie, NumPyro and BlackJAX record theirs, under PyMC's names."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from ... import _auto_state
from ..._pymc_steps import timing, timing_population, values_of
from .. import fits
from ..fits import PYMC_NAMES, SAMPLING, WARM_UP, Fit, fitting, posterior_of
from ..hooks import Call, Function, around, guarded, timed
from . import _pymc_blackjax as _pymc_blackjax
from ._pymc_variables import measure_model_later

#: Iterations are recorded this often. Recording each at once, from cold caches, would slow a small model by a tenth.
BATCH_SECONDS = 0.05

timed("building", "pymc", "Model.__init__", "Distribution.__new__", "Deterministic", "Potential", "Data")
timed("predictive sampling", "pymc", "sample_prior_predictive", "sample_posterior_predictive", "draw")
timed("conversion", "pymc", "compute_log_likelihood", "Approximation.sample")
timed("fit", "pymc", "fit", "find_MAP", "Inference.fit")
timed("sampling", "pymc", "sample_smc")
timed("diagnostics", "pymc.stats.convergence", "run_convergence_checks")


@around("pymc", "fit", "find_MAP")
def _fit(call: Call) -> Iterator[None]:
    yield
    measure_model_later(call)


@around("pymc", "sample")
@around("pymc.sampling.jax", "sample_jax_nuts")
def _sample(call: Call) -> Iterator[None]:
    with fitting(call.session, PYMC_NAMES) as fit:
        fit.enter("initialisation")
        yield
        result = call.result
        if hasattr(result, "get_values"):
            names = [name for name in result.varnames if not name.endswith("__")]
            tuning = len(result) - result.report.n_draws
            fit.draws = [result.get_values(name, burn=tuning, combine=False, squeeze=False) for name in names]
        elif hasattr(result, "__getitem__"):
            fit.draws = posterior_of(result)
        measure_model_later(call)


class _Iterations:
    """Records each from the end of the one before, so that PyMC's work between the steps counts too."""

    def __init__(self, fit: Fit, target: str, theirs: Function | None = None) -> None:
        self._fit, self._theirs = fit, theirs
        self._phases = [fit.session.phase(name) for name in PYMC_NAMES[:2]]
        self._ends: dict[int, float] = {}
        self._waiting: deque[Any] = deque()
        self._flushed_at = float("-inf")
        self._guarded_flush = guarded(fit.session, target, self._flush)

    def take(self, **arguments: Any) -> None:
        self._waiting.append(arguments.get("draw"))
        if time.perf_counter() > self._flushed_at + BATCH_SECONDS:
            self._guarded_flush()
        if self._theirs is not None:
            self._theirs(**arguments)

    def close(self) -> None:
        self._guarded_flush()

    def _flush(self) -> None:
        self._fit.enter(None)
        while self._waiting:
            self._record(self._waiting.popleft())
        self._flushed_at = time.perf_counter()

    def _record(self, draw: Any) -> None:
        fit, statistics, lane = self._fit, draw.stats, f"chain {draw.chain}"
        stage, end = WARM_UP if draw.tuning else SAMPLING, statistics.end
        start = self._ends.get(draw.chain, statistics.start)
        if start < self._flushed_at <= statistics.start:
            start = self._flushed_at
        # Numba compiles a function at its first call.
        start = max(start, statistics.compiled_at, _auto_state.compiled_at if _auto_state.compiled_at < end else start)
        self._ends[draw.chain] = end
        for step in statistics.steps:
            phase = fit.session.phase(step.method)
            phase.record(min(max(step.start, start), step.end), step.end, lane=lane, variables=step.variables)
        self._phases[stage].record(start, end, lane=lane, iteration=draw.draw_idx, **values_of(statistics))
        fit.seconds[stage] += end - start
        for step in statistics:
            if (gradients := step.get("tree_size", step.get("n_steps"))) is not None:
                fit.count_gradients(stage, gradients)
            if stage == SAMPLING and "diverging" in step:
                fit.count_divergences(step["diverging"])


@around("pymc.sampling.mcmc", "_sample_many", "_mp_sample")
def _sample_chains(call: Call) -> Iterator[None]:
    """The public callback would turn nutpie off. Here PyMC has chosen its own sampler already."""
    if (fit := fits.current.get()) is None:
        return
    step, iterations = call.kwargs["step"], _Iterations(fit, "pymc.sample's callback", call.kwargs["callback"])
    call.kwargs["callback"] = iterations.take
    with timing([step]), contextlib.closing(iterations):
        yield
    fit.enter("conversion")


@around("pymc.sampling.mcmc", "_sample_population")
def _sample_population(call: Call) -> Iterator[None]:
    if (fit := fits.current.get()) is None:
        return
    iterations = _Iterations(fit, "pymc.sampling.population")
    with timing_population(call.kwargs["tune"], iterations.take), contextlib.closing(iterations):
        yield
    fit.enter("conversion")
