"""NumPyro: `ppamltracer.numpyro.run(tracer, mcmc, key, *args)` in place of `mcmc.run(key, *args)`."""

from __future__ import annotations

from typing import Any

from ._tracer import Tracer
from .jax import _run


def run(tracer: Tracer, mcmc: Any, rng_key: Any, /, *args: Any, **kwargs: Any) -> None:
    """Runs a `numpyro.infer.MCMC`, recording "warm-up" and "sampling" with "compilation" nested in each.

    Its iterations run inside compiled code, so each phase is one call, with `iterations` and `chains` as values.
    """

    def warm_up() -> Any:
        mcmc.warmup(rng_key, *args, **kwargs)
        return mcmc.post_warmup_state

    def sample() -> Any:
        mcmc.run(rng_key, *args, **kwargs)
        return mcmc.last_state, mcmc.get_samples(group_by_chain=True)

    def values(iterations: int) -> dict[str, int]:
        return {"iterations": iterations, "chains": mcmc.num_chains}

    earlier_state = mcmc.post_warmup_state
    try:
        if earlier_state is None and mcmc.num_warmup > 0:
            rng_key = _run(tracer.create_phase("warm-up"), warm_up, values(mcmc.num_warmup)).rng_key
        _run(tracer.create_phase("sampling"), sample, values(mcmc.num_samples))
    finally:
        # As after a plain run, the next one warms up again.
        mcmc.post_warmup_state = earlier_state
