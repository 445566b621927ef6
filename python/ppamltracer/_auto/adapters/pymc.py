"""PyMC, and its own samplers. The adapters of nutpie, NumPyro and BlackJAX record theirs, under PyMC's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ... import _posterior
from ..._native import monotonic_ns
from ..._pymc_fit import Iterations
from ..._pymc_steps import timing, timing_population
from ..._source import unseen
from .. import fits
from ..fits import PYMC_NAMES, Run, fitting
from ..hooks import Call, Function, around, misfit, timed
from ..timed import compiling_ns
from . import _pymc_blackjax as _pymc_blackjax
from . import _pymc_memory as _pymc_memory
from . import _pymc_smc as _pymc_smc
from ._pymc_model import describe, note_compilation

timed("building", "pymc", "Model.__init__", "Distribution.__new__", "Deterministic", "Potential", "Data")
timed("prior sampling", "pymc", "sample_prior_predictive", "draw")
timed("predictive sampling", "pymc", "sample_posterior_predictive")
timed("log-likelihood", "pymc", "compute_log_likelihood")
timed("conversion", "pymc.variational.opvi", "Approximation.sample")
timed("fit", "pymc", "fit", "find_MAP")
timed("fit", "pymc.variational.inference", "Inference.fit")
timed("diagnostics", "pymc.stats.convergence", "run_convergence_checks")


@around("pymc", "fit", "find_MAP")
def _fit(call: Call) -> Iterator[None]:
    began_ns = monotonic_ns()
    yield
    if call.session.measures:
        import pymc

        _measure_later(call, pymc.modelcontext(call.argument("model")), None, began_ns)


def _measure_later(call: Call, model: Any, run: Run | None, began_ns: int) -> None:
    from . import _pymc_lines

    _pymc_lines.measure_later(call, model, _pymc_lines.mode_of(call, run), run, began_ns)


@around("pymc", "sample")
@around("pymc.sampling.jax", "sample_jax_nuts", "sample_numpyro_nuts", "sample_blackjax_nuts")
def _sample(call: Call) -> Iterator[None]:
    yield from _sampling(call, "initialisation")


@around("pymc", "sample_smc")
def _sample_smc(call: Call) -> Iterator[None]:
    yield from _sampling(call, "sampling")


def _sampling(call: Call, first_stage: str) -> Iterator[None]:
    import pymc

    try:
        model = pymc.modelcontext(call.kwargs.get("model"))
    except TypeError:
        # Outside a model PyMC raises this error too, and there is no fit.
        return
    is_outermost, before_ns = fits.current.get() is None, compiling_ns()
    with fitting(call, "pymc", PYMC_NAMES) as run:
        run.free = free = _posterior.free_names(model)
        if is_outermost:
            run.keeps_warm_up = not call.kwargs.get("discard_tuned_samples", True)
            run.log_likelihoods = (call.kwargs.get("idata_kwargs") or {}).get("log_likelihood", False)
        run.enter(first_stage)
        yield
        with run.diagnosing():
            if not run.fit.has_draws:
                _posterior.diagnose(run.fit, _posterior.variables_in(call.result), free)
            if is_outermost:
                note_compilation(call.session, model, compiling_ns() - before_ns)
                has_chosen = call.kwargs.get("compile_kwargs") or call.kwargs.get("backend")
                run.model = describe(model, uses_default_linker=run.library == "pymc" and not has_chosen)
        if call.session.measures and is_outermost:
            _measure_later(call, model, run, run.began_ns)


def _callback(run: Run, iterations: Iterations, theirs: Function | None) -> Function:
    """It runs in each iteration, so it does no more than it must."""

    @unseen
    def take(trace: Any, draw: Any) -> None:
        try:
            if run.stage is not None:
                run.enter(None)
            iterations.take(draw)
        except Exception as error:
            misfit(run.session, "pymc.sample's callback", error)
        if theirs is not None:
            theirs(trace=trace, draw=draw)

    return take


def _after_chains(run: Run, iterations: Iterations) -> None:
    with run.diagnosing():
        iterations.diagnose()
    run.enter("conversion")


@around("pymc.sampling.mcmc", "_sample_many", "_mp_sample")
def _sample_chains(call: Call) -> Iterator[None]:
    """The public callback would turn nutpie off. Here PyMC has chosen its own sampler already."""
    if (run := fits.current.get()) is None:
        return
    iterations = Iterations(run.fit, run.session.phase, call.kwargs, includes_gaps=True)
    call.kwargs["callback"] = _callback(run, iterations, call.kwargs["callback"])
    with timing([call.kwargs["step"]]):
        yield
    _after_chains(run, iterations)


@around("pymc.sampling.mcmc", "_sample_population")
def _sample_population(call: Call) -> Iterator[None]:
    if (run := fits.current.get()) is None:
        return
    # The chains take turns, so the time between two steps of one is the others'.
    iterations = Iterations(run.fit, run.session.phase, call.kwargs, includes_gaps=False)
    with timing_population(call.kwargs["tune"], _callback(run, iterations, None)):
        yield
    _after_chains(run, iterations)
