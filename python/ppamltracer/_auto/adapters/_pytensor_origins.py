"""Gives each node of a PyTensor graph the line that it comes from, through densities, gradients and rewrites.

A node's origin is a plain tuple in its tag, which clones keep, and which a pickled model can load without us.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from ..._replace import replaced
from ..._source import Place, is_own, unseen
from ..gradient import Origin, Part, weight_of

#: A rewrite's new node takes the line of an old one with the same operation, up to so far above the replaced variable.
_SEARCH_DEPTH = 3
#: The operations that may go into a fused loop have one of these in the name of their class.
_FUSIBLE = ("Elemwise", "DimShuffle", "Subtensor", "Sum", "CAReduce", "Scalar", "Max", "All", "Prod")
_USUAL_LENGTH = 200
_PLAIN_NAMES = {
    **dict.fromkeys(["dot22", "gemm", "gemv", "cgemv", "batched_dot"], "dot"),
    **dict.fromkeys(["ger", "cger"], "outer"),
    **dict.fromkeys(["dim_shuffle", "tensor_from_scalar", "scalar_from_tensor", "alloc", "deep_copy_op"], "copying"),
    "true_div": "div",
    "gamma_ln": "gammaln",
}


def origin_of(node: Any) -> Origin | None:
    known = getattr(node.tag, "ppamltracer_origin", None)
    return None if known is None else Origin(*known)


def _set(node: Any, origin: Origin | None) -> None:
    if origin is not None:
        node.tag.ppamltracer_origin = tuple(origin)


def made_at(variable: Any) -> Place | None:
    """The user's line, if it is among the few frames that PyTensor has noted."""
    frames = [frame for stack in getattr(variable.tag, "trace", []) for frame in stack]
    own = ((file, line) for file, line, name, _ in reversed(frames) if is_own(file, "__main__") and name != "make_node")
    return next(own, None)


def _known(node: Any) -> Origin | None:
    if (origin := origin_of(node)) is not None:
        return origin
    place = made_at(node.outputs[0])
    return None if place is None else Origin(place)


def _unplaced_above(variables: Iterable[Any]) -> Iterator[Any]:
    """The nodes without an origin that lead to these variables. The caller must give each one as it comes."""
    to_visit = list(variables)
    while to_visit:
        node = to_visit.pop().owner
        if node is not None and origin_of(node) is None:
            yield node
            to_visit += node.inputs


def spread(variables: Iterable[Any], origin: Origin) -> None:
    for node in _unplaced_above(variables):
        _set(node, origin)


def place_model(declared: list[tuple[Any, Place | None]]) -> None:
    """Places the graph that the user has built, given its named variables in their order."""
    from pytensor.graph import ancestors

    nodes = [variable.owner for variable in ancestors([variable for variable, _ in declared]) if variable.owner]
    for node in nodes:
        _set(node, _known(node))
    # A node from deep within a library takes the line of the node that uses it.
    for node in nodes:
        if (origin := origin_of(node)) is not None:
            spread(node.inputs, origin)
    for variable, place in declared:
        spread([variable], Origin(place))


@functools.cache
def keep_origins_in_frozen_graphs(module: Any) -> None:
    """From PyTensor 3 a loop's body is frozen. Equal graphs share their nodes, so each graph must keep the origins."""
    frozen = getattr(module, "FrozenFunctionGraph", None)
    if frozen is None or not hasattr(frozen, "_freeze"):
        return
    freeze, bind = frozen._freeze, frozen.bind

    @unseen
    def freeze_placed(inputs: Any, outputs: Any, toposort: Any, *args: Any, **kwargs: Any) -> Any:
        graph = freeze(inputs, outputs, toposort, *args, **kwargs)
        graph.ppamltracer_tags = {it: (_known(node), _fused(node)) for it, node in zip(graph.toposort(), toposort)}
        return graph

    @unseen
    def bind_placed(graph: Any, replace: Any, *, return_memo: bool = False) -> Any:
        outputs, copies = bind(graph, replace, return_memo=True)
        for node, (origin, parts) in getattr(graph, "ppamltracer_tags", {}).items():
            _set(copies[node], origin)
            copies[node].tag.ppamltracer_parts = parts
        return (outputs, copies) if return_memo else outputs

    frozen._freeze, frozen.bind = staticmethod(freeze_placed), bind_placed


def _tags(graph: Any, node: Any) -> tuple[Origin | None, dict[Any, Part]]:
    return getattr(graph, "ppamltracer_tags", {}).get(node) or (_known(node), _fused(node))


def _fused(node: Any) -> dict[Any, Part]:
    """By the node that each part once was."""
    return getattr(node.tag, "ppamltracer_parts", {})


def is_fusion(operation: Any) -> bool:
    scalar = getattr(operation, "scalar_op", operation)
    return type(scalar).__name__ in ("Composite", "FusedElemwise", "ScalarizedElemwise", "IndexedElemwise")


