"""Finds JAX's compilations, for the helpers and for `--auto`.

JAX tells of three steps: tracing, lowering and compiling. It often traces without compiling, so only the third makes a
compilation, which then reaches back over the steps that led up to it.
"""

from __future__ import annotations

import threading
from typing import Any, Callable, NamedTuple

from ._native import expect_helper_threads, monotonic_ns

_STEPS = "/jax/core/compile/"
COMPILING = "/jax/core/compile/backend_compile_duration"
#: A step leads up to the next one if that begins within this time.
_LONGEST_GAP_NS = 20_000_000


class Listener(NamedTuple):
    """Both are called on the thread that compiles, with the moment at which the compilation began."""

    on_start: Callable[[int], object]
    on_end: Callable[[int], object]


class _Thread(threading.local):
    def __init__(self) -> None:
        #: When each step that is under way began, if this JAX tells of that.
        self.open: list[int] = []
        #: The start and the end of the steps since the last compilation.
        self.start_ns = self.end_ns = 0
        self.compiled_ns = 0
        #: All the time that it has spent in compilations.
        self.total_ns = 0


_this_thread = _Thread()
_listeners: list[Listener] = []
_is_listening = False


def running_ns() -> int:
    """A clock that stands still while this thread compiles."""
    thread = _this_thread
    # If it is tracing now, the compilation that follows will reach back, and the clock must not then run backwards.
    return (_start_with(min(thread.open)) if thread.open else monotonic_ns()) - thread.total_ns


def listen(jax: Any, listener: Listener | None = None) -> None:
    global _is_listening
    _listeners.extend([listener] if listener else [])
    if not _is_listening:
        _is_listening = True
        expect_helper_threads()
        jax.monitoring.register_event_time_span_listener(_on_end)
        # JAX 0.5 tells of a step only at its end.
        if hasattr(jax.monitoring, "register_scalar_listener"):
            jax.monitoring.register_scalar_listener(_on_begin)


def _start_with(began_ns: int) -> int:
    """When the compilation began that a step with this beginning leads up to."""
    thread = _this_thread
    is_new = began_ns - thread.end_ns > _LONGEST_GAP_NS or thread.end_ns <= thread.compiled_ns
    # A step that ends here may have held the earlier ones.
    return max(began_ns if is_new else min(thread.start_ns, began_ns), thread.compiled_ns)


def _take_step(began_ns: int) -> None:
    _this_thread.start_ns = _start_with(began_ns)


def _start(began_ns: int) -> None:
    _take_step(min(_this_thread.open, default=began_ns))
    for listener in _listeners:
        listener.on_start(_this_thread.start_ns)


def _on_begin(event: str, *_: object, **__: object) -> None:
    if event.startswith(_STEPS):
        _this_thread.open.append(monotonic_ns())
        if event == COMPILING:
            _start(_this_thread.open[-1])


def _on_end(event: str, start_time: float, end_time: float, **_: object) -> None:
    if not event.startswith(_STEPS):
        return
    thread, now_ns = _this_thread, monotonic_ns()
    has_told_of_begin = bool(thread.open)
    began_ns = thread.open.pop() if has_told_of_begin else now_ns - round((end_time - start_time) * 1e9)
    if event != COMPILING:
        _take_step(min(thread.open, default=began_ns))
        thread.end_ns = now_ns
        return
    if not has_told_of_begin:
        _start(began_ns)
    thread.total_ns += now_ns - thread.start_ns
    thread.end_ns = thread.compiled_ns = now_ns
    for listener in _listeners:
        listener.on_end(thread.start_ns)
