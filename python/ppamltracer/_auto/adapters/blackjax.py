"""BlackJAX. A program writes its own loop, so most hooks watch whether JAX's tracing meets an algorithm."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

from ..._jax_values import is_staging
from ..._source import is_own, unseen
from .. import fits
from ..fits import BOTH, SAMPLING, USUAL_NAMES, fitting
from ..hooks import Call, around, hooked, on_load
from ..timed import Timed
from ._blackjax_density import Density
from ._blackjax_results import Loop, batch_size, find, structure_of
from ._blackjax_watch import Watch, this_thread

#: What the tracing of each function of the program's has met, by the signature of its arguments.
_met: weakref.WeakKeyDictionary[Any, dict[object, list[Loop]]] = weakref.WeakKeyDictionary()


def _is_known_already() -> bool:
    """Whether another library drives BlackJAX, or this call is a part of one whose algorithm is known."""
    watch = this_thread.watch
    return "blackjax" not in sys.modules or fits.current.get() is not None or (watch is not None and watch.knows_all)


def _signature_of(arguments: Any) -> object:
    """JAX traces a function once for each."""
    import jax

    leaves, structure = jax.tree.flatten(arguments)
    return structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)


def _remembering(watch: Watch, met: dict[object, list[Loop]], signature: object) -> Iterator[None]:
    yield from watch.around(met.get(signature))
    met[signature] = watch.met


def _pickled_as(original: Any) -> Any:
    """What `__reduce__` returns for a stand-in, so that the pickle does not need us."""
    return operator.getitem, ([original], 0)


class _Function(functools.partial[Any]):
    """A stand-in that pickles, although its original is found under the same name."""

    def __reduce__(self) -> Any:
        return _pickled_as(vars(self)["__wrapped__"])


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
    if _is_known_already():
        return
    density = density or next((it for it in [*call.args[2:], *call.kwargs.values()] if callable(it)), None)
    state = call.args[1] if len(call.args) > 1 else next(iter(find(call.kwargs, "position")), None)
    position = getattr(state, "position", state)
    loop = dataclasses.replace(template, density=Density(density), position=structure_of(position))
    if this_thread.watch is None and not is_staging():
        yield from Watch(call, call.function, state).around([loop])
    else:
        loop.inner_chains = batch_size((call.args, call.kwargs))
        yield from Watch(call, call.function, ()).around([loop])


def _warm_up(density: Any, chains: int | None, call: Call) -> Iterator[None]:
    if _is_known_already():
        return
    bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    loop = Loop(density=None if density is None else Density(density), is_warm_up=True, inner_chains=chains)
    loop.length = bound.arguments.get("num_steps") or 1000
    yield from Watch(call, call.function, (call.args, call.kwargs)).around([loop])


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

    if not is_staging() and this_thread.watch is None:
        with Timed("fit"):
            yield
            jax.block_until_ready([getattr(leaf, "val", leaf) for leaf in jax.tree.leaves(call.result)])


@on_load("blackjax")
def _hook_what_this_version_has(blackjax: Any) -> None:
    def hook(owner: Any, name: str, with_hook: Any) -> None:
        original = getattr(owner, name)
        stand_in = hooked(f"blackjax.{name}", with_hook, original)
        is_at_home = isinstance(owner, types.ModuleType)
        setattr(owner, name, functools.wraps(original)(stand_in if is_at_home else _Function(stand_in)))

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
    if not _is_known_already():
        start = [call.argument(name) for name in ["rng_key", "initial_state", "initial_position"]]
        yield from Watch(call, call.argument("inference_algorithm").step, start).around(None)


@around("jax.lax", "scan", aliases=False)
def _scan(call: Call) -> Iterator[None]:
    import jax

    if _is_known_already():
        return
    function, start, inputs = (call.argument(name) for name in ["f", "init", "xs"])
    length = call.argument("length") or next((len(leaf) for leaf in jax.tree.leaves(inputs)), 0)
    watch = Watch(call, function, (start, inputs), length=int(length))
    yield from _remembering(watch, _met.setdefault(function, {}), ("scan", _signature_of(start)))


class _Compiled:
    """Stands in for a jitted function, which may be a step or a whole loop."""

    def __init__(self, compiled: Any, function: Any, options: dict[str, Any]) -> None:
        from jax._src.api_util import infer_argnums_and_argnames

        self._compiled, self._met = compiled, _met.setdefault(function, {})
        static = (options.get(name) for name in ["static_argnums", "static_argnames"])
        self._static_numbers, self._static_names = infer_argnums_and_argnames(inspect.signature(function), *static)
        self._watched = hooked("blackjax.SamplingAlgorithm.step", self._hook, compiled)
        self._is_plain = False

    def _hook(self, call: Call) -> Iterator[None]:
        if _is_known_already():
            return
        arguments = {**{str(number): it for number, it in enumerate(call.args)}, **call.kwargs}
        numbers = (number + len(call.args) if number < 0 else number for number in self._static_numbers)
        names = [name for name in [*map(str, numbers), *self._static_names] if name in arguments]
        static = tuple((name, arguments.pop(name)) for name in names)
        watch = Watch(call, self._compiled, arguments, is_jitted=True)
        yield from _remembering(watch, self._met, (static, _signature_of(arguments)))
        self._is_plain = not watch.met and not self._static_numbers and not self._static_names

    @unseen
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._compiled if self._is_plain else self._watched)(*args, **kwargs)

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_compiled"), name)

    # `jax.export` looks for these two on the class.
    trace = property(operator.attrgetter("_compiled.trace"))
    lower = property(operator.attrgetter("_compiled.lower"))

    def __reduce__(self) -> Any:
        return _pickled_as(self._compiled)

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
        call.result = functools.partial(hooked("jax.jit", _jit, call.function), **call.kwargs)
    elif _may_step(call.args[0]):
        call.result = _Compiled(call.result, call.args[0], call.kwargs)


@around("jax._src.interpreters.pxla", "ExecuteReplicated.__call__")
def _execute(call: Call) -> Iterator[None]:
    """JAX passes through here in the first call of a function that it has compiled, and not in later ones."""
    if this_thread.watch is not None and not is_staging():
        this_thread.watch.begin_at_last()
    loop = this_thread.staged
    if loop is None or is_staging():
        return
    import jax

    this_thread.staged = None
    call.session.remark(
        "a BlackJAX loop is within pmap, or within a jit that we do not see, so only its first run is timed"
    )
    with fitting(call, "blackjax") as run:
        [chain] = run.fit.add_chains(["chains"])
        run.enter(USUAL_NAMES[BOTH if loop.is_warm_up or loop.warm_up else SAMPLING])
        chain.start()
        yield
        jax.block_until_ready(call.result)
        chain.advance()
        chain._forget_iterations()
