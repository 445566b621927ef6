"""The cases of calls.py with SHAPE=spaced: 300 phases, and a microsecond of work after each event."""

from __future__ import annotations

import contextlib
import time
import timeit
from typing import Any, Callable

PHASES, BLOCK = 300, 1200
NAMES = [f"function_{number % PHASES}" for number in range(BLOCK)]
Numbers = tuple[int, ...]


def bare(items: list[Any], work: Numbers) -> None:
    for _ in items:
        sum(work)
        sum(work)


def clock(items: list[Any], work: Numbers) -> None:
    for _ in items:
        time.perf_counter_ns()
        sum(work)
        time.perf_counter_ns()
        sum(work)


def running(phases: list[Any], work: Numbers) -> None:
    for phase in phases:
        with phase.running():
            sum(work)
        sum(work)


def by_name(enter: Callable[[str], Any]) -> Callable[[list[Any], Numbers], None]:
    def block(names: list[Any], work: Numbers) -> None:
        for name in names:
            with enter(name):
                sum(work)
            sum(work)

    return block


def prepare(
    case: str, count: int, stack: contextlib.ExitStack
) -> tuple[Callable[[list[Any], Numbers], None], list[Any]]:
    if case == "running":
        import ppamltracer

        tracer = stack.enter_context(ppamltracer.Tracer("trace"))
        return running, [stack.enter_context(tracer.create_phase(name)) for name in NAMES[:PHASES]] * (BLOCK // PHASES)
    if case == "viztracer":
        from viztracer import VizTracer

        peer = VizTracer(tracer_entries=count + 100, verbose=0, max_stack_depth=0, output_file="trace.json")
        return by_name(stack.enter_context(peer).log_event), NAMES
    if case == "opentelemetry":
        from opentelemetry.sdk.trace import TracerProvider

        return by_name(TracerProvider().get_tracer("bench").start_as_current_span), NAMES
    return {"clock": clock}[case], NAMES


def main(case: str, count: int) -> None:
    many = (1,) * 10_000
    work = many[: round(len(many) * 1e-6 / min(timeit.repeat(lambda: sum(many), number=1, repeat=50)))]
    with contextlib.ExitStack() as stack:
        block, items = prepare(case, count, stack)
        started = time.perf_counter_ns()
        for _ in range(count // BLOCK):
            block(items, work)
            before = time.perf_counter_ns()
            bare(items, work)
            started += 2 * (time.perf_counter_ns() - before)
        # Retiring the phases is no part of their calls.
        if case == "running":
            items[0].tracer.flush()
            return print(time.perf_counter_ns() - started, 0)
    print(time.perf_counter_ns() - started, 0)
