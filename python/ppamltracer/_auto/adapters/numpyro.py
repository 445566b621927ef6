"""NumPyro, alone or for PyMC."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any

from ... import _auto_state
from .. import fits
from ..fits import SAMPLING, WARM_UP, Fit, fitting
from ..hooks import Call, around, guarded, timed
from ..session import Timed
from ..source import own_line
from ..variables import Gradients, Term, measure_later
from ._jax_values import is_traced, may_call_back

timed("diagnostics", "numpyro.infer", "MCMC.print_summary")


@around("numpyro.infer", "SVI.run")
def _fit(call: Call) -> Iterator[None]:
    if call.session.measures_variables:
        _measure_later(call, call.args[0].model, call.argument("args"), call.argument("kwargs"), {})
    yield from _until_ready("fit", call)


@around("numpyro.infer", "Predictive.__call__", "log_likelihood")
def _predict(call: Call) -> Iterator[None]:
    yield from _until_ready("predictive sampling", call)


def _until_ready(phase: str, call: Call) -> Iterator[None]:
    import jax

    with contextlib.nullcontext() if is_traced((call.args, call.kwargs)) else Timed(phase):
        yield
        jax.block_until_ready(call.result)


class _Chains:
    """Turns the loop's marks into the stages of each chain."""

    def __init__(self, fit: Fit, mcmc: Any, warm_up: int, is_all_warm_up: bool) -> None:
        self.fit, self.finished = fit, 0
        #: Mapped chains set themselves up within their compiled program, from then until their first mark.
        self.starting_since: float | None = None
        self._is_one_by_one = mcmc.num_chains == 1 or mcmc.chain_method == "sequential"
        self._stages = [WARM_UP if warm_up else None, None if is_all_warm_up else SAMPLING, None]

    def on_mark(self, mark: int, chain: int | None, gradients: int | None) -> None:
        since, self.starting_since = self.starting_since, None
        if since is not None:
            start = max(since, _auto_state.compiled_at)
            self.fit.session.phase("initialisation").record(start, time.perf_counter(), lane="chains")
        chain = self.finished if self._is_one_by_one else chain
        self.fit.move_chain("chains" if chain is None else f"chain {chain}", self._stages[mark])
        if gradients is not None and (before := self._stages[mark - 1]) is not None:
            self.fit.count_gradients(before, gradients)
        self.finished += mark == len(self._stages) - 1


@around("numpyro.infer", "MCMC.run")
def _run(call: Call) -> Iterator[None]:
    import jax
    import numpy

    from ..._numpyro_loop import Observer, observing

    mcmc, session = call.args[0], call.session
    if is_traced((call.args, call.kwargs)):
        return session.remark("NumPyro's chains are not recorded where MCMC.run is within jit, vmap or pmap")
    is_all_warm_up = mcmc._collection_params["phase"] == "warmup"
    warm_up = mcmc.num_warmup if mcmc.post_warmup_state is None else 0
    is_mapped = mcmc.num_chains > 1 and mcmc.chain_method not in ("sequential", "vectorized")
    with fitting(session) as fit:
        chains = _Chains(fit, mcmc, warm_up, is_all_warm_up)
        observer = Observer(warm_up, guarded(session, "numpyro.util.fori_collect", chains.on_mark), may_call_back())
        has_marks = observer.may_call_back or (mcmc.progress_bar and not is_mapped)
        if not has_marks:
            session.remark("JAX's persistent cache is on, so NumPyro's warm-up and gradients are not told apart")
        fit.enter(None if is_mapped or not has_marks else "initialisation")
        chains.starting_since = time.perf_counter() if is_mapped else None
        with observing(observer) if has_marks else fit.as_a_whole():
            yield
            jax.block_until_ready(mcmc.last_state)
            jax.effects_barrier()
        fit.enter("conversion")
        if has_marks and not chains.finished:
            raise LookupError("its loop showed no chain")
        if not is_all_warm_up:
            samples = mcmc.get_samples(group_by_chain=True)
            fit.draws = jax.tree.leaves(samples)
            if (diverging := mcmc.get_extra_fields(group_by_chain=True).get("diverging")) is not None:
                fit.count_divergences(numpy.asarray(diverging).sum())
            if session.measures_variables and (model := getattr(mcmc.sampler, "model", None)):
                last = {name: numpy.asarray(draws)[0, -1] for name, draws in samples.items()}
                _measure_later(call, model, call.argument("args"), call.argument("kwargs"), last)


@around("numpyro.infer.mcmc", "fori_collect", aliases=False)
def _collect(call: Call) -> Iterator[None]:
    import jax

    if (fit := fits.current.get()) is None or fit.stage != "initialisation" or is_traced(call.args):
        return
    fit.enter(None)
    yield
    jax.block_until_ready(call.result)
    jax.effects_barrier()
    fit.enter("initialisation")


def _measure_later(call: Call, model: Any, args: Any, kwargs: Any, point: dict[str, Any]) -> None:
    name = getattr(model, "__name__", "the model")
    measure_later(call.session, "numpyro", model, name, functools.partial(_compile, model, args, kwargs, point))


def _compile(model: Any, args: Any, kwargs: Any, point: dict[str, Any]) -> Gradients:
    """XLA drops all that a term does not need."""
    import jax
    from numpyro import handlers, primitives
    from numpyro.infer.util import compute_log_probs

    places = {}

    class Locator(primitives.Messenger):  # type: ignore[misc]
        def process_message(self, message: dict[str, Any]) -> None:
            places[message["name"]] = own_line()

    seeded = handlers.seed(model, 0)
    sites = handlers.trace(handlers.substitute(Locator(seeded), point)).get_trace(*args, **kwargs)
    variables = {name: site for name, site in sites.items() if site["type"] == "sample"}
    latent = {name: jax.numpy.asarray(site["value"]) for name, site in variables.items() if not site["is_observed"]}
    continuous = {name: value for name, value in latent.items() if value.dtype.kind == "f"}

    def gradient(names: list[str]) -> Any:
        def log_density(values: dict[str, Any]) -> Any:
            terms, _ = compute_log_probs(handlers.seed(model, 0), args, kwargs, {**latent, **values})
            return sum((terms[name] for name in names), 0.0)

        compiled = jax.jit(jax.value_and_grad(log_density), keep_unused=True)
        return lambda: jax.block_until_ready(compiled(continuous))

    terms = [Term(name, places.get(name), gradient([name])) for name in variables]
    return Gradients(terms, gradient(list(variables)), gradient([]))
