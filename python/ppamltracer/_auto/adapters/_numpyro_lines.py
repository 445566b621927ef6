"""The cost of a NumPyro model's gradient by line."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from ..._native import monotonic_ns
from ..._source import Place, own_line
from .. import gradient
from ..fits import Run
from ..gradient import Job, Measured, Origin
from ..hooks import Call
from ._jax_timing import Scopes, measure

#: Rows are compared only for an observed variable that has so many.
_LEAST_ROWS = 1000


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


def measure_later(
    call: Call, algorithm: Any, posterior: dict[str, Any], run: Run | None, began_ns: int
) -> None:
    """For a call of `run`, whose kernel or SVI has the model."""
    model = algorithm.model
    draws = {name: gradient.some_draws(values) for name, values in posterior.items()}
    places = {name: it.place for name, it in run.model.variables.items()} if run and run.model else {}
    is_forward_mode = getattr(algorithm, "_forward_mode_differentiation", False)
    fitted = _Fitted(model, call.argument("args"), call.argument("kwargs"), draws, places, is_forward_mode)
    job = Job(getattr(model, "__name__", "the model"), run.fit._native.began_ns() if run else None, lambda: _measure(fitted), monotonic_ns() - began_ns)
    gradient.measure_later(call.session, "numpyro", getattr(model, "__code__", id(model)), job)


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
    scopes, places = Scopes(), dict(fitted.places)

    def scoped(point: Any) -> Any:
        with _scoping(scopes, places):
            return potential(point)

    def forward_mode(point: Any) -> Any:
        return scoped(point), jax.jacfwd(scoped)(point)

    measured = measure(forward_mode if fitted.is_forward_mode else jax.value_and_grad(scoped), points, scopes)
    places = {name: place for name, place in places.items() if name in sites}
    rows = _rows(sites) if has_draws else {}
    return dataclasses.replace(measured, draws=len(points) if has_draws else 0, places=places, rows=rows)


def _unconstrained(fitted: _Fitted, model: Any, names: list[str]) -> list[dict[str, Any]]:
    import jax
    from numpyro.infer.util import unconstrain_fn

    # Compiled, it drops all of the model that the constraints do not need.
    unconstrain = jax.jit(lambda draw: unconstrain_fn(model, fitted.args, fitted.kwargs, draw))
    return [unconstrain(dict(zip(names, draw))) for draw in zip(*(fitted.draws[name] for name in names))]


def _rows(sites: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """For the observed sites whose values are independent of each other, given the parameters."""
    import jax
    import numpy

    rows = {}
    for name, site in sites.items():
        if site["type"] == "sample" and site["is_observed"] and numpy.size(site["value"]) >= _LEAST_ROWS:
            shape, parameters = numpy.shape(site["value"]), jax.tree.leaves(site["fn"])
            is_by_row = all(numpy.shape(it) in ((), (1,), shape) for it in parameters)
            if is_by_row and site["fn"].event_shape == ():
                rows[name] = gradient.count_rows(site["value"], parameters)
    return rows
