"""Reads how the user has written a PyMC variable, so that a remedy can be pasted in its place."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings

from ..._source import Place
from ..model import Spelling

_LOCATIONS, _SCALES = ("mu", "alpha"), ("sigma", "beta", "b", "s")
#: A longer expression would not fit in a remedy.
_LONGEST = 120


@functools.lru_cache(maxsize=8)
def _declarations(source: str) -> dict[str, list[tuple[ast.Call, str | None]]]:
    """The calls whose first argument is a string, by that string, each with the name that it is assigned to."""
    try:
        # Python has given the source's warnings once already.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    targets = {node.value: ast.unparse(node.targets[0]) for node in nodes if isinstance(node, ast.Assign)}
    found: dict[str, list[tuple[ast.Call, str | None]]] = {}
    for node in nodes:
        first = node.args[0] if isinstance(node, ast.Call) and node.args else None
        if isinstance(node, ast.Call) and isinstance(first, ast.Constant) and isinstance(first.value, str):
            found.setdefault(first.value, []).append((node, targets.get(node)))
    return found


def spelling_of(name: str, place: Place | None) -> Spelling | None:
    """For a family that has a location and a scale."""
    if place is None:
        return None
    file, line = place
    for call, target in _declarations("".join(linecache.getlines(file))).get(name, []):
        if call.lineno <= line <= (call.end_lineno or call.lineno):
            return _spelling(call, target)
    return None


def _spelling(call: ast.Call, target: str | None) -> Spelling | None:
    callee = ast.unparse(call.func)
    in_order = ("nu", "mu", "sigma") if callee.endswith("StudentT") else ("mu", "sigma")
    given = [*zip(in_order, call.args[1:]), *((keyword.arg, keyword.value) for keyword in call.keywords)]
    arguments = {key: ast.unparse(value).replace("'", '"') for key, value in given}
    if None in arguments or any(len(text) > _LONGEST for text in arguments.values()):
        return None
    location = next((arguments.pop(key) for key in _LOCATIONS if key in arguments), None)
    scale = next((arguments.pop(key) for key in _SCALES if key in arguments), None)
    for precision in ("tau", "lam"):
        if precision in arguments:
            scale = f"({arguments.pop(precision)}) ** -0.5"
    # A starting value is of the variable as it was.
    others = [f"{key}={text}" for key, text in arguments.items() if key != "initval"]
    return Spelling(callee, target, location, scale, others)
