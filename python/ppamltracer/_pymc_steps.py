"""Times PyMC's step methods in whichever process runs them. The times travel back with the statistics."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Callable, NamedTuple

from . import _auto_state
from ._native import monotonic_ns
from ._replace import replaced
from ._system import monotonic_lead_ns


class StepTime(NamedTuple):
    method: str
    variables: str
    start_ns: int
    end_ns: int


class TimedStatistics(list[dict[str, Any]]):
    """What an iteration returns to PyMC."""

    step_ns: tuple[int, int]
    #: When its process last compiled, if that is known.
    compiled_ns: int
    pid: int
    #: Empty unless the step is compound.
    steps: list[StepTime]


class _Timer:
    """Stands in for one object's `step`. The class's own may be replaced by pickling, so it is looked up each time."""

    def __init__(self, method: Any, steps: list[StepTime]) -> None:
        self.method = method
        self.steps = steps

    def run(self, point: Any) -> tuple[Any, Any, int, int]:
        start_ns = monotonic_ns()
        point, statistics = type(self.method).step(self.method, point)
        return point, statistics, start_ns, monotonic_ns()


class _PartTimer(_Timer):
    def __init__(self, method: Any, steps: list[StepTime]) -> None:
        super().__init__(method, steps)
        names = ", ".join(str(variable.name) for variable in getattr(method, "vars", ()))
        self.variables = names if len(names.encode()) <= 256 else names[:60] + "…"

    def __call__(self, point: Any) -> tuple[Any, Any]:
        point, statistics, start_ns, end_ns = self.run(point)
        self.steps.append(StepTime(type(self.method).__name__, self.variables, start_ns, end_ns))
        return point, statistics


class _IterationTimer(_Timer):
    def __call__(self, point: Any) -> tuple[Any, TimedStatistics]:
        self.steps.clear()
        point, statistics, start_ns, end_ns = self.run(point)
        timed = TimedStatistics(statistics)
        timed.step_ns, timed.steps = (start_ns, end_ns), self.steps[:]
        timed.compiled_ns, timed.pid = _auto_state.compiled_ns, os.getpid()
        # NUTS and HMC time their steps themselves, so from here on we cost them nothing, unless their clock is frozen.
        if len(statistics) == 1 and not self.steps:
            their_start_ns = statistics[0].get("perf_counter_start", 0) * 1e9 + monotonic_lead_ns()
            if start_ns <= their_start_ns <= end_ns:
                del self.method.step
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
            vars(method).pop("step", None)


@contextlib.contextmanager
def timing_population(tune: int, callback: Callable[..., None]) -> Iterator[None]:
    """Within the block, a population sampler calls back after each iteration, which PyMC's does not."""
    population: Any = importlib.import_module("pymc.sampling.population")
    stack = contextlib.ExitStack()

    # Each chain has a copy of the step only once this is made.
    class Stepper(population.PopulationStepper):  # type: ignore[misc]
        def __init__(self, steppers: list[Any], *args: Any, **kwargs: Any) -> None:
            stack.enter_context(timing(steppers))
            super().__init__(steppers, *args, **kwargs)

        def step(self, *args: Any, **kwargs: Any) -> Any:
            updates, iteration = super().step(*args, **kwargs), next(iterations)
            for chain, (_, stats) in enumerate(updates):
                draw = SimpleNamespace(chain=chain, draw_idx=iteration, tuning=iteration < tune, stats=stats)
                callback(trace=None, draw=draw)
            return updates

    iterations = itertools.count()
    with stack, replaced(population, "PopulationStepper", Stepper):
        yield
