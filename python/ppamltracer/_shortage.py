"""Tells the trace that a request for memory has failed."""

from __future__ import annotations

import os
import sys

from ._source import is_own, own_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._native import Connection
    from ._source import Place

#: The native code cannot survive a failed request of its own, so it is called only where this much is free.
_ROOM_BYTES = 4_000_000
_MOST_NOTES = 20

#: An error passes through every open call on its way out, and the first to see it is the innermost. Keeping the errors
#: themselves would keep their frames alive.
_noted: set[tuple[object, ...]] = set()


def _is_shortage(error: object) -> bool:
    if type(error).__name__ in ("XlaRuntimeError", "JaxRuntimeError"):
        # A device's memory is not the process's.
        return "Out of memory" in str(error) and sys.modules["jax"].default_backend() == "cpu"
    return isinstance(error, MemoryError)


def _wanted_bytes(error: BaseException) -> int | None:
    """NumPy's error has it as an attribute, and JAX's in its text."""
    count = str(error).partition("allocating ")[2].partition(" bytes")[0]
    return int(count) if count.isdecimal() else getattr(error, "_total_size", None)


def _place(error: BaseException) -> Place | None:
    place, entry = own_line(), error.__traceback__
    while entry is not None:
        if is_own(file := entry.tb_frame.f_code.co_filename, entry.tb_frame.f_globals.get("__name__")):
            place = file, entry.tb_lineno
        entry = entry.tb_next
    return place


def note_shortage(connection: Connection, error: object, phase: bytes | None) -> None:
    """Does nothing for any other error. It never raises."""
    try:
        if isinstance(error, BaseException) and _is_shortage(error):
            bytes(_ROOM_BYTES)
            place = _place(error)
            key = os.getpid(), connection.trace(), id(error), place
            if key not in _noted and len(_noted) < _MOST_NOTES:
                connection.add_shortage(phase, place, _wanted_bytes(error))
                _noted.add(key)
    except Exception:
        pass
