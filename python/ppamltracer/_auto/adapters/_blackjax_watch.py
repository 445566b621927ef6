"""Watches a call in which JAX's tracing may meet one of BlackJAX's algorithms, and records it if it does."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

from ... import _jax_compiling
from ..._jax_values import is_staging
from ..fits import BOTH, SAMPLING, USUAL_NAMES, WARM_UP
from ..hooks import Call
from ..timed import Timed
from ._blackjax_fits import Group, Pool, place_of
from ._blackjax_results import Loop, arrays_in, as_one, batch_size, data_in


class _Thread(threading.local):
    watch: Watch | None = None
    #: A loop that has been traced where no watch was, as under `pmap`, and is about to run.
    staged: Loop | None = None


this_thread = _Thread()


def _phase_of(loop: Loop) -> str:
    stage = WARM_UP if loop.is_warm_up else SAMPLING if loop.warm_up is None else BOTH
    return "fit" if loop.is_variational else USUAL_NAMES[stage]


class Watch:
    """A call of a step, of a compiled function, or of a loop of `length` iterations."""

    def __init__(
        self, call: Call, function: object, arguments: Any, *, length: int | None = None, is_jitted: bool = False
    ) -> None:
        self._call, self._function, self._arguments = call, function, arguments
        self._length, self._is_jitted = length, is_jitted
        self._outer, self._is_staging = this_thread.watch, is_staging()
        #: What it has met, as that would be without this call's own axes.
        self.met: list[Loop] = []
        #: Nothing within it needs watching.
        self.knows_all = False
        self._timed: Timed | None = None
        self._began_ns = 0
        self._running: tuple[Pool, Group] | None = None

    def _loop(self) -> Loop:
        loop = as_one(self.met)
        if self._length is not None:
            # A loop around a loop returns more axes than we can place.
            loop.position = loop.position if loop.length is None else None
            loop.length = self._length * (loop.length or 1)
        loop.outer_chains = batch_size(self._arguments) or loop.outer_chains
        if self._is_jitted and loop.density is not None and loop.density.unknown_shapes:
            loop.density = loop.density.given(data_in(loop, self._arguments))
        return loop

    def _is_outermost(self) -> bool:
        return self._outer is None and not self._is_staging

    def _meet(self, loop: Loop) -> None:
        # A scan traces its body again if the first pass changes the type of what it carries.
        if self._length is not None and not self.knows_all and any(loop.is_like(it) for it in self.met):
            return
        self.met.append(loop)
        if not self._is_outermost():
            return
        if self._timed is None:
            self._began_ns = _jax_compiling.running_ns()
        # A jitted function that adapts may go on to sample, which its tracing shows only later.
        if self.knows_all or not loop.is_warm_up:
            self._begin(self._loop())

    def _begin(self, loop: Loop) -> None:
        if self._running is None:
            self._running = pool, group = place_of(self._call.session, loop, self._arguments, self._function)
            pool.begin(group, loop)
            self._timed = Timed(_phase_of(loop))
            self._timed.start()

    def begin_at_last(self) -> None:
        """For when the tracing is over, and the compiled program is about to run."""
        if self.met and self._is_outermost():
            self._begin(self._loop())

    def around(self, known: list[Loop] | None) -> Iterator[None]:
        """The call takes place at the `yield`. `known` is all that it runs, if that need not be found by tracing."""
        import jax

        this_thread.watch = self
        try:
            if known:
                self.met, self.knows_all = known[:-1], True
                self._meet(known[-1])
            yield
            self.begin_at_last()
            if self._running is not None:
                jax.block_until_ready(arrays_in(self._call.result))
        finally:
            this_thread.watch = self._outer
            if self._timed is not None:
                self._timed.stop()
            if self._running is not None and self._call.has_failed:
                self._running[0].close(has_failed=True)
        if self._running is not None:
            pool, group = self._running
            seconds = max(_jax_compiling.running_ns() - self._began_ns, 0) / 1e9
            pool.finish(group, self._loop(), self._call.result, seconds)
        elif self.met and self._outer is not None:
            self._outer._meet(self._loop())
        elif self.met:
            this_thread.staged = self._loop()
