"""A mixture whose components swap places from chain to chain. With the argument `mended`, they are ordered."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
y = random.normal(size=200) + random.choice([-3, 3], 200)

with pm.Model():
    if "mended" in sys.argv:
        mu = pm.Normal("mu", 0, 5, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    else:
        mu = pm.Normal("mu", 0, 5, shape=2)
    pm.NormalMixture("y", [0.5, 0.5], mu, sigma=1, observed=y)
    pm.sample(chains=12, random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)), progressbar=False, quiet=True)
