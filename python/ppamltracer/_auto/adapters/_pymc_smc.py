"""PyMC's sequential Monte Carlo. A chain's iterations are its stages of tempering, whose number is not planned."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ... import _auto_state
from ..._native import monotonic_ns
from .. import fits
from ..hooks import Call, hooked, on_load


def _begin(call: Call) -> Iterator[None]:
    yield
    if (run := fits.current.get()) is not None and not run.fit.chains:
        run.fit.add_chains(call.argument("chains"))
        call.args[0]._ppamltracer_updates = {}


def _update(call: Call) -> Iterator[None]:
    """It comes as a stage begins, and once more after the last."""
    if (run := fits.current.get()) is not None:
        number, updates = call.argument("chain_idx"), call.args[0]._ppamltracer_updates
        chain, now_ns = run.fit.chains[number], monotonic_ns()
        if number in updates:
            chain.advance(seconds=(now_ns - max(updates[number], _auto_state.compiled_ns)) / 1e9)
        else:
            chain.start()
        updates[number] = now_ns
        if call.argument("is_last"):
            chain.plan(0, call.argument("stage"))
    yield


@on_load("pymc.smc.sampling")
def _follow_the_progress_bar(module: Any) -> None:
    # Older versions have no such class, and their fits no chains.
    if manager := getattr(module, "SMCProgressBarManager", None):
        manager.__init__ = hooked("pymc.SMCProgressBarManager", _begin, manager.__init__)
        manager.update = hooked("pymc.SMCProgressBarManager.update", _update, manager.update)
