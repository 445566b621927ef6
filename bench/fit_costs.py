"""fit_costs.py CASE: prints what recording a fit costs, with a clock around our own code in the real sampler's loop."""

from __future__ import annotations

import logging
import resource
import sys
import time
from typing import Any, Callable

import numpy
import ppamltracer
from samplers import x, y

ROUNDS = 5


def pymc_iteration() -> list[float]:
    """Microseconds for our callback, and for the record that PyMC makes only for a callback."""
    import pymc
    from pymc.sampling import mcmc

    logging.disable(logging.WARNING)
    times: list[int] = []
    run_chain = mcmc._sample

    def timed_chain(*, callback: Callable[..., None], **options: Any) -> None:
        def timed(trace: Any, draw: Any) -> None:
            began = time.perf_counter_ns()
            callback(trace=trace, draw=mcmc.Draw(*draw))
            times.append(time.perf_counter_ns() - began)

        run_chain(callback=timed, **options)

    mcmc._sample = timed_chain
    means = []
    with pymc.Model():
        pymc.Normal("y", x @ pymc.Normal("slopes", 0, 10, shape=5), pymc.HalfNormal("noise", 2), observed=y)
        for _ in range(ROUNDS):
            with ppamltracer.auto("trace"):
                pymc.sample(3000, tune=500, chains=1, nuts_sampler="pymc", progressbar=False)
            # The first iteration ends the initialisation, and creates the chain's stream.
            means.append(numpy.mean(times[1:]) / 1e3)
            times.clear()
    return [float(numpy.median(means))]


def emcee_call() -> list[float]:
    """Microseconds between emcee's call and the function, beyond those without us."""
    import emcee

    def around_ns() -> float:
        outer, inner = list[int](), list[int]()

        def timed(function: Callable[[Any], Any], times: list[int]) -> Callable[[Any], Any]:
            def call(slopes: Any) -> Any:
                began = time.perf_counter_ns()
                result = function(slopes)
                times.append(time.perf_counter_ns() - began)
                return result

            return call

        sampler = emcee.EnsembleSampler(16, 5, timed(lambda slopes: -0.5 * numpy.sum((y - x @ slopes) ** 2), inner))
        sampler.log_prob_fn = timed(sampler.log_prob_fn, outer)
        sampler.run_mcmc(numpy.random.normal(size=(16, 5)), 2000)
        return float(numpy.mean(numpy.subtract(outer, inner)[1:]))

    # The hooks stay in place after the first block, so the plain rounds come first.
    plain = numpy.median([around_ns() for _ in range(ROUNDS)])
    with ppamltracer.auto("trace"):
        traced = numpy.median([around_ns() for _ in range(ROUNDS)])
    return [float(traced - plain) / 1e3]


def diagnosing() -> list[float]:
    """Our seconds, the megabytes that we add to the process's peak, and ArviZ's seconds."""
    draws = numpy.random.default_rng(0).standard_normal((4, 1000, 10_000))
    for draw in range(1, 1000):
        draws[:, draw] += 0.5 * draws[:, draw - 1]
    with ppamltracer.Tracer("trace") as tracer, tracer.begin_fit(chains=4) as fit:
        peak_kib, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        fit.add_draws("x", draws)
        ours = time.perf_counter() - began
        added_mb = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kib) * 1024 / 1e6

    import arviz
    import xarray

    posterior = xarray.Dataset({"x": (["chain", "draw", "element"], draws)})
    began = time.perf_counter()
    arviz.ess(posterior), arviz.ess(posterior, method="tail", prob=(0.05, 0.95)), arviz.rhat(posterior)
    return [ours, added_mb, time.perf_counter() - began]


if __name__ == "__main__":
    print(*{"pymc": pymc_iteration, "emcee": emcee_call, "diagnosing": diagnosing}[sys.argv[1]](), sep="\n")
