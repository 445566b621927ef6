"""nutpie, alone or for PyMC."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator
from typing import Any

from ... import _nutpie, _posterior
from ..._native import expect_helper_threads, monotonic_ns
from .. import fits
from ..fits import BOTH, PYMC_NAMES, SAMPLING, WARM_UP, Run, fitting
from ..hooks import Call, around, guarded, on_load, timed
from ..model import Model
from ..timed import Timed, compiling_ns

timed("compilation", "nutpie", "compile_stan_model")

#: The models that the program has compiled itself, by their compiled function, which `with_data` passes on.
_models: weakref.WeakKeyDictionary[Any, Model] = weakref.WeakKeyDictionary()
#: PyMC's own model for each compiled function, while the program has that.
_pymc_models: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()


@around("nutpie", "compile_pymc_model")
def _compile(call: Call) -> Iterator[None]:
    from . import _pymc_model

    before_ns = compiling_ns()
    with Timed("compilation"):
        yield
    model, function = call.argument("model"), _function_of(call.result)
    if function:
        _pymc_models[function] = weakref.ref(model)
    if (run := fits.current.get()) is not None:
        run.mode = (call.argument("backend") or "numba").upper()
    else:
        _pymc_model.note_compilation(call.session, model, compiling_ns() - before_ns)
        if function:
            _models[function] = _pymc_model.describe(model, uses_default_linker=False)


def _function_of(compiled: Any) -> Any:
    return getattr(compiled, "compiled_logp_func", None)


def _foresee(call: Call, run: Run) -> None:
    from ._pymc_memory import foresee_nutpie

    function = _function_of(call.argument("compiled_model"))
    model = _pymc_models.get(function) if function else None
    foresee_nutpie(run, call, model and model())


@on_load("nutpie")
def _expect_threads(_: Any) -> None:
    expect_helper_threads()


@around("nutpie", "sample")
def _sample(call: Call) -> Iterator[None]:
    if not call.argument("blocking"):
        return call.session.remark("nutpie's chains are not recorded with blocking=False")
    with fitting(call, "nutpie", PYMC_NAMES) as run:
        guarded(call.session, "nutpie.CompiledModel.shapes", _foresee)(call, run)
        draws = yield from (_by_chain if _nutpie.reports_progress(call.function) else _as_a_whole)(call, run)
        if not call.argument("return_raw_trace"):
            with run.diagnosing():
                free = run.free or int(call.argument("compiled_model").n_dim)
                _nutpie.take_result(run.fit, call.result, draws, free)
                if function := _function_of(call.argument("compiled_model")):
                    run.model = _models.get(function)
            if call.session.measures and function and not run.free:
                _measure_later(call, run, _pymc_models[function]())
            run.enter("conversion" if run.free else None)


def _measure_later(call: Call, run: Run, model: Any) -> None:
    from . import _pymc_lines

    if model is not None:
        _pymc_lines.measure_later(call, model, "NUMBA", run, run.began_ns)


def _by_chain(call: Call, run: Run) -> Generator[None, None, int | None]:
    """Returns how many draws every chain has."""
    session, progress = call.session, _nutpie.Progress(run.fit, call.kwargs)
    call.kwargs.update(progress.options(guarded(session, "nutpie.ChainProgress", progress.take)))
    run.enter(None)
    called_ns = monotonic_ns()
    try:
        yield
    finally:
        progress.record_start(session.phase("chain initialisation"), called_ns)
        progress.record(session.phase(run.names[WARM_UP]), session.phase(run.names[SAMPLING]))
    return progress.kept_draws()


def _as_a_whole(call: Call, run: Run) -> Generator[None, None, int | None]:
    call.session.remark("this nutpie does not report on its chains, so they are timed as one; 0.16.11 does")
    run.enter(run.names[BOTH])
    began_ns = monotonic_ns()
    yield
    if not call.argument("return_raw_trace"):
        _posterior.add_whole_chains(run.fit, call.result, (monotonic_ns() - began_ns) / 1e9)
    return None


@around("nutpie.sample", "_BackgroundSampler._extract")
def _extract(_: Call) -> Iterator[None]:
    if run := fits.current.get():
        run.enter("conversion")
    yield
