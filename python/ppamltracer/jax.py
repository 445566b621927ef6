"""JAX: times a function until its results are ready, and shows compilation apart."""

from __future__ import annotations

import functools
import threading
import time
from typing import Any, Callable, TypeVar

import jax
import jax.monitoring

from ._phase import Phase

T = TypeVar("T")

# Tracing to a jaxpr, lowering it, and compiling the result.
_COMPILATION_EVENTS = "/jax/core/compile/"


class _Thread(threading.local):
    """JAX compiles, and tells of it, on the calling thread."""

    compilations: list[tuple[float, float]] | None = None


_this_thread = _Thread()


def _listen(event: str, start_time: float, end_time: float, **_: object) -> None:
    if _this_thread.compilations is not None and event.startswith(_COMPILATION_EVENTS):
        _this_thread.compilations.append((start_time, end_time))


jax.monitoring.register_event_time_span_listener(_listen)


def _union(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Compiling a function includes compiling those that it calls, which must not count twice."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _run(phase: Phase, work: Callable[[], T], values: dict[str, Any]) -> T:
    thread = threading.current_thread()
    lane = "jax" if thread is threading.main_thread() else f"jax {thread.name}"
    enclosing, _this_thread.compilations = _this_thread.compilations, []
    start, began = time.time(), time.perf_counter()
    try:
        result: T = jax.block_until_ready(work())
        return result
    finally:
        # JAX reports epoch times. The duration comes from the clock that cannot be set.
        end = start + (time.perf_counter() - began)
        compilations, _this_thread.compilations = _this_thread.compilations, enclosing
        for first, last in _union(compilations or []):
            first, last = (min(max(moment, start), end) for moment in (first, last))
            phase.tracer.create_phase("compilation").record(first, last, lane=lane, clock="epoch")
        phase.record(start, end, lane=lane, clock="epoch", **values)


def traced(phase: Phase, function: Callable[..., T]) -> Callable[..., T]:
    """Wraps a function, usually a jitted one, so that each call is recorded once its results are ready.

    Compilation during the call is nested in it, as the phase "compilation". Apply this outside `jax.jit`.
    """

    @functools.wraps(function)
    def timed(*args: Any, **kwargs: Any) -> T:
        return _run(phase, lambda: function(*args, **kwargs), {})

    return timed
