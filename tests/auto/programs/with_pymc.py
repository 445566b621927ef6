"""with_pymc.py OPTIONS: samples with these options, in JSON, and prints what PyMC and ArviZ say of the run."""

import json
import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import arviz
import numpy
import pymc

random = numpy.random.default_rng(0)
x = random.normal(size=(20_000, 5))
y = x @ numpy.arange(5) + random.normal(size=len(x))

if __name__ == "__main__":
    with pymc.Model():
        slopes = pymc.Normal("slopes", 0, 10, shape=5)
        noise = pymc.HalfNormal("noise", 2)
        pymc.Normal("y", x @ slopes, noise, observed=y)
        options = {"chains": 2, "cores": 1, "random_seed": 1, "discard_tuned_samples": False, **json.loads(sys.argv[1])}
        result = pymc.sample(**options)
        pymc.sample_prior_predictive(20)

    statistics = [result[group] for group in ["warmup_sample_stats", "sample_stats"] if hasattr(result, group)]
    facts = {
        "draws": result.posterior["slopes"].values.tobytes().hex(),
        "seconds": result.posterior.attrs["sampling_time"],
        "gradients": sum(int(group["n_steps"].sum()) for group in statistics),
        "divergences": int(result.sample_stats["diverging"].sum()),
        "ess_bulk": min(float(it.min()) for it in arviz.ess(result).data_vars.values()),
        "r_hat": max(float(it.max()) for it in arviz.rhat(result).data_vars.values()),
    }
    with open("facts.json", "w") as file:
        json.dump(facts, file)
