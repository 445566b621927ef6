"""NumPyro: `ppamltracer.numpyro.run(tracer, mcmc, key, *args)` in place of `mcmc.run(key, *args)`."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import jax

from . import _auto_state
from ._jax_values import has_persistent_cache
from ._native import monotonic_ns
from ._numpyro_fit import DONE, SAMPLING, WARM_UP, Chains, has_compiled_loop
from ._numpyro_loop import observing
from ._source import own_line, unseen
from ._tracer import Tracer
from .jax import Stretch, _Stopwatch


class _Marks:
    """When each chain entered each stage."""

    def __init__(self) -> None:
        self.moments: list[tuple[int, int]] = []

    def add(self, _chain: int | None, stage: int) -> None:
        self.moments.append((monotonic_ns(), stage))

    def divide(self, watch: _Stopwatch) -> list[list[Stretch]]:
        """The stretches of warm-up, and of sampling: those in which some chain samples, and none warms up."""
        stretches: list[list[Stretch]] = [[], []]
        entered, since = [0, 0, 0], watch.start
        for moment, stage in sorted(self.moments):
            stretches[entered[WARM_UP] == entered[SAMPLING] > entered[DONE]].append((since, since := moment))
            entered[stage] += 1
        stretches[entered[WARM_UP] == entered[SAMPLING] > 0].append((since, watch.end))
        return stretches


@unseen
def run(tracer: Tracer, mcmc: Any, rng_key: Any, /, *args: Any, **kwargs: Any) -> None:
    """Runs a `numpyro.infer.MCMC`. Records its fit, and "warm-up" and "sampling" with "compilation" nested in each.

    Its iterations run inside compiled code, so each phase is one call, with `iterations` and `chains` as values.
    """
    if _auto_state.covers(tracer):
        mcmc.run(rng_key, *args, **kwargs)
        return
    marks, watch = _Marks(), _Stopwatch()
    with tracer._begin_fit(None, "numpyro", own_line()) as fit:
        chains = Chains(fit, mcmc, marks.add)
        # Without a warm-up, the callback is not worth losing the cache for.
        observer = chains.observer(chains.take, chains.warm_up > 0 or not has_persistent_cache())
        if observer is not None and has_compiled_loop(mcmc) and has_persistent_cache():
            _warn("JAX's persistent cache cannot hold the traced loop, so it is compiled each time")
        try:
            with watch, observing(observer) if observer else contextlib.nullcontext():
                mcmc.run(rng_key, *args, **kwargs)
                jax.block_until_ready((mcmc.last_state, mcmc.get_samples(group_by_chain=True)))
        finally:
            _record_stages(tracer, mcmc, chains.warm_up, marks, watch)
        chains.finish()
        chains.diagnose()


def _warn(message: str) -> None:
    # `run` does not count as a level.
    warnings.warn(message, stacklevel=2)


def _record_stages(tracer: Tracer, mcmc: Any, warm_up: int, marks: _Marks, watch: _Stopwatch) -> None:
    whole = [(watch.start, watch.end)]
    if warm_up == 0:
        stages = [("sampling", whole, mcmc.num_samples)]
    elif not marks.moments:
        stages = [("warm-up and sampling", whole, warm_up + mcmc.num_samples)]
    else:
        stages = list(zip(["warm-up", "sampling"], marks.divide(watch), [warm_up, mcmc.num_samples]))
    start = watch.start
    for name, stretches, iterations in stages:
        if stretches:
            values = {"iterations": iterations, "chains": mcmc.num_chains}
            start = watch.record(tracer.create_phase(name), stretches, start, values)
