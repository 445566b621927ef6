"""300,000 trials in 20 groups. With the argument `mended`, each group's are counted once."""

import os
import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

random = np.random.default_rng(0)
group = random.integers(20, size=300_000)
y = random.binomial(1, random.uniform(0.2, 0.8, 20)[group])


def model():
    logits = numpyro.sample("logits", dist.Normal(0, 2).expand([20]))
    if "mended" in sys.argv:
        numpyro.sample("y", dist.Binomial(np.bincount(group), logits=logits), obs=np.bincount(group, y).astype(int))
    else:
        numpyro.sample("y", dist.Bernoulli(logits=logits[group]), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=400, progress_bar=False)
mcmc.run(jax.random.key(int(os.environ.get("PPAMLTRACER_ROUND", 0))))
