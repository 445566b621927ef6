"""Divides the automatic phases among the user's lines that lead to them, for `annotate`."""

from __future__ import annotations

import os
import sys

from .._errors import TracerError
from .._text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._native import Connection
    from .._source import Place

#: A line's calls are written once they amount to this, and to a quarter of what has been written for it before.
_LEAST_NS = 20_000_000


class _Calls:
    def __init__(self) -> None:
        self.calls = self.ns = self.self_ns = self.written_ns = 0


class Lines:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._pid = connection, os.getpid()
        self._calls: dict[tuple[str, Place | None], _Calls] = {}
        self._files: set[str] = set()

    def declare(self, phase: str) -> None:
        """From now on the phase as a whole has no line, since the first that led to it would get the time of all."""
        self._write(phase, None, _Calls())

    def add(self, phase: str, place: Place | None, ns: int, self_ns: int) -> None:
        if place is None:
            return
        calls = self._own_calls().get((phase, place)) or self._calls.setdefault((phase, place), _Calls())
        calls.calls += 1
        calls.ns += ns
        calls.self_ns += self_ns
        if calls.ns >= max(_LEAST_NS, calls.written_ns // 4):
            self._write(phase, place, calls)

    def flush(self) -> None:
        for (phase, place), calls in list(self._own_calls().items()):
            if calls.calls:
                self._write(phase, place, calls)

    def keep_source(self, place: Place | None) -> None:
        """A notebook's cell is in no file, so the trace takes its text."""
        if place is None or place[0] in self._files:
            return
        self._files.add(file := place[0])
        cached = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())
        if len(cached) == 4 and not os.path.exists(file):
            self._connection.add_source(file, encode("".join(cached[2])))

    def _own_calls(self) -> dict[tuple[str, Place | None], _Calls]:
        """A forked child leaves its parent's calls for the parent to write."""
        if self._pid != os.getpid():
            self._pid, self._calls = os.getpid(), {}
        return self._calls

    def _write(self, phase: str, place: Place | None, calls: _Calls) -> None:
        figures = calls.calls, calls.ns, calls.self_ns
        calls.written_ns += calls.ns
        calls.calls = calls.ns = calls.self_ns = 0
        try:
            self.keep_source(place)
            self._connection.add_calls(phase, place, *figures)
        except TracerError:
            # The trace's own events show what is wrong.
            pass
