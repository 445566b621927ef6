"""40 groups with 100 observations each, non-centred out of habit. With the argument `mended`, they are centred."""

import os
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

random = np.random.default_rng(0)
group = np.repeat(np.arange(40), 100)
y = random.normal(size=40)[group] + random.normal(size=group.size)


def model():
    mean = numpyro.sample("mean", dist.Normal())
    spread = numpyro.sample("spread", dist.HalfNormal())
    if "mended" in sys.argv:
        effects = numpyro.sample("effects", dist.Normal(mean, spread).expand([40]))
    else:
        effects = mean + spread * numpyro.sample("effects_raw", dist.Normal().expand([40]))
    numpyro.sample("y", dist.Normal(effects[group], 1), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=2, chain_method="vectorized", progress_bar=False)
mcmc.run(jax.random.key(int(os.environ.get("PPAMLTRACER_ROUND", 0))))
