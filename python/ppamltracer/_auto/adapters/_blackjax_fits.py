"""Gathers BlackJAX's loops into fits. Chains of one density are one fit, and a loop may continue a chain."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Any

from ..._fit import Fit
from ..._jax_values import named_leaves
from ..._native import Chain
from ..fits import OpenFit
from ..hooks import guarded
from ..session import Session
from ._blackjax_results import Loop, counts_in, find, positions_in

#: So many fits stay open for further chains.
_MOST_OPEN = 8
#: A fit's draws are held until it is closed. One with more is closed at once, or else gives no diagnostics.
_MOST_HELD_BYTES = 256_000_000
#: Single steps that seem to start more chains than this are a loop whose states we cannot follow.
_MOST_STEPPED = 64
#: These take one gradient in a step, and do not count it.
_ONE_GRADIENT = ("blackjax.sgmcmc.sgld", "blackjax.sgmcmc.sgnht", "blackjax.mcmc.mala", "blackjax.mcmc.barker")


def _arrays_in(tree: Any) -> list[Any]:
    import jax

    return [leaf for it in jax.tree.leaves(tree) if isinstance(leaf := getattr(it, "val", it), jax.Array)]


class Group:
    """The chains that one loop runs."""

    def __init__(self, chains: list[Chain]) -> None:
        self.chains, self.warm_up, self.draws = chains, 0, 0
        #: Each loop's draws by name, or `None` once one has not returned them.
        self.held: list[dict[str, Any]] | None = []
        #: What its last loop has returned. A loop that is given any of that continues these chains.
        self.outputs: list[weakref.ref[Any]] = []

    def is_continued_by(self, inputs: set[int]) -> bool:
        return any(id(output()) in inputs for output in self.outputs)


class Pool:
    """The fit of one density."""

    def __init__(self, session: Session, loop: Loop) -> None:
        self._open = OpenFit(session, "blackjax", self._give_draws)
        self.session, self.density, self.pid = session, loop.density, os.getpid()
        #: What its chains after warm-up have in common.
        self.kind: tuple[object, ...] | None = None
        self.groups: list[Group] = []
        self._held_bytes = 0

    def add_group(self, loop: Loop) -> Group:
        self.groups.append(Group(self._open.fit.add_chains(loop.chains(), in_step=True)))
        return self.groups[-1]

    def begin(self, group: Group, loop: Loop) -> None:
        self._open.resume()
        for chain in group.chains:
            if loop.is_warm_up:
                chain.plan(group.warm_up + (loop.length or 1), None)
            else:
                chain.plan(group.warm_up, None if loop.length is None else group.draws + loop.length)
            chain.start()

    def finish(self, group: Group, loop: Loop, result: Any, seconds: float) -> None:
        if loop.is_warm_up:
            self._take_true_length(group, loop, result)
        iterations = loop.length or 1
        steps, diverging = (counts_in(loop, result, field) for field in ["num_integration_steps", "is_divergent"])
        energies = None if loop.is_warm_up else counts_in(loop, result, "energy")
        for number, chain in enumerate(group.chains):
            one_each = iterations if loop.algorithm in _ONE_GRADIENT else None
            gradients = one_each if steps is None else steps[number].sum(dtype="int64")
            divergences = None if diverging is None else diverging[number].sum()
            chain.advance(iterations, gradients=gradients, divergences=divergences, seconds=seconds)
            if energies is not None:
                chain.add_energies(energies[number].tolist())
        group.outputs = [weakref.ref(array) for array in _arrays_in(result)]
        if loop.is_warm_up:
            group.warm_up += iterations
            for chain in group.chains:
                chain.plan(group.warm_up, 0)
            return
        group.draws += iterations
        self._hold(group, loop, None if loop.is_variational else positions_in(loop, result))
        if loop.length is not None:
            self._open.pause(sum(it.draws * len(it.chains) for it in self.groups))

    def _take_true_length(self, group: Group, loop: Loop, result: Any) -> None:
        """An adaptation may choose its own, which its `info` then shows."""
        steps = (info.num_integration_steps for info in find(result, "num_integration_steps"))
        loop.length = next((len(it) for it in steps if getattr(it, "ndim", 0) > 0), loop.length)
        for chain in group.chains:
            chain.plan(group.warm_up + (loop.length or 1), None)

    def _hold(self, group: Group, loop: Loop, positions: Any) -> None:
        if positions is None or group.held is None or self.is_full():
            group.held = None
            return
        draws = {name: loop.by_chain(leaf) for name, leaf in named_leaves(positions).items()}
        # A view would keep the program from donating a step's state to the next step.
        group.held.append({name: it.copy() for name, it in draws.items()} if loop.length is None else draws)
        self._held_bytes += sum(it.nbytes + 200 for it in draws.values())

    def is_full(self) -> bool:
        return self._held_bytes > _MOST_HELD_BYTES

    def _give_draws(self, fit: Fit) -> None:
        import numpy

        sampled = [group for group in self.groups if group.draws]
        held = [group.held for group in sampled if group.held]
        if not held or len(held) < len(sampled):
            return
        length = min(group.draws for group in sampled)
        for name in held[0][0]:
            parts = ([draws[name] for draws in loops] for loops in held)
            groups = (numpy.concatenate(it, axis=1) if len(it) > 1 else it[0] for it in parts)
            fit.add_draws(name, [chain[:length] for group in groups for chain in group])

    def close(self, has_failed: bool = False) -> None:
        if self in _pools:
            _pools.remove(self)
            if self.pid == os.getpid():
                self._open.close(has_failed)
        self.groups.clear()


_pools: list[Pool] = []
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _close_all(session: Session) -> None:
    for pool in list(_pools):
        guarded(session, "blackjax.draws", pool.close)()


def place_of(session: Session, loop: Loop, arguments: Any, function: object) -> tuple[Pool, Group]:
    """The fit and the chains of a loop that is about to run. Its function stands for an unknown algorithm."""
    if session not in _sessions:
        _sessions.add(session)
        session.on_stopping(functools.partial(_close_all, session))
    candidates = [pool for pool in reversed(_pools) if pool.pid == os.getpid() and _may_be_same(pool, loop)]
    kind = (loop.algorithm or id(function), loop.length, loop.position)
    pool, group = _known_place(candidates, loop, kind, set(map(id, _arrays_in(arguments))))
    if pool is None:
        _pools.append(pool := Pool(session, loop))
        if len(_pools) > _MOST_OPEN:
            _pools[0].close()
    if not loop.is_warm_up and pool.kind is None:
        pool.kind = kind
    return pool, group or pool.add_group(loop)


def _may_be_same(pool: Pool, loop: Loop) -> bool:
    return pool.density == loop.density or (None in (pool.density, loop.density) and pool.kind is None)


def _known_place(pools: list[Pool], loop: Loop, kind: object, inputs: set[int]) -> tuple[Pool | None, Group | None]:
    if loop.is_warm_up:
        return next((pool for pool in pools if loop.density is not None and not pool.is_full()), None), None
    groups = [(pool, group) for pool in pools for group in pool.groups if len(group.chains) == loop.chains()]
    for pool, group in groups:
        if group.is_continued_by(inputs) and (group.draws == 0 or pool.kind[0] == kind[0]):  # type: ignore[index]
            return pool, group
    for pool, group in groups:
        if group.draws == 0 and pool.kind in (None, kind):
            return pool, group
    pool = next((pool for pool in pools if pool.kind in (None, kind) and not pool.is_full()), None)  # type: ignore[assignment]
    if pool is not None and loop.length is None and len(pool.groups) >= _MOST_STEPPED:
        pool.groups[-1].held = None
        return pool, pool.groups[-1]
    return (None if loop.is_variational and loop.length is not None else pool), None
