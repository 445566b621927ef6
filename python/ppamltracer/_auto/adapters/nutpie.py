"""nutpie, alone or for PyMC."""

from __future__ import annotations

import builtins
import time
from collections.abc import Iterator

from ..._nutpie import Progress, reports_progress
from .. import fits
from ..fits import BOTH, PYMC_NAMES, SAMPLING, WARM_UP, Fit, fitting, posterior_of
from ..hooks import Call, around, guarded, timed

timed("compilation", "nutpie", "compile_pymc_model", "compile_stan_model")


@around("nutpie", "sample")
def _sample(call: Call) -> Iterator[None]:
    session = call.session
    if not call.argument("blocking"):
        return session.remark("nutpie's chains are not recorded with blocking=False")
    with fitting(session, PYMC_NAMES) as fit:
        yield from (_by_chain if reports_progress(call.function) else _as_a_whole)(call, fit)
        if not call.argument("return_raw_trace"):
            fit.draws = posterior_of(call.result)


def _by_chain(call: Call, fit: Fit) -> Iterator[None]:
    session, progress = call.session, Progress(call.kwargs)
    options = progress.options(guarded(session, "nutpie.ChainProgress", progress.take))
    # It would redraw its progress bar in the notebook as often.
    if hasattr(builtins, "get_ipython") and call.argument("progress_bar"):
        del options["progress_rate"]
    call.kwargs.update(options)
    fit.enter(None)
    called = time.perf_counter()
    try:
        yield
    finally:
        progress.record_start(session.phase("chain initialisation"), called)
        progress.record(session.phase(fit.names[WARM_UP]), session.phase(fit.names[SAMPLING]))
    for chain in progress.chains.values():
        fit.seconds[BOTH] += chain.last.seconds
        fit.count_gradients(BOTH, chain.latest.total_num_steps)
        fit.count_divergences(chain.latest.divergences)


def _as_a_whole(call: Call, fit: Fit) -> Iterator[None]:
    call.session.remark("this nutpie does not report on its chains, so they are timed as one; 0.16.11 does")
    fit.enter(fit.names[BOTH])
    yield
    if not call.argument("return_raw_trace"):
        fit.count_divergences(call.result["sample_stats"]["diverging"].values.sum())
        for group in ["warmup_sample_stats", "sample_stats"] if call.argument("save_warmup") else []:
            fit.count_gradients(BOTH, call.result[group]["n_steps"].values.sum())


@around("nutpie.sample", "_BackgroundSampler._extract")
def _extract(_: Call) -> Iterator[None]:
    if fit := fits.current.get():
        fit.enter("conversion")
    yield
