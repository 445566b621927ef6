"""The calls of automatic phases on a thread's own lane."""

from __future__ import annotations

import _thread

from .. import _auto_state
from .._errors import TracerError
from .._native import monotonic_ns
from .._source import own_line
from .._system import after_fork
from . import session

OWN_WORK = "ppamltracer's own work"


class _Call:
    def __init__(self, start_ns: int) -> None:
        self.start_ns, self.place = start_ns, own_line()
        #: How many blocks of its phase are open.
        self.depth = 1
        self.nested_ns = 0


class _Thread(_thread._local):
    def __init__(self) -> None:
        #: By phase, the outermost first.
        self.open: dict[str, _Call] = {}
        self.last_event_ns = self.compiling_ns = 0


_this_thread = _Thread()
# A child's calls are its own, whatever its parent was in.
after_fork(lambda: _this_thread.open.clear())


def compiling_ns() -> int:
    """All the time of this thread's compilations that have ended."""
    return _this_thread.compiling_ns


def innermost_phase() -> str | None:
    return next(reversed(_this_thread.open), None)


class Timed:
    """Times a block, unless it is within another of the same name. It never raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def start(self, since_ns: int | None = None) -> None:
        """It may have begun earlier, though not before this thread's last event."""
        thread = _this_thread
        if call := thread.open.get(self._name):
            call.depth += 1
            return
        thread.last_event_ns = max(since_ns or monotonic_ns(), thread.last_event_ns)
        thread.open[self._name] = _Call(thread.last_event_ns)
        try:
            if session.current is not None:
                phase = session.current.phase(self._name)
                phase.start() if since_ns is None else phase._start_late(since_ns)
        except TracerError:
            pass

    def stop(self) -> None:
        thread = _this_thread
        if (call := thread.open.get(self._name)) is None:
            return
        call.depth -= 1
        if call.depth > 0:
            return
        del thread.open[self._name]
        thread.last_event_ns = monotonic_ns()
        ns = thread.last_event_ns - call.start_ns
        if thread.open:
            next(reversed(thread.open.values())).nested_ns += ns
        if self._name == "compilation":
            _auto_state.compiled_ns = thread.last_event_ns
            thread.compiling_ns += ns
        try:
            if (current := session.current) is not None:
                current.phase(self._name).stop()
                current.lines.add(self._name, call.place, ns, max(ns - call.nested_ns, 0))
        except TracerError:
            pass

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
