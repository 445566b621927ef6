"""A rate whose proposals are far too wide, and never adapt. With the argument `mended`, NUTS samples it too."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
x = random.normal(size=200)
y = 1 + 0.5 * x + random.normal(size=200)

with pm.Model():
    level = pm.Normal("level", 0, 5)
    rate = pm.Normal("rate", 0, 5)
    pm.Normal("y", level + rate * x, 1, observed=y)
    step = None if "mended" in sys.argv else pm.Metropolis([rate], scaling=1e9, tune_interval=10**6)
    seed = int(os.environ.get("PPAMLTRACER_ROUND", 0))
    pm.sample(chains=2, cores=2, step=step, nuts_sampler="pymc", random_seed=seed, progressbar=False, quiet=True)
