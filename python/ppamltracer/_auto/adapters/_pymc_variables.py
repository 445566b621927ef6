"""The gradient of each variable's term in a PyMC model."""

from __future__ import annotations

import functools
from typing import Any

from ..hooks import Call
from ..variables import Gradients, Term, measure_later
from . import _pymc_model


def measure_model_later(call: Call) -> None:
    """As the model is now: the program may give it other data or more variables, to predict."""
    if not call.session.measures_variables:
        return
    import pymc

    model = pymc.modelcontext(call.argument("model"))
    shared = [it for it in [*model.named_vars.values(), *model.dim_lengths.values()] if hasattr(it, "get_value")]
    data = [(variable, variable.get_value(borrow=True)) for variable in shared]
    terms = [*model.basic_RVs, *model.potentials]
    compile = functools.partial(_compile, model, terms, list(model.value_vars), data)
    measure_later(call.session, "pymc", model, model.name or "the model", compile)


def _compile(model: Any, terms: list[Any], inputs: list[Any], data: list[tuple[Any, Any]]) -> Gradients:
    import numpy
    import pytensor
    from pymc.pytensorf import rewrite_pregrad
    from pytensor import tensor
    from pytensor.graph import graph_replace

    latest = [(variable, variable.get_value(borrow=True)) for variable, _ in data]
    try:
        for variable, value in data:
            variable.set_value(value, borrow=True)
        point = model.initial_point(random_seed=0)
        copies = {it: pytensor.shared(value, shape=it.type.shape) for it, value in data}
    finally:
        for variable, value in latest:
            variable.set_value(value, borrow=True)
    values = [numpy.asarray(point[variable.name], dtype=variable.dtype) for variable in inputs]
    continuous = [variable for variable in inputs if variable.dtype.startswith("float")]

    def compiled(density: Any, slopes: list[Any]) -> Any:
        # One output, as a sampler gets it. Each further one would add to the cost of the call.
        output = tensor.concatenate([part.ravel() for part in [density, *slopes]])
        output = graph_replace(output, copies, strict=False)
        function = model.compile_fn(output, inputs=inputs, on_unused_input="ignore", point_fn=False)
        function.trust_input = True
        return lambda: function(*values)

    def gradient(terms: list[Any]) -> Any:
        density = rewrite_pregrad(model.logp(vars=terms))
        slopes = pytensor.grad(density, continuous, disconnected_inputs="ignore", return_disconnected="none")
        return compiled(density, [slope for slope in slopes if slope is not None])

    places = _pymc_model.places.get(model.root, {})
    rows = [Term(term.name, places.get(term.name), gradient([term])) for term in terms]
    return Gradients(rows, gradient(terms), compiled(tensor.constant(0.0), []))
