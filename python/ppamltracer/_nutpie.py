"""nutpie has no times for single draws, so each chain's are worked out from its progress reports."""

from __future__ import annotations

import time
from typing import Any, Callable, NamedTuple

from ._phase import Phase

REPORT_EVERY_MS = 10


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

    def take(self, progress: Any) -> None:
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


def sample(original: Callable[..., Any], tuning: Phase, drawing: Phase, *args: Any, **options: Any) -> Any:
    """`nutpie.sample`, as PyMC calls it."""
    chains: dict[int, _Chain] = {}
    draws, theirs = options["draws"], options.get("progress_callback")
    their_period, their_last = options.get("progress_rate", 100) / 1000, 0.0

    def report(all_progress: list[Any]) -> None:
        nonlocal their_last
        now = time.perf_counter()
        for number, progress in enumerate(all_progress):
            if progress.finished_draws > 0:
                chains.setdefault(number, _Chain(now, progress, draws)).take(progress)
        is_last = all(progress.finished_draws == progress.total_draws for progress in all_progress)
        if theirs is not None and (is_last or now - their_last >= their_period):
            their_last = now
            theirs(all_progress)

    try:
        return original(*args, **{**options, "progress_callback": report, "progress_rate": REPORT_EVERY_MS})
    finally:
        for number, chain in chains.items():
            lane, tuned = f"chain {number}", min(chain.last.draws, chain.tune)
            turn = chain.start + chain.tuning_seconds()
            tuning.record(chain.start, turn, lane=lane, iterations=tuned)
            if chain.last.draws > tuned:
                drawing.record(turn, chain.start + chain.last.seconds, lane=lane, iterations=chain.last.draws - tuned)
