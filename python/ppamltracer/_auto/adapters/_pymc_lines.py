"""The cost of a PyMC model's gradient by line, on the back end that its sampler has used."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

from ... import _posterior
from ..._replace import replaced
from ..._source import Place
from .. import gradient
from ..fits import Run
from ..gradient import Job, Measured, Origin, Part
from ..hooks import Call
from ..rows import LEAST_ROWS, distinct_rows
from . import _pymc_model, _pytensor_origins, _pytensor_timing


@dataclasses.dataclass
class _Snapshot:
    """A model as it was at its fit. The program may then give it other data or more variables, to predict."""

    model: Any
    free: list[Any]
    observed: list[Any]
    potentials: list[Any]
    named: list[Any]
    data: dict[Any, Any]
    places: dict[str, Place | None]
    #: Some of each free variable's draws.
    draws: dict[str, Any]
    #: A mode of PyTensor's, or the name of one.
    mode: Any


def mode_of(call: Call, run: Run | None) -> Any:
    """That in which this call of PyMC's has compiled its model."""
    if run is not None and run.library != "pymc":
        return run.mode or "JAX"
    backend = call.kwargs.get("backend")
    return {"c": "cvm"}.get(backend or "", backend) or (call.kwargs.get("compile_kwargs") or {}).get("mode")


def measure_later(call: Call, model: Any, mode: Any, run: Run | None, began_ns: int) -> None:
    """For a call that has returned. One without a run has no draws."""
    posterior = _posterior.variables_in(call.result) if run else {}
    shared = [it for it in [*model.named_vars.values(), *model.dim_lengths.values()] if hasattr(it, "get_value")]
    places = dict(_pymc_model.places.get(model.root, {}))
    draws: dict[str, Any] = {
        it.name: gradient.some_draws(posterior[it.name]) if it.name in posterior else [] for it in model.free_RVs
    }
    snapshot = _Snapshot(
        model,
        list(model.free_RVs),
        list(model.observed_RVs),
        list(model.potentials),
        [variable for variable in model.named_vars.values() if variable.owner],
        {variable: variable.get_value(borrow=True) for variable in shared},
        places,
        draws if all(draws.values()) else {},
        mode,
    )
    job = Job("pymc", model.name or "the model", lambda: _with_its_data(snapshot), run, began_ns)
    gradient.measure_later(call.session, tuple(places.items()) or tuple(model.named_vars), job)


def _with_its_data(snapshot: _Snapshot) -> Measured:
    # PyMC depends on it.
    from threadpoolctl import threadpool_limits

    latest = {variable: variable.get_value(borrow=True) for variable in snapshot.data}
    try:
        for variable, value in snapshot.data.items():
            variable.set_value(value, borrow=True)
        # Threads for linear algebra wait for each other, so one busy core could make their line seem ten times as dear.
        with threadpool_limits(1, "blas"):
            return _measure(snapshot)
    finally:
        for variable, value in latest.items():
            variable.set_value(value, borrow=True)


def _measure(snapshot: _Snapshot) -> Measured:
    from pytensor.compile.mode import get_mode

    model, points = snapshot.model, _points(snapshot)
    inputs = [model.rvs_to_values[variable] for variable in snapshot.free]
    # Variables that were made before the tracing began are known only by what PyTensor has noted.
    places = {it.name: snapshot.places.get(it.name) or _pytensor_origins.made_at(it) for it in snapshot.named}
    _pytensor_origins.place_model([(variable, places[variable.name]) for variable in snapshot.named])
    linker = type(get_mode(snapshot.mode).linker).__name__
    with _pytensor_origins.tracking(sys._getframe()):
        density = _density(snapshot, places)
        if linker == "JAXLinker":
            measured = _with_jax(density, inputs, points)
        else:
            outputs = _with_slopes(density, inputs)

            def compile(**options: Any) -> Any:
                options.update(inputs=inputs, mode=snapshot.mode, on_unused_input="ignore", point_fn=False)
                return model.compile_fn(outputs, **options)

            timer = _pytensor_timing.with_numba if linker == "NumbaLinker" else _pytensor_timing.with_c
            measured = timer(compile, points)
    draws = len(points) if snapshot.draws else 0
    return dataclasses.replace(measured, draws=draws, places=places, rows=_rows(snapshot))


def _interpreted(snapshot: _Snapshot, outputs: list[Any], draws: int) -> list[list[Any]]:
    """Their values at the first few draws, without compiling anything."""
    import pytensor
    from pytensor.graph import clone_replace

    inputs = [variable.type() for variable in snapshot.free]
    outputs = clone_replace(outputs, dict(zip(snapshot.free, inputs)))
    options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore", "allow_input_downcast": True}
    function = pytensor.function(inputs, outputs, **options)
    return [function(*draw) for draw in list(zip(*snapshot.draws.values()))[:draws]]


