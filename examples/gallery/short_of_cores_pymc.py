"""A chain on each core, each with many threads for its matrices. With the argument `mended`, each has one."""

import os
import sys

if "mended" in sys.argv:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import pymc as pm

random = np.random.default_rng(0)
x = random.normal(size=(1500, 400)) / 20
y = x @ random.normal(size=400) + random.normal(size=1500)
cores, seed = len(os.sched_getaffinity(0)), int(os.environ.get("PPAMLTRACER_ROUND", 0))

with pm.Model():
    pm.Normal("y", x @ pm.Normal("slopes", shape=400), 1, observed=y)
    pm.sample(250, tune=100, chains=cores, cores=cores, nuts_sampler="pymc", random_seed=seed, progressbar=False)
