"""Ten variables, one of which has a hundred times the data of the others."""

import json
import time

began = time.perf_counter()

import jax  # noqa: E402
import numpy  # noqa: E402
import numpyro  # noqa: E402
from numpyro.distributions import Normal, StudentT  # noqa: E402


def model(data):
    centre = numpyro.sample("centre", Normal())
    for number in range(4):
        numpyro.sample(f"early {number}", StudentT(4, centre), obs=data[:500] + number)
    numpyro.sample("dear", StudentT(4, centre), obs=data)
    for number in range(4):
        numpyro.sample(f"late {number}", StudentT(4, centre), obs=data[:500] - number)


mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=50, num_samples=50)
mcmc.run(jax.random.PRNGKey(0), numpy.random.default_rng(0).normal(size=50_000))

with open("facts.json", "w") as file:
    json.dump({"seconds": time.perf_counter() - began}, file)
