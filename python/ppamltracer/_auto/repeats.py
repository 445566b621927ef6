"""Work that is done again and need not be: compilations of one function, and what a cache would have kept."""

from __future__ import annotations

import os

from .._errors import TracerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable
    from typing import Literal

    from .._native import Connection
    from .._source import Place

    #: `analysis/src/findings/recompilation.rs` has the words for each.
    Cause = Literal["shape", "static", "closure", "new_mcmc", "no_progress_bar", "model", "graph"]

#: A sum is written once it has grown by this, and by a quarter of what has been written before.
_LEAST_NS = 200_000_000
_MOST_SUBJECTS = 10_000


class _Sum:
    def __init__(self) -> None:
        self.times = self.ns = self.written_ns = 0
        self.why: tuple[str, str | None] = ("", None)

    def add(self, ns: int) -> bool:
        """Returns whether it is due to be written."""
        self.times += 1
        self.ns += ns
        return self.ns >= max(_LEAST_NS, self.written_ns // 4)

    def take(self) -> tuple[int, int]:
        figures = self.times, self.ns
        self.written_ns += self.ns
        self.times = self.ns = 0
        return figures


class Repeats:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._pid = connection, os.getpid()
        self._last: dict[Hashable, object] = {}
        self._compilations: dict[tuple[str, Place | None], _Sum] = {}
        self._uncached: dict[str, _Sum] = {}

    def swap(self, subject: Hashable, state: object) -> object:
        """Notes how something has been compiled. Returns how that was the time before, or `None`."""
        before = self._last.get(subject)
        if before is not None or len(self._last) < _MOST_SUBJECTS:
            self._last[subject] = state
        return before

    def add_compilation(
        self, function: str, place: Place | None, cause: Cause, ns: int, example: str | None = None
    ) -> None:
        """For one that is not the function's first."""
        self._forget_parents()
        known = self._compilations.setdefault((function, place), _Sum())
        known.why = cause, example
        if known.add(ns):
            self.flush()

    def add_uncached(self, cache: str, ns: int) -> None:
        self._forget_parents()
        if self._uncached.setdefault(cache, _Sum()).add(ns):
            self.flush()

    def flush(self) -> None:
        self._forget_parents()
        try:
            for (function, place), known in list(self._compilations.items()):
                if known.times:
                    self._connection.add_recompiled(function, place, known.why, *known.take())
            for cache, known in list(self._uncached.items()):
                if known.times:
                    self._connection.add_uncached(cache, known.take()[1])
        except TracerError:
            # The trace's own events show what is wrong.
            pass

    def _forget_parents(self) -> None:
        """A forked child leaves its parent's sums for the parent to write."""
        if self._pid != os.getpid():
            self._pid, self._compilations, self._uncached = os.getpid(), {}, {}
