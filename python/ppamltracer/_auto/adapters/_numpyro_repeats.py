"""Finds the runs of NumPyro's sampler that compile what an earlier run, or an earlier chain, has compiled."""

from __future__ import annotations

import contextvars
import weakref
from typing import Any, NamedTuple

from ..._source import own_line
from ..hooks import Call
from ..timed import compiling_ns
from ._jax_repeats import first_difference

#: Less than this is only some small operation, and not the sampler.
_LEAST_NS = 100_000_000

current_compilations: contextvars.ContextVar[Compilations | None] = contextvars.ContextVar(
    "ppamltracer.numpyro.compilations", default=None
)


class _Inputs(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]
    mcmc: weakref.ref[Any]


class Compilations:
    """Those within one `MCMC.run`. If another library has made that call, its adapter tells of them."""

    def __init__(self, call: Call, is_the_users: bool) -> None:
        self._call, self._is_the_users = call, is_the_users
        #: The time of compiling in each chain's loop.
        self.loops_ns: list[int] = []

    def __enter__(self) -> None:
        self._before_ns, self._token = compiling_ns(), current_compilations.set(self)

    def __exit__(self, kind: object, *_: object) -> None:
        current_compilations.reset(self._token)
        if kind is None and self._is_the_users:
            self._report(compiling_ns() - self._before_ns)

    def _report(self, ns: int) -> None:
        import jax

        call, place = self._call, own_line()
        mcmc, repeats = call.args[0], call.session.repeats
        model = getattr(mcmc.sampler, "model", None)
        name = f"The sampler of {getattr(model, '__name__', 'the model')}"
        data = jax.tree.leaves((call.argument("args"), call.argument("kwargs")))
        shapes = tuple(tuple(getattr(leaf, "shape", ())) for leaf in data)
        subject = "numpyro", place, getattr(model, "__code__", None), type(mcmc.sampler).__name__
        before = repeats.swap(subject, _Inputs(shapes, weakref.ref(mcmc)))
        if isinstance(before, _Inputs) and ns >= _LEAST_NS:
            if shapes != before.shapes:
                repeats.add_compilation(name, place, "shape", ns, first_difference(before.shapes, shapes))
            elif not mcmc.progress_bar:
                repeats.add_compilation(name, place, "no_progress_bar", ns)
            # Whatever the user does, NumPyro compiles its search for a starting point anew.
            elif not mcmc._jit_model_args or before.mcmc() is not mcmc:
                repeats.add_compilation(name, place, "new_mcmc", ns)
        elif not mcmc.progress_bar:
            for loop_ns in self.loops_ns[1:]:
                if loop_ns >= _LEAST_NS:
                    repeats.add_compilation(name, place, "no_progress_bar", loop_ns)
