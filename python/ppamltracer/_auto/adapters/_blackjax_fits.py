"""Gathers BlackJAX's loops into fits. Chains of one density are one fit, and a loop may continue a chain."""

from __future__ import annotations

import dataclasses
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
from ._blackjax_results import Loop, arrays_in, counts_in, find, last_positions_in, positions_in

#: So many fits stay open for further chains.
_MOST_OPEN = 8
#: The open fits' draws are held until they come to this. The oldest are then diagnosed, and let go.
_MOST_HELD_BYTES = 256_000_000
#: Single steps that seem to start more chains than this are a loop whose states we cannot follow.
_MOST_STEPPED = 64
#: These take one gradient in a step, and do not count it.
_ONE_GRADIENT = ("blackjax.sgmcmc.sgld", "blackjax.sgmcmc.sgnht", "blackjax.mcmc.mala", "blackjax.mcmc.barker")


def _sums(loop: Loop, result: Any, field: str) -> Any:
    """For each chain, if the loop has returned that field."""
    counts = counts_in(loop, result, field)
    return None if counts is None else counts.sum(axis=1, dtype="int64")


def _adaptation_length(loop: Loop, result: Any) -> int | None:
    """An adaptation may choose its own, which its `info` then shows."""
    infos = find(find(result, "adaptation_state"), "num_integration_steps")
    axis = 0 if loop.outer_chains is None or any(hasattr(it.num_integration_steps, "val") for it in infos) else 1
    return next((it.shape[axis] for info in infos if (it := info.num_integration_steps).ndim > axis), loop.length)


class Group:
    """The chains that one loop runs. After a warm-up, only their next loop may show which fit they belong to."""

    def __init__(self, count: int) -> None:
        self.count, self.warm_up, self.draws = count, 0, 0
        self.chains: list[Chain] = []
        #: What they have done before they joined a fit, as the arguments of `_report`.
        self._unreported: list[tuple[Any, ...]] = []
        #: Each loop's draws by name, or `None` once one has not returned them.
        self.held: list[dict[str, Any]] | None = []
        #: The positions that its last loop has returned. A loop that is given any of them continues these chains.
        self._positions: list[weakref.ref[Any]] = []

    def is_continued_by(self, inputs: set[int]) -> bool:
        return any(id(position()) in inputs for position in self._positions)

    def join(self, fit: Fit) -> None:
        self.chains = fit.add_chains(self.count, warm_up=self.warm_up, draws=0, in_step=True)
        for report in self._unreported:
            self._report(*report)

    def begin(self, loop: Loop) -> None:
        adaptation = loop if loop.is_warm_up else loop.warm_up
        warm_up = self.warm_up + (0 if adaptation is None else adaptation.length or 1)
        for chain in self.chains:
            chain.plan(warm_up, None if loop.is_warm_up or loop.length is None else self.draws + loop.length)
            chain.start()

    def finish(self, loop: Loop, result: Any, seconds: float) -> None:
        self._positions = [weakref.ref(array) for array in last_positions_in(result)]
        if loop.is_warm_up:
            loop.length = _adaptation_length(loop, result)
        iterations = loop.length or 1
        gradients, divergences = (_sums(loop, result, field) for field in ["num_integration_steps", "is_divergent"])
        if loop.algorithm in _ONE_GRADIENT and not loop.is_compound:
            gradients = [iterations] * self.count
        if loop.is_warm_up:
            self.warm_up += iterations
            for chain in self.chains:
                chain.plan(self.warm_up, 0)
        else:
            self.draws += iterations
        if loop.warm_up is not None:
            adaptation = dataclasses.replace(loop.warm_up, outer_chains=loop.outer_chains)
            earlier = _sums(adaptation, find(result, "adaptation_state"), "num_integration_steps")
            # The stages have one time, to which the draws' gradients alone would not belong.
            is_whole = gradients is not None and earlier is not None and len(earlier) == self.count
            gradients = gradients + earlier if is_whole else None
            iterations += adaptation.length or 1
            self.warm_up += adaptation.length or 1
        energies = None if loop.is_warm_up else counts_in(loop, result, "energy")
        self._report(iterations, gradients, divergences, energies, seconds)

    def _report(self, iterations: int, gradients: Any, divergences: Any, energies: Any, seconds: float) -> None:
        if not self.chains:
            self._unreported.append((iterations, gradients, divergences, energies, seconds))
        for number, chain in enumerate(self.chains):
            own_gradients, own_divergences = (None if it is None else it[number] for it in [gradients, divergences])
            chain.advance(iterations, gradients=own_gradients, divergences=own_divergences, seconds=seconds)
            if energies is not None:
                chain.add_energies(energies[number].tolist())


