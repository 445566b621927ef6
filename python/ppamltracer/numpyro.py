"""NumPyro: `ppamltracer.numpyro.run(tracer, mcmc, key, *args)` in place of `mcmc.run(key, *args)`."""

from __future__ import annotations

import time
import warnings
from typing import Any

import jax

from . import _auto_state
from ._numpyro_loop import BEGUN, DONE, WARM, Observer, observing
from ._tracer import Tracer
from .jax import _run, _Stopwatch

Stretch = tuple[float, float]


class _Marks:
    """When each chain had begun, was warm and was done."""

    def __init__(self) -> None:
        self.moments: list[tuple[float, int]] = []

    def add(self, stage: int, *_: object) -> None:
        self.moments.append((time.perf_counter(), stage))

    def divide(self, watch: _Stopwatch) -> list[list[Stretch]]:
        """The stretches of warm-up, and of sampling: those in which some chain samples, and none warms up."""
        stretches: list[list[Stretch]] = [[], []]
        chains, since = [0, 0, 0], watch.start
        for moment, stage in sorted(self.moments):
            stretches[chains[BEGUN] == chains[WARM] > chains[DONE]].append((since, since := watch.on_epoch(moment)))
            chains[stage] += 1
        stretches[chains[BEGUN] == chains[WARM] > 0].append((since, watch.end))
        return stretches


def run(tracer: Tracer, mcmc: Any, rng_key: Any, /, *args: Any, **kwargs: Any) -> None:
    """Runs a `numpyro.infer.MCMC`, recording "warm-up" and "sampling" with "compilation" nested in each.

    Its iterations run inside compiled code, so each phase is one call, with `iterations` and `chains` as values.
    """

    def work() -> Any:
        mcmc.run(rng_key, *args, **kwargs)
        return mcmc.last_state, mcmc.get_samples(group_by_chain=True)

    def values(iterations: int) -> dict[str, int]:
        return {"iterations": iterations, "chains": mcmc.num_chains}

    if _auto_state.covers(tracer):
        work()
        return
    if mcmc.post_warmup_state is not None or mcmc.num_warmup == 0:
        _run(tracer.create_phase("sampling"), work, values(mcmc.num_samples))
        return
    is_loop_compiled = not mcmc.progress_bar or (mcmc.num_chains > 1 and mcmc.chain_method == "parallel")
    if is_loop_compiled and jax.config.jax_compilation_cache_dir:
        warnings.warn("JAX's persistent cache cannot hold the traced loop, so it is compiled each time", stacklevel=2)
    marks, watch = _Marks(), _Stopwatch()
    try:
        with watch, observing(Observer(mcmc.num_warmup, marks.add)):
            jax.block_until_ready(work())
            jax.effects_barrier()
        if not marks.moments:
            warnings.warn("this NumPyro does not show where warm-up ends, so all counts as warm-up", stacklevel=2)
    finally:
        warm_up, sampling = marks.divide(watch)
        turn = watch.record(tracer.create_phase("warm-up"), warm_up, watch.start, values(mcmc.num_warmup))
        if sampling:
            watch.record(tracer.create_phase("sampling"), sampling, turn, values(mcmc.num_samples))
