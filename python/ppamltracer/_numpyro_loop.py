"""Tells how far NumPyro's chains have got, from inside their loop.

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

from ._native import monotonic_ns
from ._source import unseen

Function = Callable[..., Any]
_AXIS = "ppamltracer_chain"
#: A loop reports about this often.
_PERIOD_NS = 200_000_000
#: A compiled loop's next run of iterations is at most so many times as long as its last.
_MOST_GROWTH = 8


class Counts(NamedTuple):
    """Each has a number for every vectorised chain, or is `None` if the kernel has no such figure."""

    gradients: Any
    divergences: Any
    max_depth_draws: Any


class Report(NamedTuple):
    """The iterations from `start` up to `stop` are done. The first report on a chain has none."""

    #: The number of a parallel chain.
    chain: int | None
    start: int
    stop: int
    #: How many iterations the loop has.
    length: int
    counts: Counts
    step_size: Any


class Observer(NamedTuple):
    #: How many iterations of the loop are warm-up. No report is on both stages.
    warm_up: int
    #: The most leapfrog steps that an iteration may take after that, if there is a limit.
    most_steps: int | None
    on_report: Callable[[Report], object]
    #: Whether a compiled loop may call back.
    may_call_back: bool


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


def _hamiltonian(state: Any) -> Any:
    """The state of HMC or NUTS, if there is one. A Gibbs kernel has it further in, and so has the loop's tuple."""
    if hasattr(state, "num_steps"):
        return state
    inner = getattr(state, "hmc_state", state[0] if type(state) is tuple and state else None)
    return None if inner is None else _hamiltonian(inner)


def _counts(steps: Any, diverging: Any, most_steps: int | None) -> Counts:
    return Counts(steps, diverging, None if steps is None or most_steps is None else steps >= most_steps)


def last_iteration(state: Any) -> tuple[Any, Any, Any]:
    """Its leapfrog steps, whether it diverged, and its step size."""
    if (inner := _hamiltonian(state)) is None:
        return None, None, None
    return inner.num_steps, inner.diverging, inner.adapt_state.step_size


def _tell(observers: tuple[Observer, ...], report: Report) -> None:
    for observer in observers:
        observer.on_report(report)


def _stacked(arrays: list[Any]) -> Any:
    # Given JAX's arrays in a list, NumPy takes four times as long as for each in turn.
    return None if arrays[0] is None else numpy.array([numpy.asarray(array) for array in arrays])


class _PythonLoop:
    """With a progress bar and no parallel chains, the loop is in Python, and describes each iteration's state."""

    def __init__(self, observers: tuple[Observer, ...], length: int) -> None:
        self._observers, self._length = observers, length
        self._reported = self._reported_ns = 0
        self._waiting: list[tuple[Any, Any, Any]] = []

    def take(self, state: Any) -> None:
        self._waiting.append(last_iteration(state))
        done = self._reported + len(self._waiting)
        if (
            done not in (1, self._observers[-1].warm_up, self._length)
            and monotonic_ns() < self._reported_ns + _PERIOD_NS
        ):
            return
        jax.block_until_ready(state)
        steps, diverging = (_stacked([iteration[at] for iteration in self._waiting]) for at in (0, 1))
        step_size = jax.tree.map(numpy.asarray, self._waiting[-1][2])
        counts = jax.tree.map(lambda each: each.sum(axis=0), _counts(steps, diverging, self._observers[-1].most_steps))
        report = Report(None, self._reported, done, self._length, counts, step_size)
        # The first iteration's counts go with its stage, although its time goes with compiling.
        if done == 1:
            _tell(self._observers, report._replace(stop=0, counts=jax.tree.map(numpy.zeros_like, counts)))
        _tell(self._observers, report)
        self._reported, self._reported_ns, self._waiting = done, monotonic_ns(), []


@unseen
def _collect(original: Function, lower: int, upper: int, *args: Any, **options: Any) -> Any:
    """Wraps `fori_collect`."""
    observers, describe = _observers.get(), options.get("diagnostics_fn")
    if not observers or describe is None:
        return original(lower, upper, *args, **options)
    loop = _PythonLoop(observers, upper)

    def describing(state: Any) -> Any:
        loop.take(state)
        return describe(state)

    # What is compiled while the loop still runs would be taken from the loop's time.
    return jax.block_until_ready(original(lower, upper, *args, **{**options, "diagnostics_fn": describing}))


class _Pacer:
    """Takes a compiled loop's reports, and answers each with the iteration at which the next is due."""

    def __init__(self, observers: tuple[Observer, ...], length: int) -> None:
        self._observers, self._length = observers, length
        self._answered_ns: dict[int | None, int] = {}

    def __call__(self, *arrays: Any) -> Any:
        chain, start, stop, counts, step_size = jax.tree.map(numpy.asarray, arrays)
        chain, start, stop = None if chain is None else int(chain), int(start), int(stop)
        elapsed_ns = max(monotonic_ns() - self._answered_ns.get(chain, 0), 1)
        _tell(self._observers, Report(chain, start, stop, self._length, counts, step_size))
        more = max(1, int((stop - start) * min(_PERIOD_NS / elapsed_ns, _MOST_GROWTH)))
        warm_up = self._observers[-1].warm_up
        self._answered_ns[chain] = monotonic_ns()
        return numpy.int32(min(stop + more, warm_up if stop < warm_up else self._length))


def _calling_back(pacer: _Pacer) -> Any:
    def call_back(*arrays: Any) -> Any:
        return jax.pure_callback(pacer, jax.ShapeDtypeStruct((), "int32"), *arrays)

    # Chains under `vmap` report together and get one answer, so that their loop stays one.
    call: Any = jax.custom_batching.custom_vmap(call_back)
    call.def_vmap(lambda _size, _are_batched, *arrays: (call(*arrays), False))
    return call


def _loop(original: Function, lower: int, upper: int, step: Function, state: Any) -> Any:
    """Wraps the compiled loop of `fori_collect`.

    A callback inside it would make XLA compile it otherwise, to other roundings. So it runs some iterations at a time
    within an outer loop, which calls back in between.
    """
    observers = tuple(observer for observer in _observers.get() if observer.may_call_back)
    # A model or a kernel may use the same function.
    if (
        not observers
        or sys._getframe(1).f_globals is not vars(util)
        or not 0 == lower <= observers[-1].warm_up <= upper
    ):
        return original(lower, upper, step, state)
    report, most_steps = _calling_back(_Pacer(observers, upper)), observers[-1].most_steps
    chain = jax.lax.axis_index(_AXIS) if _is_mapped.get() else None

    def counts_of(state: Any) -> Any:
        return jax.tree.map(lambda count: count.astype("uint32"), _counts(*last_iteration(state)[:2], most_steps))

    def counting(iteration: Any, carried: Any) -> Any:
        state = step(iteration, carried[0])
        return state, jax.tree.map(jax.numpy.add, carried[1], counts_of(state)), carried[2] + 1

    def turn(carried: Any) -> Any:
        start, stop, state = carried
        zeros = jax.tree.map(jax.numpy.zeros_like, counts_of(state))
        # The iterations are numbered in the type that they would have without us.
        state, counts, reached = original(start.astype(int), stop.astype(int), counting, (state, zeros, start))
        # A kernel may have no counts, and XLA would make a report early if it needed nothing from those iterations.
        return stop, report(chain, start, reached, counts, last_iteration(state)[2]), state

    zero = jax.numpy.int32(0)
    return jax.lax.while_loop(lambda carried: carried[0] < upper, turn, (zero, zero, state))[2]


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
