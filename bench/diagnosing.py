"""Diagnoses 4 chains of 1,000 draws of 10,000 parameters, with us and with ArviZ."""

from __future__ import annotations

import resource
import time

import numpy
import ppamltracer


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
    print(*diagnosing(), sep="\n")
