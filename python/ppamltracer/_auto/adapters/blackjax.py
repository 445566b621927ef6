"""BlackJAX. A program writes its own loop, so most hooks watch whether JAX's tracing meets an algorithm."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import sys
import threading
import types
import weakref
from collections.abc import Iterator
from typing import Any

from ... import _jax_compiling
from ..._jax_values import is_staging
from ..._source import is_own, unseen
from .. import fits
from ..fits import BOTH, SAMPLING, USUAL_NAMES, WARM_UP, fitting
from ..hooks import Call, around, hooked, on_load
from ..timed import Timed
from ._blackjax_density import Density
from ._blackjax_fits import Group, Pool, place_of
from ._blackjax_results import Loop, batch_size, find, structure_of


class _Watch:
    """A call of a loop or of a compiled function. It is recorded from the moment at which it shows an algorithm."""

    def __init__(self, call: Call, function: object, arguments: Any, length: int | None) -> None:
        self._call, self._function, self._arguments = call, function, arguments
        self._length, self._outer_chains = length, batch_size(arguments)
        #: What it has met, as it would be without this call's own axes.
        self.met: Loop | None = None
        self.loop: Loop | None = None
        self._running: tuple[Pool, Group, Timed, int] | None = None
        self._outer, self._is_staging = _this_thread.watch, is_staging()

    def meet(self, met: Loop) -> None:
        if self.met is not None:
            return
        self.met, self.loop = met, copy.copy(met)
        if self._length is not None:
            # A loop around a loop returns more axes than we can place.
            self.loop.position = met.position if met.length is None else None
            self.loop.length = self._length * (met.length or 1)
        if self._outer_chains is not None:
            self.loop.outer_chains = self._outer_chains
        if self._outer is not None:
            self._outer.meet(self.loop)
        elif self._is_staging:
            _this_thread.staged = self.loop
        else:
            self._begin(self.loop)

    def _begin(self, loop: Loop) -> None:
        pool, group = place_of(self._call.session, loop, self._arguments, self._function)
        pool.begin(group, loop)
        timed = Timed("fit" if loop.is_variational else USUAL_NAMES[WARM_UP if loop.is_warm_up else SAMPLING])
        timed.start()
        self._running = pool, group, timed, _jax_compiling.running_ns()

    def around(self, known: Loop | None) -> Iterator[None]:
        """The call takes place at the `yield`. `known` is what an earlier call has met, since JAX traces once."""
        import jax

        _this_thread.watch = self
        try:
            if known is not None:
                self.meet(known)
            yield
            if self._running is not None:
                jax.block_until_ready([getattr(leaf, "val", leaf) for leaf in jax.tree.leaves(self._call.result)])
        finally:
            _this_thread.watch = self._outer
            if self._running is not None:
                self._running[2].stop()
                if self._call.has_failed:
                    self._running[0].close(has_failed=True)
        if self._running is not None and self.loop is not None:
            pool, group, _, began_ns = self._running
            seconds = max(_jax_compiling.running_ns() - began_ns, 0) / 1e9
            pool.finish(group, self.loop, self._call.result, seconds)


class _Thread(threading.local):
    watch: _Watch | None = None
    #: A loop that has been traced where no watch was, as under `pmap`, and is about to run.
    staged: Loop | None = None


_this_thread = _Thread()
#: What the tracing of each function of the program's has met.
_met: weakref.WeakKeyDictionary[Any, Loop] = weakref.WeakKeyDictionary()


def _is_for_another_library() -> bool:
    return "blackjax" not in sys.modules or fits.current.get() is not None


def _arguments_of(call: Call) -> dict[str, Any]:
    """Those that were given, by name."""
    return {**inspect.signature(call.function).bind_partial(*call.args, **call.kwargs).arguments, **call.kwargs}


@around("blackjax", "GenerateSamplingAPI.__call__", "GenerateVariationalAPI.__call__")
def _make_algorithm(call: Call) -> Iterator[None]:
    yield
    maker, *arguments = call.args
    density = next((it for it in [*arguments, *call.kwargs.values()] if callable(it)), None)
    step = call.result.step
    loop = Loop(maker.init.__module__, is_variational=hasattr(call.result, "sample"))
    stand_in = hooked("blackjax.SamplingAlgorithm.step", functools.partial(_step, loop, density), step)
    call.result = call.result._replace(step=functools.wraps(step)(stand_in))


def _make_kernel(algorithm: str, call: Call) -> Iterator[None]:
    """A bare kernel is given its density with each step."""
    yield
    kernel = call.result
    stand_in = hooked("blackjax.build_kernel", functools.partial(_step, Loop(algorithm), None), kernel)
    call.result = functools.wraps(kernel)(stand_in)


def _step(template: Loop, density: Any, call: Call) -> Iterator[None]:
    if _is_for_another_library() or (_this_thread.watch and _this_thread.watch.met):
        return
    density = density or next((it for it in [*call.args[2:], *call.kwargs.values()] if callable(it)), None)
    state = call.args[1] if len(call.args) > 1 else next(iter(find(call.kwargs, "position")), None)
    position = getattr(state, "position", state)
    loop = dataclasses.replace(template, density=Density(density), position=structure_of(position))
    loop.inner_chains = batch_size((call.args, call.kwargs))
    if _this_thread.watch is not None:
        _this_thread.watch.meet(loop)
    elif is_staging():
        _this_thread.staged = loop
    else:
        yield from _Watch(call, call.function, state, None).around(dataclasses.replace(loop, inner_chains=None))


def _warm_up(density: Any, chains: int | None, call: Call) -> Iterator[None]:
    if _is_for_another_library() or (_this_thread.watch and _this_thread.watch.met):
        return
    bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    loop = Loop(density=None if density is None else Density(density), is_warm_up=True, inner_chains=chains)
    loop.length = bound.arguments.get("num_steps") or 1000
    watch = _Watch(call, call.function, (call.args, call.kwargs), None)
    yield from watch.around(loop)


def _make_adaptation(call: Call) -> Iterator[None]:
    yield
    run = call.result.run
    if not hasattr(run, "ppamltracer_hooked"):
        given = _arguments_of(call)
        # Some adaptations run many chains together.
        chains = next((given[name] for name in ["num_chains", "n_chains"] if given.get(name, 1) > 1), None)
        hook = functools.partial(_warm_up, given.get("logdensity_fn"), chains)
        stand_in = functools.wraps(run)(hooked("blackjax.adaptation", hook, run))
        stand_in.ppamltracer_hooked = True  # type: ignore[attr-defined]
        call.result = call.result._replace(run=stand_in)


def _tune(call: Call) -> Iterator[None]:
    """For a function that adapts at once."""
    yield from _warm_up(_arguments_of(call).get("logdensity_fn"), None, call)


def _approximate(call: Call) -> Iterator[None]:
    import jax

    if not is_staging() and _this_thread.watch is None:
        with Timed("fit"):
            yield
            jax.block_until_ready([getattr(leaf, "val", leaf) for leaf in jax.tree.leaves(call.result)])


@on_load("blackjax")
def _hook_what_this_version_has(blackjax: Any) -> None:
    def hook(owner: Any, name: str, with_hook: Any) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(hooked(f"blackjax.{name}", with_hook, original)))

    for name, member in list(vars(blackjax).items()):
        if isinstance(member, types.FunctionType) and member.__module__.startswith("blackjax.adaptation"):
            makes_one = "adaptation" in name
            with_hook = _make_adaptation if makes_one else _tune
            hook(blackjax, name, with_hook)
            setattr(sys.modules[member.__module__], member.__name__, getattr(blackjax, name))
    for maker in {
        id(it): it for it in vars(blackjax).values() if isinstance(it, blackjax.GenerateSamplingAPI)
    }.values():
        hook(maker, "build_kernel", functools.partial(_make_kernel, maker.init.__module__))
    for owner in [blackjax.pathfinder, sys.modules["blackjax.vi.pathfinder"]]:
        hook(owner, "approximate", _approximate)
    if multiple := sys.modules.get("blackjax.vi.multipathfinder"):
        hook(multiple, "multi_approximate", _approximate)


@around("blackjax.util", "run_inference_algorithm")
def _run_algorithm(call: Call) -> Iterator[None]:
    if not _is_for_another_library():
        start = [call.argument(name) for name in ["rng_key", "initial_state", "initial_position"]]
        yield from _Watch(call, call.argument("inference_algorithm").step, start, None).around(None)


@around("jax.lax", "scan", aliases=False)
def _scan(call: Call) -> Iterator[None]:
    import jax

    if _is_for_another_library() or (_this_thread.watch and _this_thread.watch.met):
        return
    function, start, inputs = (call.argument(name) for name in ["f", "init", "xs"])
    length = call.argument("length") or next((len(leaf) for leaf in jax.tree.leaves(inputs)), 0)
    watch = _Watch(call, function, (start, inputs), int(length))
    can_remember = isinstance(function, types.FunctionType)
    yield from watch.around(_met.get(function) if can_remember else None)
    if can_remember and watch.met is not None:
        _met[function] = watch.met


class _Compiled:
    """Stands in for a jitted function, which may be a step or a whole loop."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._loop: Loop | None = None
        self._watched = hooked("blackjax.SamplingAlgorithm.step", self._hook, compiled)
        self._is_plain = False

    def _hook(self, call: Call) -> Iterator[None]:
        if _is_for_another_library():
            return
        watch = _Watch(call, self._compiled, (call.args, call.kwargs), None)
        yield from watch.around(self._loop)
        self._loop, self._is_plain = watch.met, watch.met is None

    @unseen
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._compiled if self._is_plain else self._watched)(*args, **kwargs)

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_compiled"), name)

    def __reduce__(self) -> Any:
        return self._compiled.__reduce_ex__(2)

    def __repr__(self) -> str:
        return repr(self._compiled)


