"""PyMC with BlackJAX, whose parallel chains each run as one compiled program."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator
from typing import Any

from ... import _auto_state, _jax_compiling
from ..._jax_values import can_call_back, has_persistent_cache
from ..._native import Chain, monotonic_ns
from ..._replace import replaced
from .. import fits
from ..fits import BOTH, SAMPLING, WARM_UP, fitting
from ..hooks import Call, around, guarded

#: For each chain's key, when its tuning and its drawing ended.
_ends: contextvars.ContextVar[dict[bytes, list[int]] | None] = contextvars.ContextVar("ppamltracer.ends", default=None)


@around("pymc.sampling.jax", "_sample_blackjax_nuts")
def _sample(call: Call) -> Iterator[None]:
    import jax
    import numpy

    if fits.current.get() is None:
        return
    count, tune, draws = (call.argument(name) for name in ["chains", "tune", "draws"])
    are_timed = call.argument("chain_method") == "parallel" and can_call_back() and not has_persistent_cache()
    with fitting(call, "blackjax") as run:
        chains = run.fit.add_chains(count, warm_up=tune, draws=draws, in_step=not are_timed)
        for chain in chains:
            chain.start()
        run.enter(None if are_timed else run.names[BOTH])
        ends: dict[bytes, list[int]] = {}
        token, began_ns = _ends.set(ends if are_timed else None), _jax_compiling.running_ns()
        try:
            yield
        finally:
            _ends.reset(token)
        statistics = jax.tree.map(numpy.asarray, jax.block_until_ready(call.result[:2])[1])
        jax.effects_barrier()
        seconds, compiled_ns = (_jax_compiling.running_ns() - began_ns) / 1e9, _auto_state.compiled_ns
        run.enter("conversion")
        keys: Any = (
            numpy.asarray(jax.random.split(jax.random.PRNGKey(call.argument("random_seed")), count))
            if are_timed
            else []
        )
        for number, chain in enumerate(chains):
            own = {name: figures[number] for name, figures in statistics.items()}
            if not are_timed:
                chain.advance(tune + draws, divergences=own["diverging"].sum(), seconds=seconds)
            else:
                warm_ns, done_ns = ends[keys[number].tobytes()]
                _report_stages(chain, tune, own, (warm_ns - compiled_ns) / 1e9, (done_ns - warm_ns) / 1e9)
                for stage, start_ns, end_ns in [(WARM_UP, compiled_ns, warm_ns), (SAMPLING, warm_ns, done_ns)]:
                    call.session.phase(run.names[stage])._record_between(start_ns, end_ns, f"chain {number}")
            chain.add_energies(own["energy"].tolist())


def _report_stages(chain: Chain, tune: int, statistics: dict[str, Any], tuning: float, drawing: float) -> None:
    """PyMC has BlackJAX drop its statistics of tuning."""
    chain.advance(tune, seconds=max(tuning, 0))
    steps, diverging = statistics["n_steps"], statistics["diverging"]
    chain.advance(len(steps), gradients=steps.sum(), divergences=diverging.sum(), seconds=drawing)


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
        ends.setdefault(numpy.asarray(key).tobytes(), []).append(monotonic_ns())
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
