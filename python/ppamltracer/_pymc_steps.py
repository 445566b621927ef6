"""Times PyMC's step methods in whichever process runs them. The times travel back with the statistics."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple


class StepTime(NamedTuple):
    method: str
    variables: str
    start: float
    end: float


class TimedStatistics(list[dict[str, Any]]):
    """What an iteration returns to PyMC."""

    start: float
    end: float
    #: Empty unless the step is compound.
    steps: list[StepTime]


class _Timer:
    """Stands in for one object's `step`. The class's own may be replaced by pickling, so it is looked up each time."""

    def __init__(self, method: Any, steps: list[StepTime]) -> None:
        self.method = method
        self.steps = steps

    def run(self, point: Any) -> tuple[Any, Any, float, float]:
        start = time.perf_counter()
        point, statistics = type(self.method).step(self.method, point)
        return point, statistics, start, time.perf_counter()


class _PartTimer(_Timer):
    def __init__(self, method: Any, steps: list[StepTime]) -> None:
        super().__init__(method, steps)
        names = ", ".join(str(variable.name) for variable in getattr(method, "vars", ()))
        self.variables = names if len(names.encode()) <= 256 else names[:60] + "…"

    def __call__(self, point: Any) -> tuple[Any, Any]:
        point, statistics, start, end = self.run(point)
        self.steps.append(StepTime(type(self.method).__name__, self.variables, start, end))
        return point, statistics


class _IterationTimer(_Timer):
    def __call__(self, point: Any) -> tuple[Any, TimedStatistics]:
        self.steps.clear()
        point, statistics, start, end = self.run(point)
        timed = TimedStatistics(statistics)
        timed.start, timed.end, timed.steps = start, end, self.steps[:]
        return point, timed


def _parts(step: Any) -> list[Any]:
    return [part for method in getattr(step, "methods", ()) for part in _parts(method) or [method]]


@contextlib.contextmanager
def timing(wholes: list[Any]) -> Iterator[None]:
    """Within the block, each of these steps returns `TimedStatistics`."""
    steps: list[StepTime] = []
    timers: dict[int, _Timer] = {id(part): _PartTimer(part, steps) for whole in wholes for part in _parts(whole)}
    timers.update({id(whole): _IterationTimer(whole, steps) for whole in wholes})
    # An object with a `step` of its own is not ours to change.
    methods = [(timer.method, timer) for timer in timers.values() if "step" not in vars(timer.method)]
    for method, timer in methods:
        method.step = timer
    try:
        yield
    finally:
        for method, _ in methods:
            del method.step