def _may_step(function: Any) -> bool:
    """Whether it is a step of BlackJAX's or a function of the program's own, perhaps under `vmap` or `partial`."""
    while hasattr(function, "func") or hasattr(function, "__wrapped__"):
        function = getattr(function, "__wrapped__", None) or function.func
    code, module = getattr(function, "__code__", None), getattr(function, "__module__", None)
    if code is None:
        return False
    return is_own(code.co_filename, module) or (code.co_name == "step_fn" and str(module).startswith("blackjax."))


@around("jax", "jit", aliases=False)
def _jit(call: Call) -> Iterator[None]:
    if "blackjax" not in sys.modules:
        return
    yield
    if not call.args:
        call.result = hooked("jax.jit", _jit, call.result)
    elif _may_step(call.args[0]):
        call.result = _Compiled(call.result)


@around("jax._src.interpreters.pxla", "ExecuteReplicated.__call__")
def _execute(call: Call) -> Iterator[None]:
    """JAX passes through here in the first call of a function that it has compiled, and not in later ones."""
    loop = _this_thread.staged
    if loop is None or is_staging():
        return
    import jax

    _this_thread.staged = None
    call.session.remark(
        "a BlackJAX loop is within pmap, or within a jit that we do not see, so only its first run is timed"
    )
    with fitting(call, "blackjax") as run:
        [chain] = run.fit.add_chains(["chains"])
        run.enter(USUAL_NAMES[BOTH if loop.is_warm_up else SAMPLING])
        chain.start()
        yield
        jax.block_until_ready(call.result)
        chain.advance()
        chain._forget_iterations()
