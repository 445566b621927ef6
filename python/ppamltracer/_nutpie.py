"""nutpie has no times for single draws, so each chain's are worked out from its progress reports."""

from __future__ import annotations

import inspect
import time
import warnings
from typing import Any, Callable, NamedTuple

from ._phase import Phase

REPORT_EVERY_MS = 10
DEFAULT_DRAWS = 1000


class _Report(NamedTuple):
    draws: int
    seconds: float


class _Chain:
    def __init__(self, now: float, progress: Any, draws: int) -> None:
        # PyMC may leave the length of tuning to nutpie.
        self.tune: int = progress.total_draws - draws
        self.start = now - progress.runtime_ms / 1000
        self.last_tuning = self.last = _Report(0, 0.0)
        self.first_drawing: _Report | None = None
        self.latest = progress

    def take(self, progress: Any) -> None:
        self.latest = progress
        self.last = _Report(progress.finished_draws, progress.runtime_ms / 1000)
        if self.last.draws <= self.tune:
            self.last_tuning = self.last
        elif self.first_drawing is None:
            self.first_drawing = self.last

    def tuning_seconds(self) -> float:
        before, after, tune = self.last_tuning, self.first_drawing, self.tune
        if after is None:
            return before.seconds
        return before.seconds + (after.seconds - before.seconds) * (tune - before.draws) / (after.draws - before.draws)


def reports_progress(sample: Callable[..., Any]) -> bool:
    return "progress_callback" in inspect.signature(sample).parameters


class Progress:
    """Follows one call of `nutpie.sample` that has these options."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.chains: dict[int, _Chain] = {}
        self._draws = DEFAULT_DRAWS if options.get("draws") is None else options["draws"]
        self._theirs, self._their_last = options.get("progress_callback"), 0.0
        self._their_period = options.get("progress_rate", 100) / 1000

    def take(self, all_progress: list[Any]) -> None:
        now = time.perf_counter()
        for number, progress in enumerate(all_progress):
            if progress.finished_draws > 0:
                if number not in self.chains:
                    self.chains[number] = _Chain(now, progress, self._draws)
                self.chains[number].take(progress)

    def options(self, take: Callable[[list[Any]], None]) -> dict[str, Any]:
        """What to add to the options. The program's own callback is called as seldom as it has asked."""

        def report(all_progress: list[Any]) -> None:
            take(all_progress)
            is_last = all(progress.finished_draws == progress.total_draws for progress in all_progress)
            if self._theirs is not None and (is_last or time.perf_counter() - self._their_last >= self._their_period):
                self._their_last = time.perf_counter()
                self._theirs(all_progress)

        return {"progress_callback": report, "progress_rate": REPORT_EVERY_MS}

    def record_start(self, phase: Phase, called: float) -> None:
        """nutpie's clock leaves out the start of a chain. Only the first one's is known: others may wait for a core."""
        if self.chains:
            start, number = min((chain.start, number) for number, chain in self.chains.items())
            phase.record(min(called, start), start, lane=f"chain {number}")

    def record(self, tuning: Phase, drawing: Phase) -> None:
        for number, chain in self.chains.items():
            lane, tuned = f"chain {number}", min(chain.last.draws, chain.tune)
            turn = chain.start + chain.tuning_seconds()
            tuning.record(chain.start, turn, lane=lane, iterations=tuned)
            if chain.last.draws > tuned:
                drawing.record(turn, chain.start + chain.last.seconds, lane=lane, iterations=chain.last.draws - tuned)


def sample(original: Callable[..., Any], tuning: Phase, drawing: Phase, *args: Any, **options: Any) -> Any:
    """`nutpie.sample`, as PyMC calls it."""
    if not reports_progress(original):
        warnings.warn("this nutpie does not report on its chains, so they are not recorded", stacklevel=4)
        return original(*args, **options)
    progress = Progress(options)
    try:
        return original(*args, **{**options, **progress.options(progress.take)})
    finally:
        progress.record(tuning, drawing)
