"""Four long chains, one after another. With the argument `mended`, they run side by side."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
x = random.normal(size=(6000, 5))
y = random.poisson(np.exp(0.2 * x.sum(axis=1)))

with pm.Model():
    pm.Poisson("y", pm.math.exp(x @ pm.Normal("slopes", shape=5)), observed=y)
    cores, seed = 4 if "mended" in sys.argv else 1, int(os.environ.get("PPAMLTRACER_ROUND", 0))
    pm.sample(6000, chains=4, cores=cores, random_seed=seed, progressbar=False, quiet=True)
