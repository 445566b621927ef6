"""A chain on each core, each with many threads for its matrices. With the argument `mended`, each has one."""

import os
import sys

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
x = random.normal(size=(1500, 400)) / 20
y = x @ random.normal(size=400) + random.normal(size=1500)
cores = len(os.sched_getaffinity(0))

with pm.Model():
    pm.Normal("y", x @ pm.Normal("slopes", shape=400), 1, observed=y)
    pm.sample(
        400,
        tune=200,
        chains=cores,
        cores=cores,
        blas_cores=cores if "mended" in sys.argv else cores * cores,
        nuts_sampler="pymc",
        random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)),
        progressbar=False,
        quiet=True,
    )
