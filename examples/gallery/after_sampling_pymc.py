"""Predictions on a fine grid, from every draw. With the argument `mended`, they are from every tenth."""

import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
x = random.normal(size=100)

with pm.Model():
    level, slope = pm.Normal("level"), pm.Normal("slope")
    pm.Poisson("y", pm.math.exp(level + slope * x), observed=random.poisson(np.exp(1 + x / 2)))
    idata = pm.sample(chains=4, random_seed=0, progressbar=False, quiet=True)
    grid = pm.NegativeBinomial("grid", pm.math.exp(level + slope * np.linspace(-2, 2, 20_000)), 5)
    pm.Deterministic("total", grid.sum())
    draws = idata.sel(draw=slice(None, None, 10)) if "mended" in sys.argv else idata
    pm.sample_posterior_predictive(draws, var_names=["total"], progressbar=False)
