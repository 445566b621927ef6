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
    #: It runs several algorithms, as a Gibbs sampler does, so no one `info` has its counts.
    is_compound: bool = False
    #: The adaptation that runs before it in the same compiled program.
    warm_up: Loop | None = None

    def chains(self) -> int:
        return (self.inner_chains or 1) * (self.outer_chains or 1)

    def is_like(self, other: Loop) -> bool:
        """Whether they may be two tracings of one step. Those have other placeholders in their densities."""
        codes = [loop.density and loop.density.codes() for loop in [self, other]]
        return codes[0] == codes[1] and dataclasses.replace(self, density=other.density) == other

    def leading_shape(self) -> tuple[int, ...]:
        """The axes that the loop adds in front of each step's output."""
        return tuple(size for size in [self.outer_chains, self.length, self.inner_chains] if size is not None)

    def by_chain(self, array: Any) -> Any:
        """With an axis of chains, and one of iterations, in place of those."""
        array = concrete(array)
        item = array.shape[len(self.leading_shape()) :]
        array = array.reshape(self.outer_chains or 1, self.length or 1, self.inner_chains or 1, *item)
        return array.swapaxes(1, 2).reshape(self.chains(), self.length or 1, *item)


def as_one(loops: list[Loop]) -> Loop:
    """What a function comes to that runs all these, in this order."""
    first, last = loops[0], loops[-1]
    if len(loops) == 1:
        return dataclasses.replace(first)
    if len(loops) == 2 and first.is_warm_up and not last.is_warm_up and first.chains() in (1, last.chains()):
        return dataclasses.replace(last, warm_up=first)
    length = None if {loop.length for loop in loops} == {None} else sum(loop.length or 1 for loop in loops)
    return dataclasses.replace(last, position=None, length=length, is_compound=True)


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
    # Outside compiled code, a count may be a plain number.
    if isinstance(array, int):
        return ()
    size = batch_size(array)
    return None if not hasattr(array, "shape") else (*([] if size is None else [size]), *array.shape)


def structure_of(position: Any, skipped_axes: int = 0) -> tuple[Any, list[tuple[int, ...]]]:
    import jax

    leaves, structure = jax.tree.flatten(position)
    return structure, [jax.numpy.shape(leaf)[skipped_axes:] for leaf in leaves]


def counts_in(loop: Loop, result: Any, field: str) -> Any:
    """A field of the `info` objects, by chain and iteration. `None` if the loop has not returned just one."""
    of_adaptation = {id(info) for info in find(find(result, "adaptation_state"), field)}
    infos = (info for info in find(result, field) if loop.is_warm_up or id(info) not in of_adaptation)
    arrays = [it for info in infos if _whole_shape(it := getattr(info, field)) == loop.leading_shape()]
    return loop.by_chain(arrays[0]) if len(arrays) == 1 and not loop.is_compound else None


def arrays_in(tree: Any) -> list[Any]:
    import jax

    return [leaf for it in jax.tree.leaves(tree) if isinstance(leaf := getattr(it, "val", it), jax.Array)]


def last_positions_in(result: Any) -> list[Any]:
    """The arrays from which another loop could go on. Some algorithms have no state but their position."""
    import jax

    positions = arrays_in([state.position for state in find(result, "position")])
    return positions or [it for it in arrays_in(result) if jax.numpy.issubdtype(it.dtype, jax.numpy.floating)]


def data_in(loop: Loop, arguments: Any) -> list[Any]:
    """Those of a jitted function's arguments from which its density's placeholders may come."""
    import jax

    def may_be_data(leaf: Any) -> bool:
        is_key = hasattr(leaf, "dtype") and (leaf.dtype == "uint32" or str(leaf.dtype).startswith("key"))
        return not is_key and not is_from_blackjax(leaf)

    leaves = list(filter(may_be_data, jax.tree.leaves(arguments, is_leaf=is_from_blackjax)))
    used = [leaf for leaf in leaves if loop.density and getattr(leaf, "shape", ()) in loop.density.unknown_shapes]
    # Otherwise they are computed, and then from neither a seed nor the starting point, as far as shapes can tell.
    not_data = [(), *(loop.position[1] if loop.position else [])]
    return used or [leaf for leaf in leaves if getattr(leaf, "shape", ()) not in not_data]


def positions_in(loop: Loop, result: Any) -> Any:
    """The positions of all iterations, if the loop has returned those or their states."""
    import jax

    if loop.position is None or (loop.density is not None and loop.density.is_batched):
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
