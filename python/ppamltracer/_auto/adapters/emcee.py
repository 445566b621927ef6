"""emcee."""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Iterator
from typing import Any

from ..._errors import TracerError
from .. import session as sessions
from ..fits import SAMPLING, Fit
from ..hooks import Call, Function, around, guarded, replace, timed
from ..session import Session

timed("sampling", "emcee", "EnsembleSampler.run_mcmc")
timed("diagnostics", "emcee", "EnsembleSampler.get_autocorr_time")

_fits: weakref.WeakKeyDictionary[Any, Fit] = weakref.WeakKeyDictionary()


def _each_call(name: str, original: Function) -> Function:
    """With less work than `around`: a log-probability may take only microseconds."""
    seen: Session | None = None
    start: Any = None
    stop: Any = None

    def stand_in(self: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal seen, start, stop
        if sessions.current is not seen:
            seen = sessions.current
            start, stop = (None, None) if seen is None else (seen.phase(name).start, seen.phase(name).stop)
        if seen is None:
            return original(self, *args, **kwargs)
        try:
            start()
        except TracerError:
            return original(self, *args, **kwargs)
        try:
            return original(self, *args, **kwargs)
        finally:
            try:  # noqa: SIM105 (`suppress` would cost more than the event)
                stop()
            except TracerError:
                pass

    return stand_in


replace("emcee.ensemble", "_FunctionWrapper.__call__")(lambda original: _each_call("log-probability", original))
replace("emcee.moves", "RedBlueMove.propose")(lambda original: _each_call("step", original))
replace("emcee.moves", "MHMove.propose")(lambda original: _each_call("step", original))


@around("emcee", "EnsembleSampler.sample")
def _sample(call: Call) -> Iterator[None]:
    sampler, session = call.args[0], call.session
    if sampler not in _fits or _fits[sampler].session is not session:
        _fits[sampler] = Fit(session)
        # Only at the sampler's end is it known which steps it keeps, and which were burn-in.
        report = functools.partial(guarded(session, "emcee.backends", _report), _fits[sampler], sampler.backend)
        session.when_collected(sampler, report)
    yield
    call.result = _clocked(call.result, _fits[sampler])


def _clocked(states: Any, fit: Fit) -> Iterator[Any]:
    since = time.perf_counter()
    for state in states:
        fit.seconds[SAMPLING] += time.perf_counter() - since
        fit.end_ns = time.monotonic_ns()
        yield state
        since = time.perf_counter()


def _report(fit: Fit, backend: Any) -> None:
    fit.draws = [backend.get_chain().swapaxes(0, 1)] if backend.iteration > 0 else []
    fit.report()
