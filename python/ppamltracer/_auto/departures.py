"""Tells the trace when the program leaves through `exec` or `_exit`, so that it does not seem to have been killed."""

from __future__ import annotations

import os

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch() -> None:
    """The other forms of `exec` call these."""
    for name in ["execv", "execve", "_exit"]:
        original = getattr(os, name)
        setattr(os, name, stand_in := _announced(original))
        if original in os.supports_fd:
            os.supports_fd.add(stand_in)


def _announced(original: Any) -> Any:
    def leave(*args: Any, **kwargs: Any) -> None:
        _native.note_departure(True)
        try:
            original(*args, **kwargs)
        except BaseException as error:
            _native.note_departure(False)
            # The traceback is then what it would be without this function.
            error.__traceback__ = None
            raise

    leave.__name__ = leave.__qualname__ = original.__name__
    leave.__module__, leave.__doc__ = "os", original.__doc__
    return leave
