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
        setattr(os, name, stand_in := _Announced(original))
        if original in os.supports_fd:
            os.supports_fd.add(stand_in)


class _Announced:
    """It is an object because a function, unlike the built-in one, would become a method when a class holds it."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__ = original
        self.__name__ = self.__qualname__ = original.__name__
        self.__module__, self.__doc__ = "os", original.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        _native.note_departure(True)
        try:
            self.__wrapped__(*args, **kwargs)
        except BaseException as error:
            _native.note_departure(False)
            # The traceback is then what it would be without this method.
            error.__traceback__ = None
            raise

    def __reduce__(self) -> str:
        return str(self.__name__)
