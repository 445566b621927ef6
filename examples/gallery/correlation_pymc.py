"""A trend over the years 1990 to 2020. With the argument `mended`, the years are centred."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
year = random.uniform(1990, 2020, 500)
y = 0.05 * (year - 2000) + random.normal(size=500)

with pm.Model():
    level = pm.Normal("level", 0, 200)
    trend = pm.Normal("trend", 0, 1)
    x = year - year.mean() if "mended" in sys.argv else year
    pm.Normal("y", level + trend * x, pm.HalfNormal("noise", 2), observed=y)
    pm.sample(chains=4, random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)), progressbar=False, quiet=True)
