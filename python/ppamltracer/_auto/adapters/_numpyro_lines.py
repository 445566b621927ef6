"""The cost of a NumPyro model's gradient by line."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from ..._source import Place, own_line
from .. import gradient
from ..fits import Run
from ..gradient import Job, Measured, Origin
from ..hooks import Call
from ..rows import LEAST_ROWS, distinct_rows
from ._jax_timing import Scopes, measure


@dataclasses.dataclass
class _Fitted:
    model: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: Some of each site's draws.
    draws: dict[str, Any]
    #: Where the run has first seen each site. Within a `scan` that is more exact than what a handler sees.
    places: dict[str, Place | None]
    is_forward_mode: bool


def measure_later(call: Call, algorithm: Any, posterior: dict[str, Any], run: Run | None, began_ns: int) -> None:
    """For a call of `run`, whose kernel or SVI has the model."""
    model = algorithm.model
    draws = {name: gradient.some_draws(values) for name, values in posterior.items()}
    places = {name: it.place for name, it in run.model.variables.items()} if run and run.model else {}
    is_forward_mode = getattr(algorithm, "_forward_mode_differentiation", False)
    fitted = _Fitted(model, call.argument("args"), call.argument("kwargs"), draws, places, is_forward_mode)
    job = Job("numpyro", getattr(model, "__name__", "the model"), lambda: _measure(fitted), run, began_ns)
    gradient.measure_later(call.session, getattr(model, "__code__", id(model)), job)


def _scoping(scopes: Scopes, places: dict[str, Place | None]) -> Any:
    """A handler. NumPyro computes each site's density after the model has returned, where no frame shows its line."""
    from numpyro.primitives import Messenger

    class Scoping(Messenger):  # type: ignore[misc]
        def postprocess_message(self, site: dict[str, Any]) -> None:
            if site["type"] == "sample" and hasattr(site["fn"], "log_prob"):
                place = places.setdefault(site["name"], own_line())
                site["fn"] = distribution = copy.copy(site["fn"])
                distribution.log_prob = scopes.around(distribution.log_prob, Origin(place, site["name"]))

    return Scoping()


def _measure(fitted: _Fitted) -> Measured:
    import jax
    from numpyro import handlers
    from numpyro.infer import init_to_value, util

    first = {name: values[0] for name, values in fitted.draws.items()}
    discrete = {name: value for name, value in first.items() if value.dtype.kind != "f"}
    model = handlers.substitute(fitted.model, discrete)
    start, potential, _, sites = util.initialize_model(
        jax.random.PRNGKey(0),
        model,
        init_strategy=init_to_value(values=first),
        model_args=fitted.args,
        model_kwargs=fitted.kwargs,
        forward_mode_differentiation=fitted.is_forward_mode,
        validate_grad=False,
    )
    has_draws = bool(first) and all(name in first for name in start.z)
    points = _unconstrained(fitted, handlers.seed(model, 0), list(start.z)) if has_draws else [start.z]
    scopes, places = Scopes(runs_own_code=True), dict(fitted.places)

    def scoped(point: Any) -> Any:
        with _scoping(scopes, places):
            return potential(point)

    def forward_mode(point: Any) -> Any:
        return scoped(point), jax.jacfwd(scoped)(point)

    jaxpr = jax.make_jaxpr(forward_mode if fitted.is_forward_mode else jax.value_and_grad(scoped))(points[0])
    measured = measure(jaxpr, points, scopes)
    places = {name: place for name, place in places.items() if name in sites}
    rows = _rows(sites, jaxpr) if has_draws else {}
    return dataclasses.replace(measured, draws=len(points) if has_draws else 0, places=places, rows=rows)


def _unconstrained(fitted: _Fitted, model: Any, names: list[str]) -> list[dict[str, Any]]:
    import jax
    from numpyro.infer.util import unconstrain_fn

    # Compiled, it drops all of the model that the constraints do not need.
    unconstrain = jax.jit(lambda draw: unconstrain_fn(model, fitted.args, fitted.kwargs, draw))
    return [unconstrain(dict(zip(names, draw))) for draw in zip(*(fitted.draws[name] for name in names))]


def _data_in(jaxpr: Any) -> Iterator[Any]:
    """The arrays in it that depend on no parameter, and any ranges that it makes."""
    import numpy

    yield from getattr(jaxpr, "consts", ())
    for equation in jaxpr.eqns:
        yield from (operand.val for operand in equation.invars if hasattr(operand, "val"))
        if equation.primitive.name == "iota":
            yield numpy.arange(equation.params["shape"][equation.params["dimension"]])
        for inner in equation.params.values():
            yield from _data_in(inner) if hasattr(inner, "eqns") else ()


def _rows(sites: dict[str, Any], jaxpr: Any) -> dict[str, tuple[int, int]]:
    """For the observed sites whose values are independent of each other, given the parameters."""
    import jax
    import numpy

    samples = {name: site for name, site in sites.items() if site["type"] == "sample"}
    latent_shapes = [numpy.shape(site["value"]) for site in samples.values() if not site["is_observed"]]
    found = {}
    for name, site in samples.items():
        shape, distribution = numpy.shape(site["value"]), site["fn"]
        if not site["is_observed"] or distribution.event_shape or len(shape) != 1 or (rows := shape[0]) < LEAST_ROWS:
            continue
        # Rows that each have a parameter of their own differ, whatever its draws are.
        if any(rows in latent for latent in latent_shapes) or site["scale"] is not None:
            continue
        # All the model's data count, since rows on one side of a change point are equal only at its present value.
        arrays = [site["value"], *jax.tree.leaves(distribution), *_data_in(jaxpr)]
        if type(distribution).__module__.startswith("numpyro.") and (distinct := distinct_rows(rows, arrays)):
            found[name] = rows, distinct
    return found
