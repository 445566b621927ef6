"""JAX: times a function until its results are ready, and shows compilation apart."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, TypeVar

import jax
import jax.monitoring

from . import _auto_state, _jax_compiling
from ._native import monotonic_ns
from ._phase import Phase

T = TypeVar("T")
Stretch = tuple[int, int]


class _Thread(threading.local):
    """JAX compiles, and tells of it, on the calling thread."""

    compilations: list[Stretch] | None = None


_this_thread = _Thread()


def _note_compilation(start_ns: int) -> None:
    if _this_thread.compilations is not None:
        _this_thread.compilations.append((start_ns, monotonic_ns()))


_jax_compiling.listen(jax, _jax_compiling.Listener(lambda _: None, _note_compilation))


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    """A compilation must not be cut in two where one stretch ends and the next begins."""
    joined: list[Stretch] = []
    for start, end in stretches:
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


class _Stopwatch:
    """Times a block, and the compilations in it."""

    def __enter__(self) -> None:
        self._enclosing, _this_thread.compilations = _this_thread.compilations, []
        self.start = monotonic_ns()

    def __exit__(self, *exception: object) -> None:
        self.end = monotonic_ns()
        self._compilations, _this_thread.compilations = _this_thread.compilations or [], self._enclosing

    def record(self, phase: Phase, stretches: list[Stretch], start: int, values: dict[str, Any]) -> int:
        """Records stretches of the block as one call from `start`, and returns that call's end."""
        thread = threading.current_thread()
        lane = "jax" if thread is threading.main_thread() else f"jax {thread.name}"
        compilation, end = Phase(phase.tracer, "compilation"), start
        for first, last in _joined(stretches):
            for began, ended in [] if _auto_state.covers(phase.tracer) else self._compilations:
                if began < last and ended > first:
                    compilation._record_between(end + max(began, first) - first, end + min(ended, last) - first, lane)
            end += last - first
        phase._record_between(start, end, lane, **values)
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
