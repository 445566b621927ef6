"""Finds the draws and the counts in whatever a program's own loop returns."""

from __future__ import annotations

import dataclasses
from typing import Any

from ._blackjax_density import Density


@dataclasses.dataclass
class Loop:
    """What JAX's tracing has shown of a loop, or of a step, that runs one of BlackJAX's algorithms."""

    #: The module that it is from, and what it samples, as far as those are known.
    algorithm: str | None = None
    density: Density | None = None
    is_variational: bool = False
    is_warm_up: bool = False
    #: The structure of one chain's position, and the shapes of its arrays.
    position: tuple[Any, list[tuple[int, ...]]] | None = None
    #: How many chains a `vmap` within the loop has, and how many one around it.
    inner_chains: int | None = None
    outer_chains: int | None = None
    #: `None` for a single step.
    length: int | None = None

    def chains(self) -> int:
        return (self.inner_chains or 1) * (self.outer_chains or 1)

    def leading_shape(self) -> tuple[int, ...]:
        """The axes that the loop adds in front of each step's output."""
        return tuple(size for size in [self.outer_chains, self.length, self.inner_chains] if size is not None)

    def by_chain(self, array: Any) -> Any:
        """With an axis of chains, and one of iterations, in place of those."""
        array = concrete(array)
        item = array.shape[len(self.leading_shape()) :]
        array = array.reshape(self.outer_chains or 1, self.length or 1, self.inner_chains or 1, *item)
        return array.swapaxes(1, 2).reshape(self.chains(), self.length or 1, *item)


def is_from_blackjax(node: Any) -> bool:
    return type(node).__module__.startswith("blackjax.")


def find(tree: Any, field: str) -> list[Any]:
    """BlackJAX's named tuples that have this field."""
    import jax

    def has_it(node: Any) -> bool:
        return is_from_blackjax(node) and hasattr(node, field)

    return [leaf for leaf in jax.tree.leaves(tree, is_leaf=has_it) if has_it(leaf)]


def batch_size(tree: Any) -> int | None:
    """Of the `vmap` that it is under, if any."""
    import jax

    batched = (leaf for leaf in jax.tree.leaves(tree) if getattr(leaf, "batch_dim", None) is not None)
    return next((int(leaf.val.shape[leaf.batch_dim]) for leaf in batched), None)


def concrete(array: Any) -> Any:
    """Outside `jit`, a `vmap` runs at once, and its placeholders hold the values. Their batch comes first."""
    import numpy

    if not hasattr(array, "batch_dim"):
        return numpy.asarray(array)
    values = concrete(array.val)
    return values if array.batch_dim is None else numpy.moveaxis(values, array.batch_dim, 0)


def _whole_shape(array: Any) -> tuple[int, ...] | None:
    size = batch_size(array)
    return None if not hasattr(array, "shape") else (*([] if size is None else [size]), *array.shape)


def structure_of(position: Any, skipped_axes: int = 0) -> tuple[Any, list[tuple[int, ...]]]:
    import jax

    leaves, structure = jax.tree.flatten(position)
    return structure, [jax.numpy.shape(leaf)[skipped_axes:] for leaf in leaves]


def counts_in(loop: Loop, result: Any, field: str) -> Any:
    """A field of the `info` objects, by chain and iteration. `None` if the loop has not returned it."""
    arrays = (getattr(info, field) for info in find(result, field))
    return next((loop.by_chain(it) for it in arrays if _whole_shape(it) == loop.leading_shape()), None)


def positions_in(loop: Loop, result: Any) -> Any:
    """The positions of all iterations, if the loop has returned those or their states."""
    import jax

    if loop.position is None:
        return None
    structure, shapes = loop.position
    wanted = [(*loop.leading_shape(), *shape) for shape in shapes]

    def is_kept(node: Any) -> bool:
        leaves, found = jax.tree.flatten(node)
        return bool(found == structure and list(map(_whole_shape, leaves)) == wanted)

    # An `info` has positions too, which are not draws, so the search does not go into it.
    nodes = jax.tree.leaves(result, is_leaf=lambda node: is_from_blackjax(node) or is_kept(node))
    states = [it.position for it in nodes if is_from_blackjax(it) and is_kept(getattr(it, "position", None))]
    found = states or [node for node in nodes if is_kept(node)]
    # Of several arrays of that shape, any might be the draws.
    return found[0] if len(found) == 1 else None
