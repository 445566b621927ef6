"""Reports nutpie's chains, for the helper and for `--auto`. It has no times for single draws, only progress reports."""

from __future__ import annotations

import builtins
import inspect
import math
from collections.abc import Collection
from typing import Any, Callable

from . import _posterior
from ._fit import Fit
from ._native import Chain, monotonic_ns
from ._phase import Phase

REPORT_EVERY_MS = 10
DEFAULT_DRAWS = 1000


class _Chain:
    """Turns nutpie's totals into what has happened since its last report."""

    def __init__(self, chain: Chain, tune: int) -> None:
        self._chain, self.tune = chain, tune
        self.start_ns: int | None = None
        self.iterations = self.ns = self.tuning_ns = self._gradients = self._divergences = 0

    def take(self, progress: Any, now_ns: int) -> None:
        iterations, ns, gradients = progress.finished_draws, progress.runtime_ms * 1_000_000, progress.total_num_steps
        if self.start_ns is None and progress.started:
            self._chain.start()
        if iterations == self.iterations:
            return
        if self.start_ns is None:
            self.start_ns = now_ns - ns
        if self.iterations < self.tune < iterations:
            share = (self.tune - self.iterations) / (iterations - self.iterations)
            at_turn_ns = self.ns + round(share * (ns - self.ns))
            self._advance(self.tune, at_turn_ns, self._gradients + round(share * (gradients - self._gradients)), 0)
        self._advance(iterations, ns, gradients, progress.divergences, progress.step_size)

    def _advance(
        self, iterations: int, ns: int, gradients: int, divergences: int, step_size: float | None = None
    ) -> None:
        self._chain.advance(
            iterations - self.iterations,
            gradients=gradients - self._gradients,
            divergences=divergences - self._divergences,
            step_size=step_size,
            seconds=(ns - self.ns) / 1e9,
        )
        self.iterations, self.ns, self._gradients, self._divergences = iterations, ns, gradients, divergences
        if iterations <= self.tune:
            self.tuning_ns = ns


def reports_progress(sample: Callable[..., Any]) -> bool:
    return "progress_callback" in inspect.signature(sample).parameters


class Progress:
    """Follows one call of `nutpie.sample` that has these options."""

    def __init__(self, fit: Fit, options: dict[str, Any]) -> None:
        self._fit, self._options = fit, dict(options)
        self._chains: list[_Chain] = []
        self._draws = DEFAULT_DRAWS if options.get("draws") is None else options["draws"]
        self._their_last_ns = 0

    def take(self, all_progress: list[Any]) -> None:
        now_ns = monotonic_ns()
        if not self._chains:
            # PyMC may leave the length of tuning to nutpie.
            tune = all_progress[0].total_draws - self._draws
            added = self._fit.add_chains(len(all_progress), warm_up=tune, draws=self._draws)
            self._chains = [_Chain(chain, tune) for chain in added]
        for chain, progress in zip(self._chains, all_progress):
            chain.take(progress, now_ns)

    def options(self, take: Callable[[list[Any]], None]) -> dict[str, Any]:
        """What to add to the options. The program's own callback is called as seldom as it has asked."""
        theirs, their_period_ns = self._options.get("progress_callback"), self._options.get("progress_rate", 100) * 1e6

        def report(all_progress: list[Any]) -> None:
            take(all_progress)
            is_last = all(progress.finished_draws == progress.total_draws for progress in all_progress)
            if theirs is not None and (is_last or monotonic_ns() - self._their_last_ns >= their_period_ns):
                self._their_last_ns = monotonic_ns()
                theirs(all_progress)

        # In a notebook, it would redraw its progress bar as often.
        if hasattr(builtins, "get_ipython") and self._options.get("progress_bar", True):
            return {"progress_callback": report}
        return {"progress_callback": report, "progress_rate": REPORT_EVERY_MS}

    def record_start(self, phase: Phase, called_ns: int) -> None:
        """nutpie's clock leaves out the start of a chain. Only the first one's is known: others may wait for a core."""
        starts = [(chain.start_ns, number) for number, chain in enumerate(self._chains) if chain.start_ns is not None]
        if starts:
            start_ns, number = min(starts)
            phase._record_between(called_ns, start_ns, f"chain {number}")

    def record(self, tuning: Phase, drawing: Phase) -> None:
        for number, chain in enumerate(self._chains):
            if chain.start_ns is None:
                continue
            lane, tuned, turn_ns = (
                f"chain {number}",
                min(chain.iterations, chain.tune),
                chain.start_ns + chain.tuning_ns,
            )
            tuning._record_between(chain.start_ns, turn_ns, lane, iterations=tuned)
            if chain.iterations > tuned:
                drawing._record_between(turn_ns, chain.start_ns + chain.ns, lane, iterations=chain.iterations - tuned)

    def kept_draws(self) -> int:
        """How many every chain has. After Ctrl-C, the result is filled up with NaN beyond those."""
        return max(0, min((chain.iterations - chain.tune for chain in self._chains), default=0))


def take_result(fit: Fit, result: Any, draws: int | None, free: Collection[str] | int) -> None:
    """`free` names the free variables, or counts their dimensions, since they come first."""
    statistics = result["sample_stats"]
    for number, chain in enumerate(fit.chains if draws != 0 else []):
        if "energy" in statistics:
            chain.add_energies(statistics["energy"].values[number, :draws].tolist())
        if "diverging" in statistics:
            chain.mark_divergent(statistics["diverging"].values[number, :draws].nonzero()[0].tolist())
        if "maxdepth_reached" in statistics:
            chain.advance(0, max_depth_draws=statistics["maxdepth_reached"].values[number].sum())
    variables = _posterior.variables_in(result, draws)
    _posterior.diagnose(fit, variables, _first_covering(variables, free) if isinstance(free, int) else free)


def _first_covering(variables: dict[str, Any], dimensions: int) -> list[str]:
    names = []
    for name, draws in variables.items():
        if dimensions > 0 and not name.endswith("__"):
            names.append(name)
            dimensions -= math.prod(draws.shape[2:])
    return names
