"""samplers.py LIBRARY ROUNDS: prints by how many percent automatic tracing slows sampling, in each round.

The traced and the plain runs take turns in one process, with the same seed. The model is a regression on 2,000 points.
"""

from __future__ import annotations

import logging
import sys
import time
from typing import Any, Callable

import numpy
import ppamltracer

random = numpy.random.default_rng(0)
x = random.normal(size=(2000, 5))
y = x @ numpy.arange(5) + random.normal(size=len(x))
#: It samples, and returns the seconds that took, without compiling.
Sampler = Callable[[], float]


def with_pymc(sampler: str, draws: int) -> Sampler:
    import pymc

    logging.disable(logging.WARNING)
    with pymc.Model() as model:
        pymc.Normal("y", x @ pymc.Normal("slopes", 0, 10, shape=5), pymc.HalfNormal("noise", 2), observed=y)
    options = {"model": model, "chains": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
    if sampler == "pymc":
        return lambda: pymc.sample(draws, tune=100, nuts_sampler="pymc", **options).posterior.attrs["sampling_time"]
    import nutpie

    compiled = nutpie.compile_pymc_model(model)
    return clocked(lambda: nutpie.sample(compiled, draws=draws, tune=100, chains=1, seed=1, progress_bar=False))


def clocked(work: Callable[[], object]) -> Sampler:
    def sample() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return sample


def without_compiling(work: Callable[[], object]) -> Sampler:
    """The longest stretch in which JAX ends no compilation."""
    import jax

    ends = [0.0]
    jax.monitoring.register_event_duration_secs_listener(lambda *_, **__: ends.append(time.perf_counter()))

    def sample() -> float:
        began = time.perf_counter()
        jax.block_until_ready(work())
        moments = [began, *(end for end in ends if end > began), time.perf_counter()]
        return max(later - earlier for earlier, later in zip(moments, moments[1:]))

    return sample


def with_numpyro(has_bar: bool, draws: int) -> Sampler:
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model() -> None:
        slopes = numpyro.sample("slopes", distributions.Normal(0, 10).expand([5]))
        numpyro.sample(
            "y", distributions.Normal(x @ slopes, numpyro.sample("noise", distributions.HalfNormal(2))), obs=y
        )

    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=100, num_samples=draws, progress_bar=has_bar)

    def work() -> Any:
        mcmc.run(jax.random.PRNGKey(0))
        return mcmc.last_state

    return without_compiling(work)


def with_emcee() -> Sampler:
    import emcee

    def work() -> None:
        numpy.random.seed(0)
        sampler = emcee.EnsembleSampler(16, 5, lambda slopes: -0.5 * numpy.sum((y - x @ slopes) ** 2))
        sampler.run_mcmc(numpy.random.normal(size=(16, 5)), 2000)
        kept.append(sampler)

    kept: list[object] = []
    return clocked(work)


SAMPLERS: dict[str, Callable[[], Sampler]] = {
    "PyMC's NUTS": lambda: with_pymc("pymc", 500),
    "nutpie": lambda: with_pymc("nutpie", 5000),
    "NumPyro with its bar": lambda: with_numpyro(True, 3000),
    "NumPyro without": lambda: with_numpyro(False, 40_000),
    "emcee": with_emcee,
}

if __name__ == "__main__":
    sample = SAMPLERS[sys.argv[1]]()
    sample()
    for number in range(int(sys.argv[2])):
        before = sample() if number % 2 else None
        with ppamltracer.auto("trace"):
            traced = sample()
        print(100 * (traced / (before or sample()) - 1))
