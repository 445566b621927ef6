"""A model that prints, and whose rows repeat."""

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from numpyro.infer import MCMC, NUTS

random = np.random.default_rng(0)
group, outcome = random.integers(20, size=100_000), random.integers(2, size=100_000)


def model():
    print("the model runs")
    chances = sample("chances", dist.Normal().expand([20]))
    logits = chances[group]
    sample("y", dist.Bernoulli(logits=logits), obs=outcome)


mcmc = MCMC(NUTS(model, max_tree_depth=2), num_warmup=20, num_samples=20, progress_bar=False)
mcmc.run(jax.random.key(0))
print(np.sum(mcmc.get_samples()["chances"]))
