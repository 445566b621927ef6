"""PyMC: `ppamltracer.pymc.sample(tracer, ...)` in place of `pymc.sample(...)`.

The public callback cannot see inside a compound step, is never called by population samplers, and turns nutpie off. So
a few of PyMC's private functions are wrapped. They behave as before in a run that we do not record.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from . import _auto_state, _jax_compiling, _nutpie, _posterior, _pymc_fit
from ._fit import Fit
from ._native import monotonic_ns
from ._pymc_steps import timing, timing_population
from ._replace import replaced
from ._source import own_line, unseen
from ._tracer import Tracer

Function = Callable[..., Any]

_callbacks: weakref.WeakSet[Callback] = weakref.WeakSet()
# That of the `sample` below, while it runs.
_current: contextvars.ContextVar[Callback | None] = contextvars.ContextVar("ppamltracer.pymc", default=None)


@unseen
def sample(tracer: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Runs `pymc.sample` with the sampler that it would have chosen. Records its fit, "tuning" and "drawing"."""
    import pymc

    if _auto_state.covers(tracer):
        return pymc.sample(*args, **kwargs)
    ours = Callback(tracer)
    token = _current.set(ours)
    try:
        with tracer._begin_fit(None, "pymc", own_line()) as ours._fit:
            result = pymc.sample(*args, **kwargs)
            if not ours._fit.has_draws:
                free = _posterior.free_names(kwargs.get("model"))
                _posterior.diagnose(ours._fit, _posterior.variables_in(result), free)
            return result
    finally:
        _current.reset(token)


class Callback:
    """For `pymc.sample(callback=...)`. Records the fit, and each iteration as "tuning" or "drawing".

    With any callback PyMC uses its own samplers, and not nutpie. `sample` leaves that choice alone.
    """

    #: Only the one that `sample` makes has a fit from the start.
    _fit: Fit

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._phase = functools.lru_cache(maxsize=None)(tracer.create_phase)
        self._tuning, self._drawing = map(self._phase, _pymc_fit.STAGES)
        self._without_fit = _pymc_fit.recorder(self._phase, [], includes_gaps=False)
        _callbacks.add(self)
        if "pymc" in sys.modules:
            _wrap_pymc()

    def __call__(self, trace: Any, draw: Any) -> None:
        if _auto_state.covers(self._tracer):
            return
        if (chains := _running.get()) is not None:
            chains.followed_by(self).take(draw)
        else:
            self._without_fit.take(draw, None, 0)


class _Chains:
    """The chains that PyMC is running. Ours may be called from within the user's callback, and finds them here."""

    def __init__(self, options: dict[str, Any], endings: contextlib.ExitStack) -> None:
        self._options, self._endings, self._place = options, endings, own_line()
        self.followers: dict[Callback, _pymc_fit.Iterations] = {}

    def followed_by(self, callback: Callback) -> _pymc_fit.Iterations:
        if callback not in self.followers:
            fit = getattr(callback, "_fit", None)
            fit = fit or self._endings.enter_context(callback._tracer._begin_fit(None, "pymc", self._place))
            self.followers[callback] = _pymc_fit.Iterations(fit, callback._phase, self._options, includes_gaps=False)
        return self.followers[callback]


_running: contextvars.ContextVar[_Chains | None] = contextvars.ContextVar("ppamltracer.pymc.chains", default=None)


@contextlib.contextmanager
def _following(options: dict[str, Any], known: Callback | None) -> Iterator[None]:
    with contextlib.ExitStack() as endings:
        chains = _Chains(options, endings)
        endings.callback(_running.reset, _running.set(chains))
        if known is not None and not _auto_state.covers(known._tracer):
            chains.followed_by(known)
        yield
        for iterations in chains.followers.values():
            iterations.diagnose()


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
    with _following(options, given if isinstance(given, Callback) else ours), timing([options["step"]]):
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
    with _following(options, ours), timing_population(options["tune"], ours):
        return original(*args, **options)


def _sample_externally(original: Function, /, *args: Any, **options: Any) -> Any:
    ours, sampler = _current.get(), str(options.get("sampler"))
    if ours is None:
        if _callbacks and sys._getframe(1).f_locals.get("callback") in list(_callbacks):
            message = "PyMC calls no callback from an external sampler; use ppamltracer.pymc.sample(tracer, ...)"
            warnings.warn(message, stacklevel=3)
        return original(*args, **options)
    ours._fit._native.set_library(sampler)
    if sampler == "nutpie":
        nutpie: Any = importlib.import_module("nutpie")
        compiling = ours._phase("compilation")(nutpie.compile_pymc_model)
        sampling = functools.partial(_sample_with_nutpie, nutpie.sample, ours, _posterior.free_names(options["model"]))
        with replaced(nutpie, "compile_pymc_model", compiling), replaced(nutpie, "sample", sampling):
            return original(*args, **options)
    with contextlib.ExitStack() as stack:
        stack.enter_context(ours._phase("sampling").running(sampler=sampler))
        if sampler == "numpyro":
            from ._numpyro_fit import following_any_run

            stack.enter_context(following_any_run(ours._fit))
            return original(*args, **options)
        _jax_compiling.listen(importlib.import_module("jax"))
        began_ns = _jax_compiling.running_ns()
        result = original(*args, **options)
        _posterior.add_whole_chains(ours._fit, result, (_jax_compiling.running_ns() - began_ns) / 1e9)
        return result


def _sample_with_nutpie(original: Function, ours: Callback, free: set[str], /, *args: Any, **options: Any) -> Any:
    """`nutpie.sample`, as PyMC calls it."""
    if not _nutpie.reports_progress(original):
        warnings.warn("this nutpie does not report on its chains, so they are not recorded", stacklevel=4)
        began_ns = monotonic_ns()
        result = original(*args, **options)
        _posterior.add_whole_chains(ours._fit, result, (monotonic_ns() - began_ns) / 1e9)
        return result
    progress = _nutpie.Progress(ours._fit, options)
    try:
        result = original(*args, **{**options, **progress.options(progress.take)})
    finally:
        progress.record(ours._tuning, ours._drawing)
    _nutpie.take_result(ours._fit, result, progress.kept_draws(), free)
    return result
