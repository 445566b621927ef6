"""calls.py CASE COUNT: the Python counterpart of calls.c."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, Callable

import spaced

Turns = Iterable[None]
CASES: dict[str, Callable[[Turns], Callable[[], object]]] = {}


def case(prepare: Callable[[Turns], Callable[[], object]]) -> None:
    """Registers a function that does a case's imports, and returns the part to be timed."""
    CASES[prepare.__name__] = prepare


def traced(loop: Callable[[Any], object]) -> Callable[[], object]:
    import ppamltracer

    def run() -> None:
        with ppamltracer.Tracer("trace") as tracer:
            loop(tracer.create_phase("step"))

    return run


@case
def clock(turns: Turns) -> Callable[[], object]:
    def run() -> None:
        for _ in turns:
            time.perf_counter_ns()
            time.perf_counter_ns()

    return run


@case
def running(turns: Turns) -> Callable[[], object]:
    def loop(phase: Any) -> None:
        for _ in turns:
            with phase.running():
                pass

    return traced(loop)


@case
def with_value(turns: Turns) -> Callable[[], object]:
    def loop(phase: Any) -> None:
        for _ in turns:
            with phase.running(depth=3):
                pass

    return traced(loop)


def add(a: int, b: int) -> int:
    return a + b


def call_each_turn(function: Callable[[int, int], int], turns: Turns) -> None:
    for _ in turns:
        function(1, 2)


@case
def undecorated(turns: Turns) -> Callable[[], object]:
    return lambda: call_each_turn(add, turns)


@case
def decorated(turns: Turns) -> Callable[[], object]:
    __import__("inspect")
    return traced(lambda phase: call_each_turn(phase(add), turns))


@case
def viztracer(turns: Turns) -> Callable[[], object]:
    from viztracer import VizTracer

    def run() -> None:
        # Only the marked events, saved on leaving the block.
        with VizTracer(
            tracer_entries=int(sys.argv[2]) + 100, verbose=0, max_stack_depth=0, output_file="trace.json"
        ) as tracer:
            for _ in turns:
                with tracer.log_event("step"):
                    pass

    return run


@case
def opentelemetry(turns: Turns) -> Callable[[], object]:
    from opentelemetry.sdk.trace import TracerProvider

    def run() -> None:
        # With no exporter, so it writes nothing.
        tracer = TracerProvider().get_tracer("bench")
        for _ in turns:
            with tracer.start_as_current_span("step"):
                pass

    return run


def timed_turns(pauses: list[int]) -> Iterator[None]:
    for turn in range(len(pauses)):
        started = time.perf_counter_ns()
        yield
        pauses[turn] = time.perf_counter_ns() - started


def main(name: str, count: int) -> None:
    pauses = [0] * count if "PAUSES" in os.environ else []
    run = CASES[name](timed_turns(pauses) if pauses else repeat(None, count))
    started = time.perf_counter_ns()
    run()
    elapsed = time.perf_counter_ns() - started
    pauses.sort()
    print(*([pauses[-1 - count // 1000], pauses[-1]] if pauses else [elapsed, 0]))


if __name__ == "__main__":
    (spaced.main if "SHAPE" in os.environ else main)(sys.argv[1], int(sys.argv[2]))
