"""BlackJAX. A program writes its own loop, so most hooks are on JAX, where they look for BlackJAX's states."""

from __future__ import annotations

import functools
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from ..._native import monotonic_ns
from .. import fits, session
from ..fits import BOTH, SAMPLING, WARM_UP, Fit, fitting
from ..hooks import Call, around, guarded, hooked
from ..session import Session
from ._jax_values import is_traced

#: So many steps' counts are fetched together.
_BATCH = 256


class _Thread(threading.local):
    #: The stage that a hook is timing or tracing. Loops within it are a part of it.
    stage: int | None = None
    #: What the program holds that this thread has traced, and is about to run.
    traced: int | None = None


_this_thread = _Thread()


def _find(tree: Any, field: str) -> list[Any]:
    """BlackJAX's named tuples that have this field."""
    import jax

    def has_it(node: Any) -> bool:
        return type(node).__module__.startswith("blackjax.") and hasattr(node, field)

    return [leaf for leaf in jax.tree.leaves(tree, is_leaf=has_it) if has_it(leaf)]


def _concrete(array: Any) -> Any:
    """Outside `jit`, a `vmap` runs at once, and its placeholders hold the values. Their batch comes first."""
    import numpy

    if not hasattr(array, "batch_dim"):
        return numpy.asarray(array)
    values = _concrete(array.val)
    return values if array.batch_dim is None else numpy.moveaxis(values, array.batch_dim, 0)


def _count(fit: Fit, stage: int, infos: list[Any]) -> None:
    for info in infos:
        if getattr(info, "num_integration_steps", None) is not None:
            fit.count_gradients(stage, _concrete(info.num_integration_steps).sum(dtype="int64"))
        if stage == SAMPLING and getattr(info, "is_divergent", None) is not None:
            fit.count_divergences(_concrete(info.is_divergent).sum())


def _draws(last: Any, history: Any) -> list[Any]:
    """If the loop has kept the states, or their positions. An info has positions too, which are not draws."""
    import jax

    state = _find(last, "position")[0]
    shapes = jax.tree.map(jax.numpy.shape, state.position)

    def is_kept(node: Any) -> bool:
        is_alike = jax.tree.structure(node) == jax.tree.structure(state.position)
        return bool(is_alike and jax.tree.map(lambda draws: jax.numpy.shape(draws)[1:], node) == shapes)

    nodes = jax.tree.leaves(
        history, is_leaf=lambda node: type(node).__module__.startswith("blackjax.") or is_kept(node)
    )
    found = [it.position for it in nodes if type(it) is type(state)] or [it for it in nodes if is_kept(it)]
    # Of several arrays of that shape, any might be the draws.
    if len(found) != 1:
        return []
    draws = jax.tree.leaves(found[0])
    if any(hasattr(it, "batch_dim") for it in draws):
        return list(map(_concrete, draws))
    has_chains = getattr(getattr(state, "logdensity", None), "ndim", 0) == 1
    return [it.swapaxes(0, 1) if has_chains else it[None] for it in map(_concrete, draws)]


def _running(stage: int, call: Call) -> Iterator[None]:
    """For a function that runs a whole stage, and returns the last state and the history."""
    import jax

    if _this_thread.stage is not None:
        return
    _this_thread.stage = stage
    try:
        if session.is_in("compilation"):
            _this_thread.traced = stage if _this_thread.traced in (None, stage) else BOTH
            yield
            return
        with fitting(call.session) as fit:
            with fit.as_a_whole(stage):
                yield
                jax.block_until_ready([getattr(leaf, "val", leaf) for leaf in jax.tree.leaves(call.result)])
            if all(hasattr(it, "batch_dim") or not is_traced(it) for it in jax.tree.leaves(call.result)):
                _count(fit, stage, _find(call.result, "is_divergent"))
                fit.draws = _draws(*call.result) if stage == SAMPLING else []
    finally:
        _this_thread.stage = None


@around("blackjax", "window_adaptation", "pathfinder_adaptation", "meads_adaptation", "chees_adaptation")
def _adaptation(call: Call) -> Iterator[None]:
    yield
    call.result = call.result._replace(run=hooked("blackjax.window_adaptation", _warm_up, call.result.run))


@around("blackjax", "mclmc_find_L_and_step_size")
def _warm_up(call: Call) -> Iterator[None]:
    yield from _running(WARM_UP, call)


@around("blackjax.util", "run_inference_algorithm")
def _sample(call: Call) -> Iterator[None]:
    yield from _running(SAMPLING, call)


@around("jax.lax", "scan", aliases=False)
def _scan(call: Call) -> Iterator[None]:
    if "blackjax" in sys.modules and _this_thread.stage is None and _find(call.argument("init"), "position"):
        callers = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
        yield from _running(WARM_UP if any(it.startswith("blackjax.adaptation") for it in callers) else SAMPLING, call)


@around("jax._src.interpreters.pxla", "ExecuteReplicated.__call__")
def _execute(call: Call) -> Iterator[None]:
    """JAX passes through here in the first call of a function that it has compiled, and not in later ones."""
    stage = _this_thread.traced
    if stage is None or session.is_in("compilation"):
        return
    import jax

    _this_thread.traced = None
    if (outer := fits.current.get()) is not None and outer.times_its_chains:
        return
    if outer is None:
        call.session.remark("a BlackJAX loop is within jit or pmap, so only its first run is timed, without its counts")
    with fitting(call.session) as fit, fit.as_a_whole(stage):
        yield
        jax.block_until_ready(call.result)


class _Step:
    """A kernel's step that the program has compiled, for a loop in Python."""

    def __init__(self, session: Session, compiled: Any) -> None:
        self._compiled, self._fit, self._infos = compiled, Fit(session), list[Any]()
        self._timed = hooked("blackjax.SamplingAlgorithm.step", self._hook, compiled)
        report = guarded(session, "blackjax.SamplingAlgorithm.step", _report)
        session.when_collected(self, functools.partial(report, self._fit, self._infos))

    def _hook(self, call: Call) -> Iterator[None]:
        if _this_thread.stage is not None or call.session is not self._fit.session or is_traced(call.args[:1]):
            return
        with self._fit.as_a_whole(SAMPLING):
            yield
            getattr(call.result[0].logdensity, "block_until_ready", lambda: None)()
        self._fit.end_ns = monotonic_ns()
        self._infos.append(call.result[1])
        if len(self._infos) == _BATCH:
            _count(self._fit, SAMPLING, self._infos)
            self._infos.clear()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._timed(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_compiled"), name)

    def __reduce__(self) -> Any:
        return self._compiled.__reduce_ex__(2)


def _report(fit: Fit, infos: list[Any]) -> None:
    _count(fit, SAMPLING, infos)
    fit.report()


@around("jax", "jit", aliases=False)
def _jit(call: Call) -> Iterator[None]:
    function = call.args[0] if call.args else None
    if getattr(function, "__name__", None) == "step_fn" and str(function.__module__).startswith("blackjax."):
        yield
        call.result = _Step(call.session, call.result)
