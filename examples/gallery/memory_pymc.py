"""Log-likelihoods of many points, for every draw. With the argument `mended`, they are for every tenth."""

import resource
import sys

import numpy as np
import pymc as pm

# This stands for a small machine.
resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))

with pm.Model():
    level = pm.Normal("level")
    pm.Normal("y", level, observed=np.random.default_rng(0).normal(size=200_000))
    idata = pm.sample(chains=4, random_seed=0, progressbar=False, quiet=True)
    draws = idata.sel(draw=slice(None, None, 10)) if "mended" in sys.argv else idata
    pm.compute_log_likelihood(draws, progressbar=False)
