"""emcee."""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Iterator
from typing import Any

from ..._errors import TracerError
from ..._native import monotonic_ns
from ..._system import after_fork
from .. import session as sessions
from ..fits import SAMPLING, Fit
from ..hooks import Call, Function, around, guarded, replace, timed
from ..session import Session

timed("sampling", "emcee", "EnsembleSampler.run_mcmc")
timed("diagnostics", "emcee", "EnsembleSampler.get_autocorr_time")


def _each_call(name: str, original: Function) -> Function:
    """With less work than `around`: a log-probability may take only microseconds."""
    seen: Session | None = None
    start: Any = None
    stop: Any = None

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        nonlocal seen, start, stop
        if sessions.current is not seen:
            seen = sessions.current
            start, stop = (None, None) if seen is None else (seen.phase(name).start, seen.phase(name).stop)
        if seen is None:
            return original(*args, **kwargs)
        try:
            start()
        except TracerError:
            return original(*args, **kwargs)
        try:
            return original(*args, **kwargs)
        finally:
            try:  # noqa: SIM105 (`suppress` would cost more than the event)
                stop()
            except TracerError:
                pass

    return stand_in


replace("emcee.ensemble", "_FunctionWrapper.__call__")(lambda original: _each_call("log-probability", original))
replace("emcee.moves", "RedBlueMove.propose")(lambda original: _each_call("step", original))
replace("emcee.moves", "MHMove.propose")(lambda original: _each_call("step", original))


class _Chain:
    """What one sampler adds to its backend. Only at the end is it known which steps were burn-in."""

    def __init__(self, session: Session, sampler: Any) -> None:
        self.fit, self.sampler, self.first = Fit(session), weakref.ref(sampler), sampler.backend.iteration
        self.is_resetting = False
        report = functools.partial(guarded(session, "emcee.backends", self._report), sampler.backend)
        self.end = session.when_collected(sampler, report)

    def _report(self, backend: Any) -> None:
        del _chains[backend]
        self.fit.draws = (
            [backend.get_chain(discard=self.first).swapaxes(0, 1)] if backend.iteration > self.first else []
        )
        self.fit.report()

    def clocked(self, states: Any) -> Iterator[Any]:
        since = time.perf_counter()
        for state in states:
            self.fit.seconds[SAMPLING] += time.perf_counter() - since
            self.fit.end_ns = monotonic_ns()
            yield state
            since = time.perf_counter()


#: By backend.
_chains: dict[Any, _Chain] = {}
after_fork(_chains.clear)


@around("emcee", "EnsembleSampler.sample")
def _sample(call: Call) -> Iterator[None]:
    sampler = call.args[0]
    if (chain := _chains.get(sampler.backend)) and chain.sampler() is not sampler:
        chain.end()
    if sampler.backend not in _chains:
        _chains[sampler.backend] = _Chain(call.session, sampler)
    yield
    call.result = _chains[sampler.backend].clocked(call.result)


@around("emcee", "EnsembleSampler.reset")
def _drop_burn_in(call: Call) -> Iterator[None]:
    if (chain := _chains.get(call.args[0].backend)) and chain.sampler() is call.args[0]:
        chain.first, chain.is_resetting = 0, True
        yield
        chain.is_resetting = False


@around("emcee.backends", "Backend.reset", "HDFBackend.reset")
def _clear(call: Call) -> Iterator[None]:
    if (chain := _chains.get(call.args[0])) and not chain.is_resetting:
        chain.end()
    yield
