"""PyMC with BlackJAX, whose parallel chains each run as one compiled program."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Iterator
from typing import Any

from ... import _auto_state
from ..._pymc_steps import replaced
from .. import fits
from ..fits import SAMPLING, WARM_UP
from ..hooks import Call, around, guarded
from ._jax_values import may_call_back

#: For each chain's key, when its tuning and its drawing ended.
_ends: contextvars.ContextVar[dict[bytes, list[float]] | None] = contextvars.ContextVar(
    "ppamltracer.ends", default=None
)


@around("pymc.sampling.jax", "_sample_blackjax_nuts")
def _sample(call: Call) -> Iterator[None]:
    import jax
    import numpy

    if (fit := fits.current.get()) is None:
        return
    fit.enter(None)
    fit.times_its_chains = call.argument("chain_method") == "parallel" and may_call_back()
    ends: dict[bytes, list[float]] = {}
    token = _ends.set(ends if fit.times_its_chains else None)
    try:
        yield
    finally:
        _ends.reset(token)
    _, statistics = jax.block_until_ready(call.result[:2])
    jax.effects_barrier()
    began = _auto_state.compiled_at
    fit.enter("conversion")
    fit.divergences = int(numpy.asarray(statistics["diverging"]).sum())
    if fit.times_its_chains or fit.seconds[SAMPLING]:
        fit.gradients[SAMPLING] = int(numpy.asarray(statistics["n_steps"]).sum())
    keys = numpy.asarray(jax.random.split(jax.random.PRNGKey(call.argument("random_seed")), call.argument("chains")))
    for number, key in enumerate(keys if fit.times_its_chains else []):
        warm, done = ends[key.tobytes()]
        for stage, start, end in [(WARM_UP, began, warm), (SAMPLING, warm, done)]:
            call.session.phase(fit.names[stage]).record(start, end, lane=f"chain {number}")
            fit.seconds[stage] += end - start


@around("pymc.sampling.jax", "_blackjax_inference_loop")
def _chain(call: Call) -> Iterator[None]:
    import blackjax
    import jax
    import numpy
    from jax.experimental import io_callback

    if (ends := _ends.get()) is None:
        return
    adaptation, key = blackjax.window_adaptation, call.argument("seed")

    def note(key: Any, value: Any) -> Any:
        ends.setdefault(numpy.asarray(key).tobytes(), []).append(time.perf_counter())
        return value

    def passed_through_the_host(value: Any) -> Any:
        """What depends on the result cannot begin before the note is made."""
        return io_callback(note, jax.ShapeDtypeStruct(value.shape, value.dtype), key, value)

    def mark_tuning(result: Any) -> None:
        result.parameters["step_size"] = passed_through_the_host(result.parameters["step_size"])

    def marking_adaptation(*args: Any, **kwargs: Any) -> Any:
        plain = adaptation(*args, **kwargs)

        def run(*args: Any, **kwargs: Any) -> Any:
            result = plain.run(*args, **kwargs)
            guarded(call.session, "blackjax.window_adaptation", mark_tuning)(result[0])
            return result

        return plain._replace(run=run)

    with replaced(blackjax, "window_adaptation", marking_adaptation):
        yield
    passed_through_the_host(call.result[1]["energy"][-1])
