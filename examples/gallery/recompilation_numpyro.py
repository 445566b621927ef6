"""One model for each of six data sets. With the argument `mended`, one compiled sampler serves them all."""

import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def model(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, 5)), 1), obs=y)


shared = MCMC(NUTS(model), num_warmup=200, num_samples=1000, jit_model_args=True)
for y in np.random.default_rng(0).normal(size=(6, 50)):
    mcmc = shared if "mended" in sys.argv else MCMC(NUTS(model), num_warmup=200, num_samples=1000)
    mcmc.run(jax.random.key(0), y)
