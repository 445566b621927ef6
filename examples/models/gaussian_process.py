"""A Gaussian process on 300 points, for `ppamltracer run --auto=lines`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

x = np.linspace(0, 1, 300)
y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 300)

with pm.Model():
    length = pm.Gamma("length", 10, 30)
    kernel = pt.exp(-((x[:, None] - x) ** 2) / (2 * length**2))
    root = pt.linalg.cholesky(kernel + 0.1 * np.eye(300))
    pm.MvNormal("y", mu=0, chol=root, observed=y)
    pm.sample(500, tune=200, chains=2, random_seed=1, progressbar=False)
