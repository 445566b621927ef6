"""A call of a sampler under `--auto`: its fit, and its stages on the timeline."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from .._fit import Fit
from .._native import monotonic_ns
from .._phase import Span
from .._source import own_line
from .forecast import Forecast, Stored
from .hooks import Call
from .model import Model
from .session import Session
from .timed import OWN_WORK, Timed

WARM_UP, SAMPLING, BOTH = range(3)
USUAL_NAMES = ("warm-up", "sampling", "warm-up and sampling")
PYMC_NAMES = ("tuning", "drawing", "tuning and drawing")

current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("ppamltracer.run", default=None)


def begin_fit(session: Session, library: str) -> Fit:
    """At the user's line that is running."""
    place = own_line()
    session.lines.keep_source(place)
    fit = session.tracer._begin_fit(None, library, place)
    session.last_fit_ns = fit._native.began_ns()
    return fit


def _note_stored(session: Session, fit: Fit, library: str, model: Model | None) -> None:
    """For a sampler whose shapes are known only from its draws. It is too late for a forecast of its growth."""
    stored = Forecast(session, "sampling", library, fit._native.began_ns())
    for name, (size, role) in fit._sizes.items():
        place = model.variables[name].place if model and name in model.variables else None
        stored.add(Stored(name, "deterministic" if role == "derived" else "parameter", size, place), copies=0)
    stored.note()


class Run:
    def __init__(self, session: Session, library: str, names: tuple[str, str, str]) -> None:
        self.session, self.library, self.names = session, library, names
        self.fit = begin_fit(session, library)
        #: The names of the free variables, if the outer library knows them.
        self.free: set[str] | None = None
        #: What the adapters have learnt of its model.
        self.model: Model | None = None
        self.forecast = Forecast(session, "sampling", library, self.fit._native.began_ns())
        #: What PyMC's caller has asked for besides the draws: those of warm-up, and all log-likelihoods or some.
        self.keeps_warm_up = False
        self.log_likelihoods: bool | list[str] = False
        #: The mode of PyTensor's that nutpie has compiled the model in.
        self.mode: str | None = None
        self.began_ns = monotonic_ns()
        self.stage: str | None = None
        self._lanes: dict[str, Span] = {}

    def enter(self, stage: str | None) -> None:
        """What this thread does from now on. It does nothing while chains have lanes, or they would count twice."""
        if stage == self.stage:
            return
        if self.stage is not None:
            Timed(self.stage).stop()
        if stage is not None:
            Timed(stage).start()
        self.stage = stage

    def move_chain(self, lane: str, stage: int | None) -> None:
        """What the chain on this lane does from now on. Any thread may say so."""
        if span := self._lanes.pop(lane, None):
            span.end()
        if stage is not None:
            self._lanes[lane] = self.session.phase(self.names[stage]).begin(lane=lane)

    def diagnosing(self) -> contextlib.AbstractContextManager[None]:
        self.enter(None)
        return Timed(OWN_WORK)

    def end(self, has_failed: bool) -> None:
        self.enter(None)
        for lane in list(self._lanes):
            self.move_chain(lane, None)
        with Timed(OWN_WORK) if self.fit.has_draws else contextlib.nullcontext():
            try:
                if self.model is not None:
                    self.model.send(self.fit)
                if not self.forecast.variables:
                    _note_stored(self.session, self.fit, self.library, self.model)
            finally:
                self.fit.end(failed=has_failed)


@contextlib.contextmanager
def fitting(call: Call, library: str, names: tuple[str, str, str] = USUAL_NAMES) -> Iterator[Run]:
    """Where one library drives another, both get one run. The outer library names its stages, and the inner its fit."""
    if (outer := current.get()) is not None and outer.session is call.session:
        if library != outer.library:
            outer.library = library
            outer.fit._native.set_library(library)
        yield outer
        return
    run = Run(call.session, library, names)
    token = current.set(run)
    try:
        yield run
    finally:
        current.reset(token)
        run.end(call.has_failed)


class OpenFit:
    """A fit that its program may take up again at any time, as emcee's and BlackJAX's.

    Diagnosing it at every pause could take quadratic time. So that waits until its draws have doubled, or until it
    would take only a small part of the time.
    """

    def __init__(self, session: Session, library: str, give_draws: Callable[[Fit], object]) -> None:
        self.fit, self._give_draws = begin_fit(session, library), give_draws
        self._session, self._library = session, library
        self._diagnosed_draws = self._due_ns = 0
        self._has_ended = False
        #: It runs so many times as long as a diagnosis took before the next. A pool's worker may get no later chance.
        self._patience = 2 if session.may_be_killed() else 100

    def resume(self) -> None:
        self._has_ended = False

    def forget_draws(self) -> None:
        self._diagnosed_draws = 0

    def pause(self, draws: int) -> None:
        """`draws` counts those that it has now."""
        began_ns = monotonic_ns()
        if draws >= 2 * self._diagnosed_draws or began_ns >= self._due_ns:
            self._diagnosed_draws = max(draws, 1)
            self.close()
            ended_ns = monotonic_ns()
            self._due_ns = ended_ns + self._patience * (ended_ns - began_ns)

    def close(self, has_failed: bool = False) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        try:
            with Timed(OWN_WORK):
                self._give_draws(self.fit)
                _note_stored(self._session, self.fit, self._library, None)
        finally:
            self.fit.end(failed=has_failed)
