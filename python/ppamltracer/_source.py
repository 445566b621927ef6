"""Which code is the user's own."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

#: A file, and a line in it.
Place = tuple[str, int]

_NOT_OWN = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(os.__file__) + os.sep,
    # Where an environment keeps commands, such as pytest.
    os.path.dirname(sys.executable) + os.sep,
)
_PACKAGE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


def is_own(file: str, module: object = None) -> bool:
    """Code that is in no file is the user's only if it was typed, and so runs as the main module."""
    if file.startswith("<"):
        return module == "__main__" and not file.startswith(("<frozen", "<ppamltracer"))
    return not file.startswith(_NOT_OWN) and not any(folder in file for folder in _PACKAGE_FOLDERS)


def is_ours(file: str) -> bool:
    return file.startswith((_NOT_OWN[0], "<ppamltracer"))


def unseen(function: F) -> F:
    """For a function of ours that stands between a program and a library, whose warnings must name the program's line.

    Python skips the frames of its import system in looking for that line, and knows them by their file's name.
    """
    function.__code__ = function.__code__.replace(co_filename="<ppamltracer, skipped as importlib._bootstrap is>")
    return function


def own_frame() -> FrameType | None:
    """The innermost frame of the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_own(frame.f_code.co_filename, frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame


def own_line() -> Place | None:
    """The innermost line of the user's that is running."""
    frame = own_frame()
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno or 0)
