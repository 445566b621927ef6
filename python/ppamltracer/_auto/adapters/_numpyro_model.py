"""Describes a NumPyro model, from the first time that NumPyro itself runs each of its sites."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..._source import own_frame, own_line
from .. import fits
from ..hooks import Call, around
from ..model import MOST_VARIABLES, Model, Variable
from . import _numpyro_memory

_WRAPPERS = ("ExpandedDistribution", "Independent", "MaskedDistribution")
_SUPPORTS = {"_Real": "real", "_Positive": "positive", "_SoftplusPositive": "positive"}
_SEPARATE = (
    "_Interval",
    "_UnitInterval",
    "_OpenInterval",
    "_GreaterThan",
    "_GreaterThanEq",
    "_LessThan",
    "_Nonnegative",
)


@around("numpyro.primitives", "apply_stack", aliases=False)
def _see_site(call: Call) -> Iterator[None]:
    run = fits.current.get()
    # Under PyMC, the model is described from its graph.
    model = run.model if run is not None and run.free is None else None
    if model is None and not _numpyro_memory.is_foreseeing():
        return
    yield
    _numpyro_memory.see_site(site := call.result)
    if model is None:
        return
    is_new = site["type"] == "sample" and site["name"] not in model.variables
    if is_new and len(model.variables) < MOST_VARIABLES and hasattr(site["fn"], "support"):
        _add(model, site)


def _add(model: Model, site: dict[str, Any]) -> None:
    name, distribution = site["name"], site["fn"]
    while type(distribution).__name__ in _WRAPPERS:
        distribution = distribution.base_dist
    variable = Variable(str(name), own_line(), type(distribution).__name__, is_observed=site["is_observed"])
    if variable.is_observed:
        variable.shape = tuple(getattr(site["value"], "shape", ()))
        if (frame := own_frame()) is not None:
            _add_data(model, frame, site["value"])
    else:
        variable.support = _support(distribution.support)
        # NumPyro has no graph. A scale that JAX has computed may come from any site before.
        earlier = [other.name for other in model.variables.values() if not other.is_observed]
        variable.scales = [] if _has_constant_spread(distribution) else earlier
    model.variables[name] = variable


def _support(constraint: Any) -> str:
    kind = type(getattr(constraint, "base_constraint", constraint)).__name__
    return _SUPPORTS.get(kind, "other" if kind in _SEPARATE else "joint")


def _has_constant_spread(distribution: Any) -> bool:
    import jax

    spread = vars(distribution).get("scale", distribution)
    return not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(spread))


def _add_data(model: Model, frame: FrameType, observed: Any) -> None:
    """The arrays that the model's function is given, or refers to."""
    code = frame.f_code
    given = (*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars)
    # Those of JAX's that it has computed itself depend on the parameters.
    local = {name: it for name, it in frame.f_locals.items() if name in given or type(it).__name__ != "ArrayImpl"}
    referred = {name: frame.f_globals[name] for name in code.co_names if name in frame.f_globals}
    for name, data in {**referred, **local}.items():
        if data is not observed:
            model.add_data(name, data)
