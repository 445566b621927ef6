"""`--auto=lines`: divides the cost of a model's gradient among its lines, after the program's end."""

from __future__ import annotations

import collections
import dataclasses
import linecache
import time
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, Callable, NamedTuple

from .._native import monotonic_ns
from .._source import Place
from .fits import Run
from .hooks import guarded, misfit
from .session import Session
from .timed import OWN_WORK, Timed
from .unnoticed import unnoticed

MAX_MODELS = 5
#: The gradient is measured at so many of a fit's draws.
DRAWS = 10
_BATCHES, _BATCH_SECONDS = 5, 0.05

#: What an operation costs for each element, in additions. That divides the time of a fused loop.
_WEIGHTS = {
    **dict.fromkeys(["div", "divide", "reciprocal", "sqrt", "rsqrt"], 3.0),
    **dict.fromkeys(["exp", "exponential", "log", "log2", "log10", "sin", "sine", "cos", "cosine"], 12.0),
    **dict.fromkeys(["log1p", "log-plus-one", "expm1", "exponential-minus-one", "sigmoid", "logistic"], 16.0),
    **dict.fromkeys(["pow", "power", "tan", "tanh", "sinh", "cosh", "arctan", "atan2", "erf", "erfc", "erfcx"], 25.0),
    **dict.fromkeys(["softplus", "log1mexp", "gammaln", "gamma", "psi", "digamma", "erfinv", "i0", "i1"], 35.0),
    **dict.fromkeys(["gammainc", "gammaincc", "betainc", "iv", "ive", "kve", "hyp2f1", "polygamma"], 150.0),
}


def weight_of(operation: str) -> float:
    return _WEIGHTS.get(operation, 1.0)


class Origin(NamedTuple):
    """Where an operation comes from."""

    place: Place | None = None
    #: The variable in whose density it is.
    variable: str | None = None
    is_reverse: bool = False


class Part(NamedTuple):
    """An operation, which the compiler may have fused with others."""

    origin: Origin
    operation: str
    weight: float


#: The operations that run as one, and their time in one gradient.
Kernel = tuple[Sequence[Part], float]


@dataclasses.dataclass
class Measured:
    backend: str
    kernels: list[Kernel]
    call_ns: float = 0.0
    #: At how many of the fit's draws.
    draws: int = 0
    #: Where each variable is declared.
    places: dict[str, Place | None] = dataclasses.field(default_factory=dict)
    #: By observed variable, how many rows it has, and how many different ones.
    rows: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)


class UnmeasurableError(Exception):
    """Its message says why a model is left alone."""


class Job:
    """A model to be measured, whose fit has just ended. Variational inference and optimisation have no `run`."""

    def __init__(
        self, library: str, name: str, measure: Callable[[], Measured], run: Run | None, began_ns: int
    ) -> None:
        self.library, self.name, self.measure = library, name, measure
        self.fit_began_ns = None if run is None else run.fit._native.began_ns()
        #: A fit that has draws comes first, and then the longer one.
        self.rank = run is not None, monotonic_ns() - began_ns


_jobs: weakref.WeakKeyDictionary[Session, dict[Hashable, Job]] = weakref.WeakKeyDictionary()


def measure_later(session: Session, model: Hashable, job: Job) -> None:
    """Of the fits of one `model` the longest is measured, and of the models those that took longest."""
    is_first, jobs = session not in _jobs, _jobs.setdefault(session, {})
    if session.may_be_killed():
        if model not in jobs and len(jobs) < MAX_MODELS:
            jobs[model] = job
            with Timed(OWN_WORK):
                _attempt(session, job, is_late=False)
        return
    if model not in jobs or jobs[model].rank < job.rank:
        jobs[model] = job
    if len(jobs) > MAX_MODELS:
        del jobs[min(jobs, key=lambda key: jobs[key].rank)]

    def measure_all() -> None:
        guarded(session, "ppamltracer", session.leave_the_watch)()
        for job in _jobs.pop(session).values():
            _attempt(session, job, is_late=True)

    if is_first:
        session.afterwards(measure_all)


def _attempt(session: Session, job: Job, is_late: bool) -> None:
    try:
        _measure(session, job, is_late)
    except UnmeasurableError as error:
        session.remark(f"the lines of {job.name} were not measured: {error}")
    except Exception as error:
        misfit(session, f"{job.library}.gradient", error)


def _measure(session: Session, job: Job, is_late: bool) -> None:
    began_ns = monotonic_ns()
    with unnoticed():
        measured = job.measure()
    lines = _lines(measured)
    model = {
        "name": job.name,
        "backend": measured.backend,
        "fit_began_ns": job.fit_began_ns,
        "draws": measured.draws,
        "call_ns": measured.call_ns,
        "delay_ns": monotonic_ns() - began_ns if is_late else 0,
        "by_variable": session.measures == "variables",
    }
    sources = {file: "".join(linecache.getlines(file)) for file in {place[0] for place in lines if place}}
    session.send({"model": model, "lines": list(lines.values()), "sources": sources})


def _lines(measured: Measured) -> dict[Place | None, dict[str, Any]]:
    """As `format/src/gradient.rs` has them."""
    times: dict[tuple[Origin, str, bool], float] = collections.defaultdict(float)
    for parts, ns in measured.kernels:
        # Bookkeeping that has no line is no reason to take time from the lines that it is fused with.
        parts = [part for part in parts if part.origin.place] or parts
        is_fused, whole = len({part.origin.place for part in parts}) > 1, sum(part.weight for part in parts)
        for part in parts if ns > 0 else ():
            times[part.origin, part.operation, is_fused] += ns * part.weight / whole

    places = [*measured.places.values(), *(origin.place for origin, _, _ in times)]
    lines: dict[Place | None, dict[str, Any]] = {it: {"place": it, "variables": [], "costs": []} for it in places}
    for (origin, operation, is_fused), ns in times.items():
        work = "reverse" if origin.is_reverse else "forward"
        cost = {"work": work, "operation": operation, "variable": origin.variable, "is_fused": is_fused, "ns": ns}
        lines[origin.place]["costs"].append(cost)
    for name, place in measured.places.items():
        if place is not None:
            lines[place]["variables"].append(name)
        if name in measured.rows:
            rows, distinct = measured.rows[name]
            lines[place]["repeats"] = {"variable": name, "rows": rows, "distinct": distinct}
    return lines


def quickest_ns(work: Callable[[], object]) -> float:
    """The mean time of a call in the quickest of some batches, so that a busy moment does not count."""
    work()
    means = []
    for _ in range(_BATCHES):
        calls, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < _BATCH_SECONDS or calls == 0:
            work()
            calls += 1
        means.append(seconds * 1e9 / calls)
    return min(means)


def some_draws(draws: Any) -> Any:
    """Evenly spaced ones, from arrays by chain and draw."""
    import numpy

    chains, length = len(draws), min(len(chain) for chain in draws)
    ranks = numpy.unique(numpy.linspace(0, chains * length - 1, DRAWS).astype(int))
    return [numpy.array(draws[int(rank // length)][int(rank % length)]) for rank in ranks if length]
