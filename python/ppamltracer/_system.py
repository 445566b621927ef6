"""What differs between operating systems."""

from __future__ import annotations

import os
import sys
import time

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_lead_ns: int | None = 0 if sys.platform == "linux" else None


def after_fork(act: Callable[[], object]) -> None:
    """Runs it in each forked child. Windows has none."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=act)


def monotonic_lead_ns() -> int:
    """How far the tracer's clock is ahead of `time.perf_counter`. On Linux they are one clock, but elsewhere the latter
    may start with the process."""
    global _lead_ns
    if _lead_ns is None:
        readings = [(time.perf_counter_ns(), _native.monotonic_ns(), time.perf_counter_ns()) for _ in range(5)]
        before, ours, after = min(readings, key=lambda reading: reading[2] - reading[0])
        _lead_ns = 0 if before <= ours <= after else ours - (before + after) // 2
    return _lead_ns
