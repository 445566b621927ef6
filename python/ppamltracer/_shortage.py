"""Tells the trace that a request for memory has failed."""

from __future__ import annotations

import os

from ._source import is_own, own_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._native import Connection
    from ._source import Place

#: An error passes through every open call on its way out, and the first to see it is the innermost.
_noted: set[tuple[int, object]] = set()


def _is_shortage(error: object) -> bool:
    if type(error).__name__ in ("XlaRuntimeError", "JaxRuntimeError"):
        return "Out of memory" in str(error) or "RESOURCE_EXHAUSTED" in str(error)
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
    """Does nothing for any other error, nor for a process's later ones. It never raises."""
    try:
        if isinstance(error, BaseException) and _is_shortage(error):
            key = os.getpid(), connection.trace()
            if key not in _noted:
                connection.add_shortage(phase, _place(error), _wanted_bytes(error))
                _noted.add(key)
    except Exception:
        pass
