"""NumPyro, alone or for PyMC."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

from ... import _auto_state, _jax_compiling
from ..._jax_values import has_persistent_cache, is_traced
from ..._native import monotonic_ns
from .. import fits
from ..fits import BOTH, SAMPLING, WARM_UP, Run, fitting
from ..hooks import Call, around, guarded, timed
from ..model import Fallback, Model
from ..timed import Timed, compiling_ns
from . import _numpyro_lines, _numpyro_memory
from . import _numpyro_model as _numpyro_model
from ._numpyro_repeats import Compilations, current_compilations

timed("diagnostics", "numpyro.infer", "MCMC.print_summary")


@around("numpyro.infer", "SVI.run")
def _fit(call: Call) -> Iterator[None]:
    began_ns = monotonic_ns()
    yield from _until_ready("fit", call)
    if call.session.measures and not is_traced((call.args, call.kwargs)):
        _numpyro_lines.measure_later(call, call.args[0], {}, None, began_ns)


@around("numpyro.infer", "Predictive.__call__")
def _predict(call: Call) -> Iterator[None]:
    is_posterior = call.args[0].guide is not None or len(call.args[0].posterior_samples) > 0
    with _numpyro_memory.predictions(call) if is_posterior else contextlib.nullcontext():
        yield from _until_ready("predictive sampling" if is_posterior else "prior sampling", call)


@around("numpyro.infer", "log_likelihood")
def _log_likelihood(call: Call) -> Iterator[None]:
    with _numpyro_memory.log_likelihoods(call):
        yield from _until_ready("log-likelihood", call)


def _until_ready(phase: str, call: Call) -> Iterator[None]:
    import jax

    with contextlib.nullcontext() if is_traced((call.args, call.kwargs)) else Timed(phase):
        yield
        jax.block_until_ready(call.result)


class _Lanes:
    """Puts each chain's stages on the timeline."""

    def __init__(self, run: Run, is_mapped: bool) -> None:
        self._run = run
        #: Mapped chains set themselves up within their compiled program, from then until their first report.
        self._starting_since_ns = monotonic_ns() if is_mapped else None

    def on_stage(self, chain: int | None, stage: int) -> None:
        since_ns, self._starting_since_ns = self._starting_since_ns, None
        if since_ns is not None:
            start_ns = max(since_ns, _auto_state.compiled_ns)
            self._run.session.phase("initialisation")._record_between(start_ns, monotonic_ns(), "chains")
        self._run.move_chain("chains" if chain is None else f"chain {chain}", [WARM_UP, SAMPLING, None][stage])


@dataclasses.dataclass
class _Loops:
    """The loops of chains that are not mapped, apart from the initialisation before each."""

    #: What the thread is doing in them, if the chains cannot say that on lanes of their own.
    stage: str | None
    ns: int = 0


_loops: contextvars.ContextVar[_Loops | None] = contextvars.ContextVar("ppamltracer.numpyro.loops", default=None)


@around("numpyro.infer", "MCMC.run")
def _run(call: Call) -> Iterator[None]:
    import jax

    from ..._numpyro_fit import Chains, obstacle_to_calling_back
    from ..._numpyro_loop import observing

    mcmc, session = call.args[0], call.session
    if is_traced((call.args, call.kwargs)):
        return session.remark("NumPyro's chains are not recorded where MCMC.run is within jit, vmap or pmap")
    is_mapped = mcmc.num_chains > 1 and mcmc.chain_method not in ("sequential", "vectorized")
    with fitting(call, "numpyro") as run, Compilations(call, is_the_users=run.free is None):
        if run.free is None:
            run.model = Model("numpyro")
            if jax.config.jax_disable_jit:
                run.model.fallbacks.append(Fallback("jax_disable_jit is on", "interpreter", None))
        chains = Chains(run.fit, mcmc, _Lanes(run, is_mapped).on_stage)
        observer = chains.observer(
            guarded(session, "numpyro.util.fori_collect", chains.take), not has_persistent_cache()
        )
        if observer is None:
            cause = obstacle_to_calling_back(mcmc) or "JAX's persistent cache is on"
            session.remark(f"{cause}, so NumPyro's warm-up and gradients are not told apart")
        loops = _Loops(run.names[BOTH] if observer is None else None)
        run.enter(loops.stage if is_mapped else "initialisation")
        token = _loops.set(loops)
        try:
            with observing(observer) if observer else contextlib.nullcontext(), _numpyro_memory.sampling(run, mcmc):
                yield
                jax.block_until_ready(mcmc.last_state)
        finally:
            _loops.reset(token)
        run.enter("conversion")
        chains.finish(loops.ns or None)
        if observer is not None and not chains.has_reported() and chains.warm_up + mcmc.num_samples:
            raise LookupError("its loop showed no chain")
        # PyMC has NumPyro sample its transformed variables, and gives the real ones afterwards.
        if run.free is None:
            with run.diagnosing():
                chains.diagnose()
        if session.measures and run.model and not chains.is_all_warm_up and getattr(mcmc.sampler, "model", None):
            _numpyro_lines.measure_later(call, mcmc.sampler, mcmc.get_samples(group_by_chain=True), run, run.began_ns)


@around("numpyro.infer.mcmc", "fori_collect", aliases=False)
def _collect(call: Call) -> Iterator[None]:
    import jax

    run, loops = fits.current.get(), _loops.get()
    if run is not None and loops is not None:
        run.forecast.note()
    if run is None or loops is None or run.stage != "initialisation" or is_traced(call.args):
        return
    run.enter(loops.stage)
    before_ns, began_ns = compiling_ns(), _jax_compiling.running_ns()
    yield
    jax.block_until_ready(call.result)
    loops.ns += _jax_compiling.running_ns() - began_ns
    if (compilations := current_compilations.get()) is not None:
        compilations.loops_ns.append(compiling_ns() - before_ns)
    run.enter("initialisation")
