"""JAX: times a function until its results are ready, and shows compilation apart."""

from __future__ import annotations

import functools
import threading
import time
from typing import Any, Callable, TypeVar

import jax
import jax.monitoring

from . import _auto_state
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


class _Stopwatch:
    """Times a block, and the compilations in it. JAX gives epoch times; durations come from the steadier clock."""

    def __enter__(self) -> None:
        self._enclosing, _this_thread.compilations = _this_thread.compilations, []
        self.start, self._began = time.time(), time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.end = self.on_epoch(time.perf_counter())
        self._compilations, _this_thread.compilations = _union(_this_thread.compilations or []), self._enclosing

    def on_epoch(self, moment: float) -> float:
        return self.start + (moment - self._began)

    def record(self, phase: Phase, stretches: list[tuple[float, float]], start: float, values: dict[str, Any]) -> float:
        """Records stretches of the block as one call from `start`, and returns that call's end."""
        thread = threading.current_thread()
        lane = "jax" if thread is threading.main_thread() else f"jax {thread.name}"
        end = start
        for first, last in _union(stretches):
            for began, ended in [] if _auto_state.covers(phase.tracer) else self._compilations:
                if began < last and ended > first:
                    shifted = (end + (moment - first) for moment in (max(began, first), min(ended, last)))
                    phase.tracer.create_phase("compilation").record(*shifted, lane=lane, clock="epoch")
            end += last - first
        phase.record(start, end, lane=lane, clock="epoch", **values)
        return end


def _run(phase: Phase, work: Callable[[], T], values: dict[str, Any]) -> T:
    watch = _Stopwatch()
    try:
        with watch:
            result: T = jax.block_until_ready(work())
        return result
    finally:
        watch.record(phase, [(watch.start, watch.end)], watch.start, values)


def traced(phase: Phase, function: Callable[..., T]) -> Callable[..., T]:
    """Wraps a function, usually a jitted one, so that each call is recorded once its results are ready.

    Compilation during the call is nested in it, as the phase "compilation". Apply this outside `jax.jit`.
    """

    @functools.wraps(function)
    def timed(*args: Any, **kwargs: Any) -> T:
        return _run(phase, lambda: function(*args, **kwargs), {})

    return timed
