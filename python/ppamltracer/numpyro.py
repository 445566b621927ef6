"""NumPyro: `ppamltracer.numpyro.run(tracer, mcmc, key, *args)` in place of `mcmc.run(key, *args)`.

Running `warmup` and `run` apart would compile twice, and draw other samples with some kernels. So there is one plain
`run`, whose loop tells us where each chain's warm-up ends.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import sys
import time
import warnings
from typing import Any, Callable

import jax
from numpyro import util
from numpyro.infer import mcmc as numpyro_mcmc

from ._tracer import Tracer
from .jax import _run, _Stopwatch

Function = Callable[..., Any]
Stretch = tuple[float, float]
BEGUN, WARM, DONE = range(3)


class _Marks:
    """When each chain had begun, was warm and was done."""

    def __init__(self, warm_up: int) -> None:
        self.warm_up = warm_up
        self.moments: list[tuple[float, int]] = []

    def add(self, stage: Any) -> None:
        self.moments.append((time.perf_counter(), int(stage)))

    def divide(self, watch: _Stopwatch) -> list[list[Stretch]]:
        """The stretches of warm-up, and of sampling: those in which some chain samples, and none warms up."""
        stretches: list[list[Stretch]] = [[], []]
        chains, since = [0, 0, 0], watch.start
        for moment, stage in sorted(self.moments):
            stretches[chains[BEGUN] == chains[WARM] > chains[DONE]].append((since, since := watch.on_epoch(moment)))
            chains[stage] += 1
        stretches[chains[BEGUN] == chains[WARM] > 0].append((since, watch.end))
        return stretches


_current: contextvars.ContextVar[_Marks | None] = contextvars.ContextVar("ppamltracer.numpyro", default=None)


def run(tracer: Tracer, mcmc: Any, rng_key: Any, /, *args: Any, **kwargs: Any) -> None:
    """Runs a `numpyro.infer.MCMC`, recording "warm-up" and "sampling" with "compilation" nested in each.

    Its iterations run inside compiled code, so each phase is one call, with `iterations` and `chains` as values.
    """

    def work() -> Any:
        mcmc.run(rng_key, *args, **kwargs)
        return mcmc.last_state, mcmc.get_samples(group_by_chain=True)

    def values(iterations: int) -> dict[str, int]:
        return {"iterations": iterations, "chains": mcmc.num_chains}

    if mcmc.post_warmup_state is not None or mcmc.num_warmup == 0:
        _run(tracer.create_phase("sampling"), work, values(mcmc.num_samples))
        return
    marks, watch = _Marks(mcmc.num_warmup), _Stopwatch()
    token = _current.set(marks)
    try:
        with watch:
            jax.block_until_ready(work())
            jax.effects_barrier()
        if not marks.moments:
            warnings.warn("this NumPyro does not show where warm-up ends, so all counts as warm-up", stacklevel=2)
    finally:
        _current.reset(token)
        warm_up, sampling = marks.divide(watch)
        turn = watch.record(tracer.create_phase("warm-up"), warm_up, watch.start, values(mcmc.num_warmup))
        if sampling:
            watch.record(tracer.create_phase("sampling"), sampling, turn, values(mcmc.num_samples))


def _collect(original: Function, lower: int, upper: int, *args: Any, **options: Any) -> Any:
    """Wraps `fori_collect`. With a progress bar its loop is in Python, and describes each iteration's state."""
    marks, describe, iterations = _current.get(), options.get("diagnostics_fn"), itertools.count(1)
    if marks is None or describe is None:
        return original(lower, upper, *args, **options)

    def marking(state: Any) -> Any:
        done = next(iterations)
        for stage in (stage for stage, count in enumerate([1, lower, upper]) if count == done):
            jax.block_until_ready(state)
            marks.add(stage)
        return describe(state)

    # What is compiled while the loop still runs would be taken from the loop's time.
    return jax.block_until_ready(original(lower, upper, *args, **{**options, "diagnostics_fn": marking}))


def _loop(original: Function, lower: int, upper: int, step: Function, state: Any) -> Any:
    """Wraps the compiled loop of `fori_collect`.

    A mark inside it would make XLA compile it otherwise, to other roundings. So it runs in five turns of an outer loop,
    and the marks are in the three turns that are empty.
    """
    marks = _current.get()
    # A model or a kernel may use the same function.
    if marks is None or sys._getframe(1).f_globals is not vars(util) or not lower <= marks.warm_up <= upper:
        return original(lower, upper, step, state)
    if jax.config.jax_compilation_cache_dir:
        warnings.warn("JAX's persistent cache cannot hold the traced loop, so it is compiled each time", stacklevel=1)
    bounds = jax.numpy.array([lower, lower, marks.warm_up, marks.warm_up, upper, upper])

    def turn(number: Any, state: Any) -> Any:
        jax.lax.cond(number % 2 == 0, lambda: jax.debug.callback(marks.add, number // 2), lambda: None)
        return original(bounds[number], bounds[number + 1], step, state)

    return original(0, len(bounds) - 1, turn, state)


numpyro_mcmc.fori_collect = functools.partial(_collect, numpyro_mcmc.fori_collect)
util.fori_loop = functools.partial(_loop, util.fori_loop)
