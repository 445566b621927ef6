"""Runs a model's own code once more, without its program noticing."""

from __future__ import annotations

import contextlib
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any


class _Muted:
    """Stands in for a stream, and drops what this thread writes to it."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> Any:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Meanwhile nothing is printed, and afterwards the global random generators are as they were."""
    import numpy

    output: Any = _Muted(sys.stdout)
    errors: Any = _Muted(sys.stderr)
    state, numpys_state = random.getstate(), numpy.random.get_state()
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(state)
        numpy.random.set_state(numpys_state)