class Pool:
    """The fit of one density."""

    def __init__(self, session: Session, loop: Loop) -> None:
        self._open = OpenFit(session, "blackjax", self._give_draws)
        self.session, self.density, self.pid = session, loop.density, os.getpid()
        #: What its chains after warm-up have in common.
        self.kind: tuple[object, ...] | None = None
        #: Its density has changed at every step, as one of a Gibbs sampler's does.
        self.is_conditional = False
        self.groups: list[Group] = []
        self.held_bytes, self.has_let_go = 0, False

    def begin(self, group: Group, loop: Loop) -> None:
        if group not in self.groups:
            self.groups.append(group)
        if not group.chains and (not loop.is_warm_up or len(self.groups) == 1):
            group.join(self._open.fit)
        if group.chains:
            self._open.resume()
        group.begin(loop)

    def finish(self, group: Group, loop: Loop, result: Any, seconds: float) -> None:
        group.finish(loop, result, seconds)
        if loop.is_warm_up:
            return
        self._hold(group, loop, None if loop.is_variational else positions_in(loop, result))
        if loop.length is not None:
            self._open.pause(sum(it.draws * it.count for it in self.groups))
        for pool in _pools:
            if sum(it.held_bytes for it in _pools) > _MOST_HELD_BYTES:
                pool._let_go()

    def _hold(self, group: Group, loop: Loop, positions: Any) -> None:
        if positions is None or group.held is None:
            group.held = None
            return
        draws = {name: loop.by_chain(leaf) for name, leaf in named_leaves(positions).items()}
        # A view would keep the program from donating a step's state to the next step.
        group.held.append({name: it.copy() for name, it in draws.items()} if loop.length is None else draws)
        self.held_bytes += sum(it.nbytes + 200 for it in draws.values())

    def _let_go(self) -> None:
        """Its chains can still go on, and then have no diagnostics."""
        if self.pid == os.getpid():
            self._open.close()
        for group in self.groups:
            group.held = None
        self.held_bytes, self.has_let_go = 0, True

    def _give_draws(self, fit: Fit) -> None:
        import numpy

        sampled = [group for group in self.groups if group.draws]
        if not sampled or not all(group.held for group in sampled):
            return

        def draws_in_use(length: int) -> int:
            return length * sum(group.count for group in sampled if group.draws >= length)

        # The chains must be of one length, and a short pilot run must not cut a long one down to its own.
        length = max({group.draws for group in sampled}, key=draws_in_use)
        held = [group.held for group in sampled if group.held and group.draws >= length]
        for name in held[0][0]:
            parts = ([draws[name] for draws in loops] for loops in held)
            groups = (numpy.concatenate(it, axis=1) if len(it) > 1 else it[0] for it in parts)
            fit.add_draws(name, [chain[:length] for group in groups for chain in group])

    def close(self, has_failed: bool = False) -> None:
        if self in _pools:
            _pools.remove(self)
            if self.pid == os.getpid():
                for group in self.groups:
                    if not group.chains:
                        self._open.resume()
                        group.join(self._open.fit)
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
    pools = [pool for pool in reversed(_pools) if pool.pid == os.getpid()]
    kind = (loop.algorithm or id(function), loop.length, loop.position)
    home, group = (None, None) if loop.is_warm_up else _continued(pools, loop, kind, set(map(id, arrays_in(arguments))))
    if home is not None and group is not None:
        if group.chains and (group.draws > 0 or home.kind in (None, kind)):
            home.kind = home.kind or kind
            return home, group
        if group.chains:
            # Chains of another kind have taken the fit in which its warm-up is.
            group = None
        else:
            home.groups.remove(group)
    pool = next((pool for pool in pools if _takes_more(pool, loop, kind)), None)
    if pool is None:
        _pools.append(pool := Pool(session, loop))
        if len(_pools) > _MOST_OPEN:
            _pools[0].close()
    if not loop.is_warm_up:
        pool.kind = kind
    if group is None and loop.length is None and len(pool.groups) >= _MOST_STEPPED:
        group = pool.groups[-1]
        group.held = None
    return pool, group or Group(loop.chains())


def _may_be_same(pool: Pool, loop: Loop) -> bool:
    return pool.density == loop.density or (None in (pool.density, loop.density) and pool.kind is None)


def _takes_more(pool: Pool, loop: Loop, kind: object) -> bool:
    if pool.has_let_go or not _may_be_same(pool, loop):
        return False
    if loop.is_warm_up:
        return loop.density is not None
    return pool.kind in (None, kind) and not (loop.is_variational and loop.length is not None)


def _continued(pools: list[Pool], loop: Loop, kind: tuple[object, ...], inputs: set[int]) -> tuple[Any, Any]:
    """The fit and the chains that a loop goes on with, or `None` for both."""
    groups = [(pool, group) for pool in pools for group in pool.groups if group.count == loop.chains()]
    for pool, group in groups:
        if group.is_continued_by(inputs):
            if _may_be_same(pool, loop) and (group.draws == 0 or (pool.kind or kind)[0] == kind[0]):
                return pool, group
            if loop.length is None and pool.kind == kind and (group.draws == 1 or pool.is_conditional):
                pool.is_conditional = True
                return pool, group
    # A program may keep only the parameters that a warm-up has found.
    warmed = ((pool, group) for pool, group in groups if group.draws == 0 and _may_be_same(pool, loop))
    return next(warmed, (None, None)) if loop.warm_up is None else (None, None)
