"""Tracing of a program that nobody edited. `docs/auto.md` says what it records, and the README here how."""

from __future__ import annotations

import os
import sys

from . import departures, imports, session

# Tells a process that it is a worker, which may be ended without closing its tracer.
PARENT = "PPAMLTRACER_AUTO_PARENT"


def start(*, until_exit: bool = True) -> session.Session | None:
    """With the settings that `run --auto` puts in the environment. `None` if there is nothing to do."""
    # It would outlive the program, and only waits.
    is_helper = any("resource_tracker import main" in word for word in getattr(sys, "orig_argv", ()))
    if session.current is not None or is_helper or not os.path.isdir(os.environ.get("PPAMLTRACER_AUTO", "")):
        return None
    new = session.Session(is_worker=PARENT in os.environ, until_exit=until_exit)
    if session.current is None:
        return None
    os.environ[PARENT] = str(os.getpid())
    if patterns := os.environ.get("PPAMLTRACER_AUTO_FUNCTIONS"):
        from .functions import Functions

        new.on_stopping(Functions(new, patterns).stop)
    imports.watch()
    if until_exit:
        departures.watch()
    return new
