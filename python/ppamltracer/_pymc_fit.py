"""Reports the chains of PyMC's own samplers, for the helper and for `--auto`."""

from __future__ import annotations

from typing import Any, Callable

from . import _auto_state, _native, _posterior
from ._fit import Fit
from ._phase import Phase
from ._pymc_steps import TimedStatistics
from ._system import monotonic_lead_ns

STAGES = ("tuning", "drawing")


class Iterations:
    """Follows the chains that PyMC's `_sample_many`, `_mp_sample` or `_sample_population` runs with these options.

    With `includes_gaps`, an iteration lasts from the end of the one before.
    """

    def __init__(self, fit: Fit, phase: Callable[[str], Phase], options: dict[str, Any], includes_gaps: bool) -> None:
        self._fit, self._phase, self._options = fit, phase, options
        tune = int(options["tune"])
        # PyMC falls back to one process if the model does not pickle, and then starts the same chains again.
        if not fit.chains:
            fit.add_chains(len(options["traces"]), warm_up=tune, draws=int(options["draws"]) - tune)
        self._native = recorder(phase, fit.chains, includes_gaps)

    def take(self, draw: Any) -> None:
        if type(draw.stats) is TimedStatistics:
            self._fit.chains[draw.chain].runs_in(draw.stats.pid)
            take_timed(self._native, self._phase, draw)
        else:
            self._native.take(draw, None, _auto_state.compiled_ns)

    def diagnose(self) -> None:
        """This comes before PyMC's conversion, which needs much memory. Other draws are taken from its result."""
        traces, options = self._options["traces"], self._options
        if all(hasattr(trace, "samples") and len(trace) == options["draws"] for trace in traces):
            variables = _posterior.variables_in_traces(traces, options["tune"])
            _posterior.diagnose(self._fit, variables, _posterior.free_names(options["model"]))


def recorder(phase: Callable[[str], Phase], chains: list[_native.Chain], includes_gaps: bool) -> _native.PymcIterations:
    tuning, drawing = map(phase, STAGES)
    return _native.PymcIterations(tuning, drawing, chains, includes_gaps, monotonic_lead_ns())


def take_timed(native: _native.PymcIterations, phase: Callable[[str], Phase], draw: Any) -> None:
    """Also records each method of a compound step."""
    timed: TimedStatistics = draw.stats
    own_ns = _auto_state.compiled_ns if _auto_state.compiled_ns < timed.step_ns[1] else 0
    start_ns = native.take(draw, timed.step_ns, max(timed.compiled_ns, own_ns))
    for step in timed.steps:
        lane = f"chain {draw.chain}"
        phase(step.method)._record_between(max(step.start_ns, start_ns), step.end_ns, lane, variables=step.variables)
