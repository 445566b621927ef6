"""A level that drifts slowly. With the argument `mended`, its steps are non-centred."""

import os
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

y = np.random.default_rng(0).normal(size=60)


def model():
    drift = numpyro.sample("drift", dist.HalfNormal(0.5))
    steps = numpyro.sample("steps", dist.Normal(0, drift).expand([60]))
    numpyro.sample("y", dist.Normal(steps.cumsum(), 1), obs=y)


if "mended" in sys.argv:
    model = numpyro.handlers.reparam(model, {"steps": numpyro.infer.reparam.LocScaleReparam(0)})
mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=2000, num_chains=2, chain_method="vectorized", progress_bar=False)
mcmc.run(jax.random.key(int(os.environ.get("PPAMLTRACER_ROUND", 0))))
