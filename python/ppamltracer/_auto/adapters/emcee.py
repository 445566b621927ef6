"""emcee."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import Any

from ..._errors import TracerError, is_failure
from ..._fit import Fit
from ..._source import unseen
from ..._system import after_fork
from .. import session as sessions
from ..fits import OpenFit
from ..hooks import Call, Function, around, guarded, leave_out_of_traceback, replace, timed
from ..session import Session

timed("sampling", "emcee", "EnsembleSampler.run_mcmc")
timed("diagnostics", "emcee", "EnsembleSampler.get_autocorr_time")


def _each_call(name: str, original: Function) -> Function:
    """With less work than `around`: a log-probability may take only microseconds."""
    seen: Session | None = None
    start: Any = None
    stop: Any = None

    @unseen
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
        except BaseException as error:
            leave_out_of_traceback(error)
            raise
        finally:
            try:  # noqa: SIM105 (`suppress` would cost more than the event)
                stop()
            except TracerError:
                pass

    return stand_in


replace("emcee.ensemble", "_FunctionWrapper.__call__")(lambda original: _each_call("log-probability", original))
replace("emcee.moves", "RedBlueMove.propose")(lambda original: _each_call("step", original))
replace("emcee.moves", "MHMove.propose")(lambda original: _each_call("step", original))


class _StoredDraws:
    """What a backend holds from some step on, by walker and then by step. A file's are read a block at a time."""

    def __init__(self, backend: Any, first: int) -> None:
        self._backend, self._steps = backend, slice(first, backend.iteration)
        walkers, dimensions = backend.shape
        self.shape = (walkers, backend.iteration - first, dimensions)

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        place = (self._steps, slice(None), *index[2:])
        if not hasattr(self._backend, "open"):
            return self._backend.chain[place].swapaxes(0, 1)
        with self._backend.open() as file:
            return file[self._backend.name]["chain"][place].swapaxes(0, 1)


class _Ensemble:
    """What one sampler adds to its backend. Its walkers move together, so they are one chain of the fit."""

    def __init__(self, session: Session, sampler: Any) -> None:
        self.session, self.sampler, self._backend = session, weakref.ref(sampler), sampler.backend
        self._open = OpenFit(session, "emcee", self._give_draws)
        [self._chain] = self._open.fit.add_chains(["walkers"])
        self._first = self._stored = sampler.backend.iteration
        self._steps = self._warm_up = 0
        self._pid, self._has_failed = os.getpid(), False
        self.is_resetting = False
        self.close = weakref.finalize(sampler, guarded(session, "emcee.backends", self._close))
        self.close.atexit = False
        session.on_stopping(self.close)

    def _give_draws(self, fit: Fit) -> None:
        self._stored = self._backend.iteration
        if self._stored > self._first:
            fit.add_draws("position", _StoredDraws(self._backend, self._first))

    def _close(self) -> None:
        if os.getpid() == self._pid and _ensembles.pop(self._backend, None) is self:
            if self._backend.iteration != self._stored:
                self._open.resume()
            self._open.close(self._has_failed)

    def drop_burn_in(self) -> None:
        self._first, self._warm_up = 0, self._steps
        self._open.forget_draws()

    def following(self, states: Any, count: int | None, thinning: int) -> Iterator[Any]:
        """Each state is `thinning` steps after the last."""
        draws = self._steps - self._warm_up
        self._chain.plan(self._warm_up, None if count is None else draws + count * thinning)
        self._has_failed = False
        self._open.resume()
        self._chain.start()
        try:
            for state in states:
                self._steps += thinning
                self._chain.advance(thinning)
                yield state
                self._chain.start()
        except GeneratorExit:
            # A loop that the program leaves once it has converged has made all the steps that it was meant to.
            self._chain.plan(self._warm_up, self._steps - self._warm_up)
            raise
        except BaseException as error:
            self._has_failed = is_failure(error)
            leave_out_of_traceback(error)
            raise
        finally:
            if not self._has_failed:
                guarded(self.session, "emcee.backends", self._open.pause)(self._steps - self._warm_up)


#: By backend.
_ensembles: dict[Any, _Ensemble] = {}
after_fork(_ensembles.clear)


@around("emcee", "EnsembleSampler.sample")
def _sample(call: Call) -> Iterator[None]:
    sampler = call.args[0]
    if (known := _ensembles.get(sampler.backend)) and known.sampler() is not sampler:
        known.close()
    if sampler.backend not in _ensembles:
        _ensembles[sampler.backend] = _Ensemble(call.session, sampler)
    count = call.argument("iterations")
    thinning = 1 if call.argument("thin") is not None else int(call.argument("thin_by"))
    yield
    # emcee refuses any other numbers itself, at the first step.
    if thinning > 0 and (count is None or (hasattr(count, "__index__") and count >= 0)):
        call.result = _ensembles[sampler.backend].following(call.result, count, thinning)


@around("emcee", "EnsembleSampler.reset")
def _drop_burn_in(call: Call) -> Iterator[None]:
    if (known := _ensembles.get(call.args[0].backend)) and known.sampler() is call.args[0]:
        known.drop_burn_in()
        known.is_resetting = True
        yield
        known.is_resetting = False


@around("emcee.backends", "Backend.reset", "HDFBackend.reset")
def _clear(call: Call) -> Iterator[None]:
    if (known := _ensembles.get(call.args[0])) and not known.is_resetting:
        known.close()
    yield
