"""PyMC: `pymc.sample(callback=ppamltracer.pymc.Callback(tracer))`."""

from __future__ import annotations

import time
from typing import Any

from ._tracer import Tracer

# The statistics that become values on each iteration, where the step method has them.
_STATISTICS = ("depth", "tree_size", "n_steps", "step_size", "diverging", "accepted")


class Callback:
    """Records each iteration as a call of "tuning" or "drawing", on the lane "chain N".

    NUTS and HMC report their own times. For other step methods, an iteration lasts from the
    chain's previous one to its arrival here, and a chain's first has no duration.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._tuning = tracer.create_phase("tuning")
        self._drawing = tracer.create_phase("drawing")
        self._arrivals: dict[int, float] = {}

    def __call__(self, trace: Any, draw: Any) -> None:
        now = time.perf_counter()
        timed = [step for step in draw.stats if "perf_counter_start" in step]
        if timed:
            start = min(step["perf_counter_start"] for step in timed)
            end = max(step["perf_counter_start"] + step["perf_counter_diff"] for step in timed)
        else:
            start, end = now if draw.draw_idx == 0 else self._arrivals.get(draw.chain, now), now
        self._arrivals[draw.chain] = now
        values = {
            key: step[key]
            for step in reversed(draw.stats)
            for key in _STATISTICS
            if key in step and getattr(step[key], "ndim", 0) == 0
        }
        phase = self._tuning if draw.tuning else self._drawing
        phase.record(start, end, lane=f"chain {draw.chain}", iteration=draw.draw_idx, **values)
