"""85 groups that hardly differ, with three observations each. With the argument `mended`, they are non-centred."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
group = np.repeat(np.arange(85), 3)
y = random.normal(1, 0.1, 85)[group] + random.normal(size=group.size)

with pm.Model():
    mu_b = pm.Normal("mu_b", 0, 5)
    sd_b = pm.HalfNormal("sd_b", 1)
    if "mended" in sys.argv:
        b = pm.Deterministic("b", mu_b + sd_b * pm.Normal("b_raw", shape=85))
    else:
        b = pm.Normal("b", mu_b, sd_b, shape=85)
    pm.Normal("y", b[group], pm.HalfNormal("noise", 1), observed=y)
    pm.sample(chains=4, random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)), progressbar=False, quiet=True)
