"""What PyMC and nutpie are about to store."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Iterator
from typing import Any

from ..._source import Place
from .. import fits
from ..fits import Run
from ..forecast import Forecast, Stored, bytes_of
from ..hooks import Call, around, hooked
from ..timed import innermost_phase
from ._pymc_model import observed_shape, places

_STEPS = {"log-likelihood": ("log_likelihood", "log_likelihood"), "predictive sampling": ("predictions", "prediction")}

#: The arguments with which PyMC is making its chains' records.
_plan: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar("ppamltracer.pymc.plan", default=None)


def _places_in(model: Any) -> dict[str, Place | None]:
    return {} if model is None else places.get(model.root, {})


def _stored(model: Any, name: str, size: int, is_warm_up: bool) -> Stored:
    is_derived = model is not None and any(variable.name == name for variable in model.deterministics)
    kind = "warm_up" if is_warm_up else "deterministic" if is_derived else "parameter"
    # A transformed variable, such as `sd_log__`, has the line of its own.
    declared = name.removesuffix("__").rpartition("_")[0] if name.endswith("__") else name
    return Stored(name, kind, size, _places_in(model).get(declared))


def _add_log_likelihoods(run: Run, model: Any, draws: int) -> None:
    """Those that `pm.sample` is asked to compute."""
    for variable in model.observed_RVs:
        if run.log_likelihoods is True or variable.name in (run.log_likelihoods or ()):
            shape = observed_shape(model, variable)
            points = math.prod(shape[: len(shape) - (getattr(variable.owner.op, "ndim_supp", 0) or 0)])
            run.forecast.add(
                Stored(variable.name, "log_likelihood", 8 * points * draws, _places_in(model).get(variable.name))
            )


@around("pymc.sampling.mcmc", "init_traces", aliases=False)
def _plan_records(call: Call) -> Iterator[None]:
    token = _plan.set(call.kwargs)
    try:
        yield
    finally:
        _plan.reset(token)


@around("pymc.backends.ndarray", "NDArray.setup")
def _foresee_records(call: Call) -> Iterator[None]:
    """Each chain's record has all iterations, even if tuning is not kept. The result is a copy of what is kept."""
    run, plan, record = fits.current.get(), _plan.get(), call.args[0]
    if run is None or plan is None or run.forecast.variables:
        return
    warm_up, model = plan["chains"] * plan["tune"], record.model
    draws = plan["chains"] * plan["expected_length"] - warm_up
    for name, shape in record.var_shapes.items():
        size, is_copied = bytes_of(shape, record.var_dtypes[name]), not name.endswith("__")
        run.forecast.add(_stored(model, name, size * draws, is_warm_up=False), 1 + is_copied)
        run.forecast.add(_stored(model, name, size * warm_up, is_warm_up=True), 1 + (is_copied and run.keeps_warm_up))
    _add_log_likelihoods(run, model, draws)
    run.forecast.note()
    yield


def foresee_nutpie(run: Run, call: Call, model: Any) -> None:
    """It keeps all iterations in Arrow's arrays and copies them into NumPy's, before it drops any of warm-up."""
    if call.kwargs.get("zarr_store") is not None:
        return
    chains, draws, tune = (_given(call, *it) for it in [("chains", 6), ("draws", 1000), ("tune", 400)])
    for name, shape in (call.argument("compiled_model").shapes or {}).items():
        size = bytes_of(shape, "float64") * chains
        run.forecast.add(_stored(model, name, size * draws, is_warm_up=False), 2)
        run.forecast.add(_stored(model, name, size * tune, is_warm_up=True), 2)
    if model is not None:
        _add_log_likelihoods(run, model, chains * draws)
    run.forecast.note()


def _given(call: Call, name: str, default: int) -> int:
    return default if call.kwargs.get(name) is None else int(call.kwargs[name])


@around("pymc.backends.arviz", "_DefaultTrace.__init__")
def _foresee_results(call: Call) -> Iterator[None]:
    """PyMC gathers log-likelihoods and predictions here. The first draw shows their shapes, and then we step aside."""
    import numpy
    import pymc

    yield
    results, draws = call.args[0], call.argument("samples")
    if (phase := innermost_phase()) not in _STEPS or draws < 2:
        return
    step, kind = _STEPS[phase]
    forecast = Forecast(call.session, step, "pymc", call.session.last_fit_ns)
    model = pymc.Model.get_context(error_if_none=False) or next(reversed(list(places)), None)

    def see(insert: Call) -> Iterator[None]:
        name, value = insert.argument("k"), numpy.asarray(insert.argument("v"))
        if insert.argument("idx") == 0:
            forecast.add(Stored(name, kind, value.nbytes * draws, _places_in(model).get(name)))
            forecast.note_if_grown()
        else:
            del results.insert
            forecast.note()
        yield

    results.insert = hooked("pymc.backends.arviz._DefaultTrace.insert", see, results.insert)
