"""What NumPyro is about to store. It runs the model before it takes any memory, and each site shows its shape."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

from ..._source import own_line
from ..fits import Run
from ..forecast import Forecast, Stored, bytes_of
from ..hooks import Call

Site = dict[str, Any]


@dataclasses.dataclass
class _Step:
    forecast: Forecast
    #: Over all chains.
    draws: int
    #: The kind as which a site is stored, if it is.
    kind_of: Callable[[Site], str | None]
    copies: float
    #: Nothing of ours runs between the model's last site and the request for memory.
    is_noted_early: bool


_current: contextvars.ContextVar[_Step | None] = contextvars.ContextVar("ppamltracer.numpyro.step", default=None)


def is_foreseeing() -> bool:
    return _current.get() is not None


def see_site(site: Site) -> None:
    step = _current.get()
    if step is None or site["type"] not in ("sample", "deterministic") or (kind := step.kind_of(site)) is None:
        return
    if not hasattr(value := site["value"], "dtype"):
        return
    import jax

    shape, dtype = value.shape, jax.dtypes.canonicalize_dtype(value.dtype)
    if kind == "log_likelihood":
        shape, dtype = shape[: len(shape) - site["fn"].event_dim], jax.dtypes.canonicalize_dtype(float)
    step.forecast.add(Stored(site["name"], kind, bytes_of(shape, dtype) * step.draws, own_line()), step.copies)
    if step.is_noted_early:
        step.forecast.note_if_grown()


@contextlib.contextmanager
def _during(step: _Step) -> Iterator[None]:
    token = _current.set(step)
    try:
        yield
    finally:
        _current.reset(token)
        step.forecast.note()


def sampling(run: Run, mcmc: Any) -> contextlib.AbstractContextManager[None]:
    """The caller notes the run's forecast as the first loop starts."""

    def kind_of(site: Site) -> str | None:
        if site["type"] == "deterministic":
            return "deterministic"
        return None if site["is_observed"] or site["infer"].get("enumerate") else "parameter"

    collected = mcmc._collection_params["collection_size"]
    draws = (mcmc.num_samples if collected is None else collected) // mcmc.thinning
    return _during(_Step(run.forecast, mcmc.num_chains * draws, kind_of, 2, is_noted_early=False))


def _draws_in(samples: dict[str, Any], batch_ndims: int) -> int:
    return next((math.prod(draws.shape[:batch_ndims]) for draws in samples.values()), 1)


def log_likelihoods(call: Call) -> contextlib.AbstractContextManager[None]:
    def kind_of(site: Site) -> str | None:
        return "log_likelihood" if site.get("is_observed") else None

    forecast = Forecast(call.session, "log_likelihood", "numpyro", call.session.last_fit_ns)
    draws = _draws_in(call.argument("posterior_samples"), call.argument("batch_ndims"))
    return _during(_Step(forecast, draws, kind_of, 1, is_noted_early=True))


def predictions(call: Call) -> contextlib.AbstractContextManager[None]:
    predictive = call.args[0]

    def kind_of(site: Site) -> str | None:
        if predictive.return_sites is not None:
            is_returned = site["name"] in predictive.return_sites
        else:
            is_returned = site["type"] == "deterministic" or site["name"] not in predictive.posterior_samples
        return "prediction" if is_returned else None

    forecast = Forecast(call.session, "predictions", "numpyro", call.session.last_fit_ns)
    return _during(_Step(forecast, math.prod(predictive._batch_shape), kind_of, 1, is_noted_early=True))
