"""Ten variables, one of which has a hundred times the data of the others. It is then given less, to predict."""

import json
import time

began = time.perf_counter()

import numpy  # noqa: E402
import pymc  # noqa: E402

data = numpy.random.default_rng(0).normal(size=50_000)
with pymc.Model():
    centre = pymc.Normal("centre")
    for number in range(4):
        pymc.StudentT(f"early {number}", nu=4, mu=centre, observed=data[:500] + number)
    pymc.StudentT("dear", nu=4, mu=centre, observed=pymc.Data("data", data))
    for number in range(4):
        pymc.StudentT(f"late {number}", nu=4, mu=centre, observed=data[:500] - number)
    pymc.sample(50, tune=50, chains=1, nuts_sampler="pymc")
    pymc.set_data({"data": data[:3]})

with open("facts.json", "w") as file:
    json.dump({"seconds": time.perf_counter() - began}, file)
