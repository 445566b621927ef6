"""Describes a PyMC model from its graph."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from ..._source import Place, is_own, own_frame, own_line
from ..hooks import Call, around
from ..model import MOST_VARIABLES, Fallback, Model, Variable
from ..session import Session
from ._pymc_source import spelling_of
from ._pytensor_origins import made_at
from .pytensor import in_object_mode

#: In these families the last parameter is the scale, and the one before it the location.
_SCALED = {"Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel", "LogNormal", "MvNormal", "HalfNormal"}

#: By model, and then by the variable's name.
places: weakref.WeakKeyDictionary[Any, dict[str, Place | None]] = weakref.WeakKeyDictionary()


@around("pymc", "Model.add_named_variable")
def _locate(call: Call) -> Iterator[None]:
    yield
    places.setdefault(call.args[0].root, {})[call.argument("var").name] = own_line()


def note_compilation(session: Session, model: Any, ns: int) -> None:
    """Models whose variables are declared on the same lines, and have the same names, count as one."""
    place, own_places = own_line(), places.get(model.root, {})
    variables = tuple((it.name, own_places.get(it.name)) for it in model.basic_RVs[:MOST_VARIABLES])
    if session.repeats.swap(("pymc", place, variables), True):
        session.repeats.add_compilation("The model", place, "model", ns)


def describe(model: Any, uses_default_linker: bool) -> Model:
    """`uses_default_linker` unless the sampler has chosen a back end of its own."""
    from pytensor.graph import ancestors

    described, own_places = Model("pymc"), places.get(model.root, {})
    for variable in model.free_RVs[:MOST_VARIABLES]:
        described.variables[variable.name] = _free(model, variable, own_places.get(variable.name))
    for variable in model.observed_RVs[:MOST_VARIABLES]:
        place, shape = own_places.get(variable.name), observed_shape(model, variable)
        described.variables[variable.name] = Variable(
            variable.name, place, _family(variable), is_observed=True, shape=shape
        )

    graph = list(ancestors([*model.basic_RVs, *model.potentials]))
    for node in graph:
        described.add_data(node.name, _value_of(node))
    if None in described.predictors.values() and (frame := own_frame()) is not None:
        # Before Python 3.13, looking at a function's variables would keep them alive until it returns.
        described.name_data({**frame.f_globals, **(frame.f_locals if sys.version_info >= (3, 13) else {})})
    described.fallbacks = _fallbacks(graph, uses_default_linker)
    return described


def observed_shape(model: Any, variable: Any) -> tuple[int, ...]:
    from pytensor.graph import ancestors

    data = (_value_of(it) for it in ancestors([model.rvs_to_values[variable]]))
    return max((it.shape for it in data if hasattr(it, "shape")), default=())


def _value_of(node: Any) -> Any:
    """That of a constant or of `pm.Data`."""
    return node.get_value(borrow=True) if hasattr(node, "get_value") else getattr(node, "data", None)


def _family(variable: Any) -> str:
    return type(variable.owner.op).__name__.removesuffix("RV")


def _free(model: Any, variable: Any, place: Place | None) -> Variable:
    from pytensor.graph import ancestors

    family, node, free = _family(variable), variable.owner, model.free_RVs
    parameters = node.op.dist_params(node)[-1:] if family in _SCALED else node.inputs
    parents = set(ancestors(parameters, blockers=free))
    scales = [other.name for other in free if other in parents]
    transform = getattr(model.rvs_to_transforms.get(variable), "name", None)
    supports = {None: "real", "log": "positive", "log_exp_m1": "positive", "logodds": "other", "interval": "other"}
    spelling = spelling_of(variable.name, place) if family in _SCALED else None
    return Variable(variable.name, place, family, supports.get(transform, "joint"), scales, spelling=spelling)


def _operations(graph: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each with a variable that it makes, in the graphs within loops too."""
    from pytensor.graph import ancestors

    for variable in graph:
        if variable.owner is not None:
            operation = getattr(variable.owner.op, "core_op", variable.owner.op)
            yield operation, variable
            yield from _operations(ancestors(getattr(operation, "inner_outputs", [])))


def _fallbacks(graph: list[Any], uses_default_linker: bool) -> list[Fallback]:
    import pytensor
    from pytensor.compile.mode import get_default_mode
    from pytensor.tensor.random.op import RandomVariable

    linker = get_default_mode().linker
    uses_c = uses_default_linker and type(linker).__name__ in ("VMLinker", "OpWiseCLinker", "PerformLinker")
    if uses_c and not (pytensor.config.cxx and getattr(linker, "c_thunks", hasattr(linker, "nice_errors"))):
        cause = "PyTensor is set to interpret it" if pytensor.config.cxx else "PyTensor has no C++ compiler"
        return [Fallback(cause, "interpreter", None)]
    found: dict[str, Fallback] = {}
    for operation, variable in _operations(graph):
        # A random variable's own code only draws from it, which no gradient does.
        if isinstance(operation, RandomVariable):
            continue
        function = getattr(operation, "_FromFunctionOp__fn", None)
        code = getattr(function or type(operation).perform, "__code__", None)
        is_the_users = code is not None and is_own(code.co_filename, "__main__")
        if type(operation) in in_object_mode or (uses_c and is_the_users and not hasattr(operation, "c_code")):
            name = getattr(function, "__name__", type(operation).__name__)
            found.setdefault(name, Fallback(name, "operation", made_at(variable)))
    return list(found.values())
