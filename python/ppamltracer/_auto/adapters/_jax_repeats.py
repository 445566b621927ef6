"""Finds the functions that JAX compiles again for the user's own code, and what has changed each time."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

from ..._source import is_ours, is_own
from ..session import Session

#: Outside `jit`, each of these compiles the function that it is given.
_LOOPS = ("scan", "while", "cond")


class _Inputs(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]
    has_statics: bool
    function: weakref.ref[Any] | None


def _is_jax(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("jax", "jaxlib", "contextlib")


def _compiling_call() -> tuple[FrameType, FrameType] | None:
    """JAX's frame that has the function and its arguments, and the user's that has called JAX directly."""
    frame: FrameType | None = sys._getframe()
    missed = None
    while frame is not None and (_is_jax(frame) or is_ours(frame.f_code.co_filename)):
        if frame.f_code.co_name == "cache_miss":
            missed = missed or frame
        frame = frame.f_back
    if missed is None or frame is None or not is_own(frame.f_code.co_filename, frame.f_globals.get("__name__")):
        return None
    return missed, frame


def _inputs(seen: dict[str, Any]) -> _Inputs:
    import jax

    info, args = seen["jit_info"], seen["args"]
    static = {*(number % max(len(args), 1) for number in info.static_argnums), *info.static_argnames}
    arguments = [*enumerate(args), *seen["kwargs"].items()]
    leaves = jax.tree.leaves([value for key, value in arguments if key not in static])
    shapes = tuple(tuple(getattr(leaf, "shape", ())) for leaf in leaves)
    # A builtin cannot be referred to weakly, but is never made anew either.
    function = weakref.ref(seen["fun"]) if type(seen["fun"]).__weakrefoffset__ else None
    return _Inputs(shapes, any(key in static for key, _ in arguments), function)


def first_difference(before: tuple[Any, ...], now: tuple[Any, ...]) -> str | None:
    return next((f"from {old} to {new}" for old, new in zip(before, now) if old != new), None)


def take(session: Session, ns: int) -> None:
    """For the compilation that has just ended on this thread."""
    if (call := _compiling_call()) is None:
        return
    seen, place = dict(call[0].f_locals), (call[1].f_code.co_filename, call[1].f_lineno)
    function, inputs = seen["fun"], _inputs(seen)
    name = str(getattr(function, "__name__", "a function"))
    code = getattr(function, "__code__", None)
    before = session.repeats.swap((name, code, place), inputs)
    if not isinstance(before, _Inputs):
        return
    is_operation = getattr(function, "_apply_primitive", False) or (code and not is_own(code.co_filename, "__main__"))
    if inputs.shapes != before.shapes:
        example = first_difference(before.shapes, inputs.shapes)
        session.repeats.add_compilation(f"JAX's {name}" if is_operation else name, place, "shape", ns, example)
    elif is_operation:
        if name in _LOOPS:
            session.repeats.add_compilation(f"The body of a {name}", place, "closure", ns)
    elif before.function is not None and before.function() is not function:
        session.repeats.add_compilation(name, place, "closure", ns)
    elif inputs.has_statics:
        session.repeats.add_compilation(name, place, "static", ns)
