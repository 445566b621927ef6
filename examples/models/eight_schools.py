"""eight_schools.py [centred]: Rubin's eight schools (1981) in PyMC. It has no marks. `bench` gives its seed."""

import os
import sys

import pymc

effects = [28, 8, -3, 7, -1, 1, 18, 12]
errors = [15, 10, 16, 11, 9, 11, 10, 18]

with pymc.Model():
    mean = pymc.Normal("mean", 0, 5)
    spread = pymc.HalfCauchy("spread", 5)
    if "centred" in sys.argv:
        schools = pymc.Normal("schools", mean, spread, shape=8)
    else:
        schools = pymc.Deterministic("schools", mean + spread * pymc.Normal("offsets", shape=8))
    pymc.Normal("effects", schools, errors, observed=effects)
    draws = pymc.sample(chains=4, random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)), progressbar=False)
