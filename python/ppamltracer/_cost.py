"""Loops that show what each way of marking a call costs in this interpreter."""

from __future__ import annotations

import sys

from . import _native
from ._link import Link
from ._phase import Phase, restore


def measured_link(connection: _native.Connection, is_inherited: bool) -> Link:
    """The link for a new connection, whose trace first learns what calls cost."""
    try:
        _measure(connection)
    except BaseException:
        connection.close()
        raise
    return Link(connection, is_inherited)


def _measure(connection: _native.Connection) -> None:
    """The loops' calls go to a scratch stream, and not into the trace."""
    phase = restore(Phase)
    running = phase._native_running

    def empty(calls: int) -> None:
        for _ in range(calls):
            pass

    def start_and_stop(calls: int) -> None:
        for _ in range(calls):
            phase.start()
            phase.stop()

    def with_block(calls: int) -> None:
        for _ in range(calls):
            with phase.running():
                pass

    def function() -> None:
        pass

    # What the decorator makes. Its module is slow to import.
    def wrapper() -> None:
        with running:
            return function()

    def undecorated(calls: int) -> None:
        for _ in range(calls):
            function()

    def decorated(calls: int) -> None:
        for _ in range(calls):
            wrapper()

    has_gil = sys.version_info < (3, 13) or sys._is_gil_enabled()
    connection.measure_costs(
        (phase, running), [(start_and_stop, empty), (with_block, empty), (decorated, undecorated)], has_gil
    )