def _name(operation: Any) -> str:
    operation = getattr(operation, "core_op", operation)
    if type(operation).__name__ == "Elemwise":
        operation = operation.scalar_op
    function = getattr(operation, "_FromFunctionOp__fn", None)
    name: str = getattr(function, "__name__", re.sub("(?<=[a-z])(?=[A-Z])", "_", type(operation).__name__).lower())
    if "subtensor" in name:
        return "indexed update" if "inc" in name else "indexing"
    return _PLAIN_NAMES.get(name, name)


def parts_of(graph: Any, node: Any, outer: Origin | None = None) -> list[Part]:
    """`outer` is the origin of the loop that this graph is the body of."""
    own, fused = _tags(graph, node)
    parts = list(fused.values()) if is_fusion(node.op) else []
    parts = parts or [Part(own or Origin(), _name(node.op), 1.0)]
    if outer is None:
        return parts
    # A loop's reverse pass computes its body's values again.
    inside = [(part, part.origin if part.origin.place else outer) for part in parts]
    return [part._replace(origin=it._replace(is_reverse=it.is_reverse or outer.is_reverse)) for part, it in inside]


def _origin_of_new(frame: FrameType | None, outermost: FrameType) -> Origin | None:
    """For a node that is being made: the node whose gradient or copy it is, or else the user's line that is running."""
    place = None
    while frame is not None and frame is not outermost:
        code = frame.f_code
        if code.co_name == "access_term_cache":
            origin = origin_of(frame.f_locals["node"])
            return origin and origin._replace(is_reverse=True)
        if place is None and code.co_name != "make_node" and is_own(code.co_filename, frame.f_globals.get("__name__")):
            place = code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None if place is None else Origin(place)


def _inherit(graph: Any, old: Any, new: Any) -> None:
    """For a rewrite that is about to put the variable `new` in the place of `old`."""
    if old.owner is None or new.owner is None:
        return
    born: dict[Any, None] = {}
    to_visit, kept = [new], set()
    while to_visit:
        variable = to_visit.pop()
        if variable.owner is None or variable.owner in graph.apply_nodes:
            kept.add(variable)
        elif variable.owner not in born:
            born[variable.owner] = None
            to_visit += variable.owner.inputs
    for node in born:
        if origin_of(node) is None:
            _set(node, origin_of(_alike(node, old, kept) or old.owner))
    for node in born or [new.owner]:
        if is_fusion(node.op):
            node.tag.ppamltracer_parts = _fused(node) | _fusible_parts(old, {*kept, *node.inputs, *node.outputs})


def _alike(node: Any, old: Any, kept: set[Any]) -> Any:
    name, variables = _name(node.op), [old]
    for _ in range(_SEARCH_DEPTH):
        nodes = [variable.owner for variable in variables if variable.owner and variable not in kept]
        if found := [other for other in nodes if _name(other.op) == name and origin_of(other)]:
            return found[0]
        variables = [variable for other in nodes for variable in other.inputs]
    return None


def _steps(node: Any) -> int:
    """Lengths are often unknown, but a scalar in a loop over a vector must count for next to nothing."""
    shapes = [getattr(variable.type, "shape", ()) for variable in [*node.inputs, *node.outputs]]
    dimensions = max(sum(length != 1 for length in shape) for shape in shapes)
    return 1 if type(node.op).__name__ == "DimShuffle" else int(_USUAL_LENGTH**dimensions)


def _fusible_parts(old: Any, kept: set[Any]) -> dict[Any, Part]:
    """Those that lead from the kept variables to the old one."""
    parts: dict[Any, Part] = {}
    to_visit, seen = [old], set()
    while to_visit:
        node = (variable := to_visit.pop()).owner
        if node is None or variable in kept or node in seen:
            continue
        seen.add(node)
        if is_fusion(node.op) and _fused(node):
            parts.update(_fused(node))
        elif variable is old or any(word in type(node.op).__name__ for word in _FUSIBLE):
            name = _name(node.op)
            parts[node] = Part(origin_of(node) or Origin(), name, weight_of(name) * _steps(node))
        else:
            continue
        to_visit += node.inputs
    return parts


@contextlib.contextmanager
def tracking(outermost: FrameType) -> Iterator[None]:
    """Meanwhile, new nodes get origins. The user's frames outside `outermost` have no part in the model."""
    from pytensor.graph import fg
    from pytensor.graph.basic import Apply

    make, replace = Apply.__init__, fg.FunctionGraph.replace
    keep_origins_in_frozen_graphs(fg)

    def make_placed(node: Any, *args: Any, **kwargs: Any) -> None:
        make(node, *args, **kwargs)
        _set(node, _origin_of_new(sys._getframe(1), outermost))

    def replace_placed(graph: Any, old: Any, new: Any, *args: Any, **kwargs: Any) -> Any:
        _inherit(graph, old, new)
        return replace(graph, old, new, *args, **kwargs)

    with replaced(Apply, "__init__", make_placed), replaced(fg.FunctionGraph, "replace", replace_placed):
        yield
