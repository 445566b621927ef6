"""Tells where a NumPyro chain begins, is warm and is done, from inside its loop.

Running `warmup` and `run` apart would compile twice, and draw other samples with some kernels.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

import jax
import numpy
from numpyro import util
from numpyro.infer import mcmc as numpyro_mcmc

Function = Callable[..., Any]
BEGUN, WARM, DONE = range(3)
_AXIS = "ppamltracer_chain"
#: So many iterations' counts are fetched together.
_BATCH = 256


class Observer(NamedTuple):
    #: How many iterations of the loop are warm-up.
    warm_up: int
    #: Gets the mark, the number of a parallel chain, and the gradients since the last mark if the kernel counts them.
    on_mark: Callable[[int, int | None, int | None], object]
    #: Whether a compiled loop may call back, which keeps it out of JAX's persistent cache.
    may_call_back: bool = True


_observers: contextvars.ContextVar[tuple[Observer, ...]] = contextvars.ContextVar("ppamltracer.numpyro", default=())
_is_mapped = contextvars.ContextVar("ppamltracer.numpyro.pmap", default=False)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def observing(observer: Observer) -> contextlib.AbstractContextManager[None]:
    _patch()
    return _setting(_observers, (*_observers.get(), observer))


def _steps(state: Any) -> Any:
    """The leapfrog steps of the last iteration, for each vectorised chain. A Gibbs kernel has them further in."""
    if hasattr(state, "num_steps"):
        return state.num_steps
    inner = getattr(state, "hmc_state", state[0] if type(state) is tuple and state else None)
    return None if inner is None else _steps(inner)


def _tell(observers: tuple[Observer, ...], mark: Any, chain: Any, steps: Any) -> None:
    gradients = None if steps is None else int(numpy.sum(numpy.asarray(steps), dtype=numpy.int64))
    for observer in observers:
        observer.on_mark(int(mark), None if chain is None else int(chain), gradients)


def _collect(original: Function, lower: int, upper: int, *args: Any, **options: Any) -> Any:
    """Wraps `fori_collect`. With a progress bar its loop is in Python, and describes each iteration's state."""
    observers, describe = _observers.get(), options.get("diagnostics_fn")
    if not observers or describe is None:
        return original(lower, upper, *args, **options)
    done, counts = 0, list[Any]()
    turns = [1, observers[-1].warm_up or 1, upper]

    def marking(state: Any) -> Any:
        nonlocal done, counts
        done += 1
        if (steps := _steps(state)) is not None:
            counts = [sum(map(numpy.asarray, counts), numpy.int64(0))] if len(counts) == _BATCH else counts
            counts.append(steps)
        for mark in [mark for mark, count in enumerate(turns) if count == done] if done in turns else ():
            jax.block_until_ready(state)
            # The first iteration's count goes with its stage, although its time goes with compiling.
            is_due = mark == DONE or (mark == WARM and observers[-1].warm_up > 0)
            due, counts = (counts, []) if is_due else ([], counts)
            _tell(observers, mark, None, None if steps is None else sum(map(numpy.asarray, due), numpy.int64(0)))
        return describe(state)

    # What is compiled while the loop still runs would be taken from the loop's time.
    return jax.block_until_ready(original(lower, upper, *args, **{**options, "diagnostics_fn": marking}))


def _loop(original: Function, lower: int, upper: int, step: Function, state: Any) -> Any:
    """Wraps the compiled loop of `fori_collect`.

    A mark inside it would make XLA compile it otherwise, to other roundings. So it runs in five turns of an outer loop,
    and the marks are in the three turns that are empty.
    """
    observers = tuple(observer for observer in _observers.get() if observer.may_call_back)
    # A model or a kernel may use the same function.
    if not observers or sys._getframe(1).f_globals is not vars(util) or not lower <= observers[-1].warm_up <= upper:
        return original(lower, upper, step, state)
    warm, tell = observers[-1].warm_up, functools.partial(_tell, observers)
    bounds = jax.numpy.array([lower, lower, warm, warm, upper, upper])
    chain = jax.lax.axis_index(_AXIS) if _is_mapped.get() else None
    zero = jax.tree.map(lambda steps: jax.numpy.zeros_like(steps, dtype="uint32"), _steps(state))

    def counting(iteration: Any, carried: Any) -> Any:
        state = step(iteration, carried[0])
        return state, jax.tree.map(lambda total, steps: total + steps.astype("uint32"), carried[1], _steps(state))

    def turn(number: Any, carried: Any) -> Any:
        jax.lax.cond(number % 2 == 0, lambda: jax.debug.callback(tell, number // 2, chain, carried[1]), lambda: None)
        return original(bounds[number], bounds[number + 1], counting, (carried[0], zero))

    return original(0, len(bounds) - 1, turn, (state, zero))[0]


def _pmap(original: Function, function: Function, **options: Any) -> Any:
    """Names the axis, so that each chain can tell its number."""
    if not _observers.get() or options:
        return original(function, **options)

    @functools.wraps(function)
    def mapped(*args: Any) -> Any:
        with _setting(_is_mapped, True):
            return function(*args)

    return original(mapped, axis_name=_AXIS)


@functools.cache
def _patch() -> None:
    numpyro_mcmc.fori_collect = functools.partial(_collect, numpyro_mcmc.fori_collect)
    numpyro_mcmc.pmap = functools.partial(_pmap, numpyro_mcmc.pmap)
    util.fori_loop = functools.partial(_loop, util.fori_loop)
