"""emcee: `EnsembleSampler(walkers, dimensions, ppamltracer.emcee.LogProbability(tracer, log_prob))`."""

from __future__ import annotations

from typing import Any, Callable

from . import _auto_state
from ._tracer import Tracer


class LogProbability:
    """Times each call of a log-probability function. It pickles if the function does, so `pool=` works."""

    def __init__(self, tracer: Tracer, function: Callable[..., Any], *, name: str = "log-probability") -> None:
        self.phase = tracer.create_phase(name)
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _auto_state.trace and self.phase.name == "log-probability" and _auto_state.covers(self.phase.tracer):
            return self.function(*args, **kwargs)
        with self.phase.running():
            return self.function(*args, **kwargs)
