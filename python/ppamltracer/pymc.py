"""PyMC: `ppamltracer.pymc.sample(tracer, ...)` in place of `pymc.sample(...)`.

The public callback cannot see inside a compound step, is never called by population samplers, and turns nutpie off. So
a few of PyMC's private functions are wrapped. They behave as before in a run that we do not record.
"""

from __future__ import annotations

import contextvars
import functools
import importlib
import sys
import time
import warnings
import weakref
from typing import Any, Callable

from . import _auto_state, _nutpie
from ._pymc_steps import TimedStatistics, replaced, timing, timing_population, values_of
from ._tracer import Tracer

Function = Callable[..., Any]

_callbacks: weakref.WeakSet[Callback] = weakref.WeakSet()
# That of the `sample` below, while it runs.
_current: contextvars.ContextVar[Callback | None] = contextvars.ContextVar("ppamltracer.pymc", default=None)


def sample(tracer: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Runs `pymc.sample` with the sampler that it would have chosen, and records "tuning" and "drawing"."""
    import pymc

    token = _current.set(None if _auto_state.covers(tracer) else Callback(tracer))
    try:
        return pymc.sample(*args, **kwargs)
    finally:
        _current.reset(token)


class Callback:
    """For `pymc.sample(callback=...)`. Records each iteration as "tuning" or "drawing", on the lane "chain N".

    With any callback PyMC uses its own samplers, and not nutpie. `sample` leaves that choice alone.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._phase = functools.lru_cache(maxsize=None)(tracer.create_phase)
        self._tuning, self._drawing = self._phase("tuning"), self._phase("drawing")
        self._arrivals: dict[int, float] = {}
        _callbacks.add(self)
        if "pymc" in sys.modules:
            _wrap_pymc()

    def __call__(self, trace: Any, draw: Any) -> None:
        if _auto_state.covers(self._tuning.tracer):
            return
        lane, (start, end) = f"chain {draw.chain}", self._times(draw)
        for step in getattr(draw.stats, "steps", ()):
            self._phase(step.method).record(step.start, step.end, lane=lane, variables=step.variables)
        phase = self._tuning if draw.tuning else self._drawing
        phase.record(start, end, lane=lane, iteration=draw.draw_idx, **values_of(draw.stats))

    def _times(self, draw: Any) -> tuple[float, float]:
        now, statistics = time.perf_counter(), draw.stats
        earlier, self._arrivals[draw.chain] = self._arrivals.get(draw.chain, now), now
        if len(statistics) == 1 and "perf_counter_start" in statistics[0] and not getattr(statistics, "steps", ()):
            start = statistics[0]["perf_counter_start"]
            return start, start + statistics[0]["perf_counter_diff"]
        if isinstance(statistics, TimedStatistics):
            return statistics.start, statistics.end
        return now if draw.draw_idx == 0 else earlier, now


@functools.cache
def _wrap_pymc() -> None:
    mcmc = importlib.import_module("pymc.sampling.mcmc")
    wrappers: dict[str, Function] = {
        "_sample_many": _sample_chains,
        "_mp_sample": _sample_chains,
        "_sample_population": _sample_population,
        "_sample_external_nuts": _sample_externally,
    }
    for name, wrapper in wrappers.items():
        if hasattr(mcmc, name):
            setattr(mcmc, name, functools.partial(wrapper, getattr(mcmc, name)))
        else:
            warnings.warn(f"this PyMC has no {name}, so ppamltracer may miss some of its work", stacklevel=3)


def _sample_chains(original: Function, /, *args: Any, **options: Any) -> Any:
    ours, given = _current.get(), options.get("callback")
    if ours is not None and not isinstance(given, Callback):

        def both(**arguments: Any) -> None:
            ours(**arguments)
            if given is not None:
                given(**arguments)

        options["callback"] = both
    # The user's function may call one of ours.
    elif given is None or not _callbacks:
        return original(*args, **options)
    elif isinstance(given, Callback) and _has_displaced_nutpie(sys._getframe(1).f_locals):
        remedy = 'use ppamltracer.pymc.sample(tracer, ...) to keep it, or pass nuts_sampler="pymc"'
        warnings.warn(f"with a callback, PyMC draws with its own NUTS and not with nutpie; {remedy}", stacklevel=3)
    with timing([options["step"]]):
        return original(*args, **options)


def _has_displaced_nutpie(caller: Any) -> bool:
    """From the variables of `pymc.sample`, which has the first only if it was left to choose."""
    return (
        "can_use_nutpie" in caller
        and sys.modules["pymc.sampling.mcmc"].NUTPIE_INSTALLED
        and caller["exclusive_nuts"]
        and not caller["provided_steps"]
        and caller["init"] == "auto"
        and caller["return_inferencedata"]
        and caller["trace"] is None
    )


def _sample_population(original: Function, /, *args: Any, **options: Any) -> Any:
    given = options.get("callback")
    ours = given if isinstance(given, Callback) else _current.get()
    if ours is None:
        if given is not None and _callbacks:
            message = "PyMC calls no callback from a population sampler; use ppamltracer.pymc.sample(tracer, ...)"
            warnings.warn(message, stacklevel=3)
        return original(*args, **options)
    with timing_population(options["tune"], ours):
        return original(*args, **options)


def _sample_externally(original: Function, /, *args: Any, **options: Any) -> Any:
    ours = _current.get()
    if ours is None:
        if _callbacks and sys._getframe(1).f_locals.get("callback") in list(_callbacks):
            message = "PyMC calls no callback from an external sampler; use ppamltracer.pymc.sample(tracer, ...)"
            warnings.warn(message, stacklevel=3)
        return original(*args, **options)
    if options.get("sampler") != "nutpie":
        with ours._phase("sampling").running(sampler=str(options.get("sampler"))):
            return original(*args, **options)
    nutpie: Any = importlib.import_module("nutpie")
    compiling = ours._phase("compilation")(nutpie.compile_pymc_model)
    sampling = functools.partial(_nutpie.sample, nutpie.sample, ours._tuning, ours._drawing)
    with replaced(nutpie, "compile_pymc_model", compiling), replaced(nutpie, "sample", sampling):
        return original(*args, **options)