def _points(snapshot: _Snapshot) -> list[list[Any]]:
    """On the sampler's scale."""
    import numpy

    model, values = snapshot.model, [snapshot.model.rvs_to_values[variable] for variable in snapshot.free]
    if snapshot.draws:
        transforms = [(variable, model.rvs_to_transforms.get(variable)) for variable in snapshot.free]
        outputs = [transform.forward(it, *it.owner.inputs) if transform else it for it, transform in transforms]
        points = _interpreted(snapshot, outputs, gradient.DRAWS)
    else:
        start = model.initial_point(random_seed=0)
        points = [[start[value.name] for value in values]]
    return [[numpy.array(number, dtype=value.dtype) for number, value in zip(point, values)] for point in points]


def _density(snapshot: _Snapshot, places: dict[str, Place | None]) -> Any:
    from pytensor import tensor

    terms = [*snapshot.free, *snapshot.observed, *snapshot.potentials]
    sums = [tensor.sum(factor) for factor in snapshot.model.logp(vars=terms, sum=False)]
    for term, its_sum in zip(terms, sums):
        _pytensor_origins.spread([its_sum], Origin(places.get(term.name), term.name))
    return tensor.sum(sums)


def _with_slopes(density: Any, inputs: list[Any]) -> list[Any]:
    import pytensor
    from pymc.pytensorf import rewrite_pregrad

    density = rewrite_pregrad(density)
    continuous = [variable for variable in inputs if variable.dtype.startswith("float")]
    try:
        slopes = pytensor.grad(density, continuous, disconnected_inputs="ignore")
        return [density, pytensor.tensor.concatenate([slope.ravel() for slope in slopes])] if slopes else [density]
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        # Its sampler has done without a gradient too.
        return [density]


def _with_jax(density: Any, inputs: list[Any], points: list[list[Any]]) -> Measured:
    import jax
    from pymc.sampling.jax import get_jaxified_graph
    from pytensor.link.jax.dispatch import basic

    from ._jax_timing import Scopes, measure

    scopes, to_python = Scopes(runs_own_code=False), basic.fgraph_to_python

    def to_scoped_python(graph: Any, op_conversion_fn: Any, **options: Any) -> Any:
        def convert(operation: Any, node: Any, **more: Any) -> Any:
            function = op_conversion_fn(operation, node=node, **more)
            part: Part = max(_pytensor_origins.parts_of(graph, node), key=lambda part: part.weight)
            return scopes.around(function, part.origin) if part.origin.place else function

        return to_python(graph, convert, **options)

    with replaced(basic, "fgraph_to_python", to_scoped_python):
        function = get_jaxified_graph(inputs=inputs, outputs=[density])
        with_slopes = jax.value_and_grad(lambda values: function(*values)[0], allow_int=True)
        return measure(jax.make_jaxpr(with_slopes)(points[0]), points, scopes)


def _rows(snapshot: _Snapshot) -> dict[str, tuple[int, int]]:
    """For the observed variables whose values are independent of each other, given the parameters."""
    from pytensor.graph import ancestors
    from pytensor.tensor import TensorType
    from pytensor.tensor.random.op import RandomVariable

    found = {}
    for variable in snapshot.observed if snapshot.draws else ():
        operation, shape = variable.owner.op, _pymc_model.observed_shape(snapshot.model, variable)
        is_plain = isinstance(operation, RandomVariable) and not operation.ndim_supp and not any(operation.ndims_params)
        if not is_plain or len(shape) != 1 or (rows := shape[0]) < LEAST_ROWS:
            continue
        # Rows that each have a parameter of their own differ, whatever its draws are.
        if any(rows in draws[0].shape for draws in snapshot.draws.values()):
            continue
        observed = snapshot.model.rvs_to_values[variable]
        if distinct_rows(rows, _interpreted(snapshot, [observed], 1)[0]) is None:
            continue
        # Each step on the way counts, since rows on one side of a change point are equal only at its present value.
        steps = list(ancestors([observed, *operation.dist_params(variable.owner)], blockers=snapshot.free))
        if any(other in steps for other in snapshot.observed):
            continue
        [arrays] = _interpreted(snapshot, [step for step in steps if isinstance(step.type, TensorType)], 1)
        if distinct := distinct_rows(rows, arrays):
            found[variable.name] = rows, distinct
    return found
