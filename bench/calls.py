"""calls.py CASE COUNT: the Python counterpart of calls.c. A case may end in "+asyncio" to import that first."""

from __future__ import annotations

import sys
import threading
import time
from itertools import repeat
from typing import Any, Callable

CASES: dict[str, Callable[[int], Callable[[], object]]] = {}


def case(prepare: Callable[[int], Callable[[], object]]) -> None:
    """Registers a function that does a case's imports, and returns the part to be timed."""
    CASES[prepare.__name__] = prepare


def traced(loop: Callable[[Any], object]) -> Callable[[], object]:
    import ppamltracer

    def run() -> None:
        with ppamltracer.Tracer("trace") as tracer:
            loop(tracer.create_phase("step"))

    return run


def start_and_stop(phase: Any, count: int) -> None:
    for _ in repeat(None, count):
        phase.start()
        phase.stop()


@case
def clock(count: int) -> Callable[[], object]:
    def run() -> None:
        for _ in repeat(None, count):
            time.perf_counter_ns()
            time.perf_counter_ns()

    return run


@case
def lock(count: int) -> Callable[[], object]:
    def run() -> None:
        # Made once, which is the harder comparison.
        existing = threading.Lock()
        for _ in repeat(None, count):
            with existing:
                pass

    return run


@case
def start_stop(count: int) -> Callable[[], object]:
    return traced(lambda phase: start_and_stop(phase, count))


@case
def running(count: int) -> Callable[[], object]:
    def loop(phase: Any) -> None:
        for _ in repeat(None, count):
            with phase.running():
                pass

    return traced(loop)


@case
def with_value(count: int) -> Callable[[], object]:
    def loop(phase: Any) -> None:
        for _ in repeat(None, count):
            with phase.running(depth=3):
                pass

    return traced(loop)


@case
def in_task(count: int) -> Callable[[], object]:
    import asyncio

    async def task(phase: Any) -> None:
        start_and_stop(phase, count)

    return traced(lambda phase: asyncio.run(task(phase)))


@case
def viztracer(count: int) -> Callable[[], object]:
    from viztracer import VizTracer

    def run() -> None:
        # Only the marked events, saved on leaving the block.
        with VizTracer(tracer_entries=count + 100, verbose=0, max_stack_depth=0, output_file="trace.json") as tracer:
            for _ in repeat(None, count):
                with tracer.log_event("step"):
                    pass

    return run


@case
def opentelemetry(count: int) -> Callable[[], object]:
    from opentelemetry.sdk.trace import TracerProvider

    def run() -> None:
        # With no exporter, so it writes nothing.
        tracer = TracerProvider().get_tracer("bench")
        for _ in repeat(None, count):
            with tracer.start_as_current_span("step"):
                pass

    return run


def main(name: str, count: int) -> None:
    name, _, module = name.partition("+")
    if module:
        __import__(module)
    run = CASES[name](count)
    started = time.perf_counter_ns()
    run()
    print(time.perf_counter_ns() - started, 0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
