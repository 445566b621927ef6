"""A model with the user's own functions, which is built before the tracing begins, as in a notebook."""

import numpy as np
import ppamltracer
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op


class Doubling(Op):
    def make_node(self, value):
        return Apply(self, [value], [value.type()])

    def perform(self, node, inputs, outputs):
        sum(range(10_000))
        outputs[0][0] = np.asarray(2 * inputs[0])

    def grad(self, inputs, slopes):
        return [2 * slopes[0]]


def density(value, centre):
    distance = pt.log1p(pt.exp(pt.sin(value - centre)))  # in a density
    return -distance


with pm.Model():
    centre = pm.Normal("centre")
    twice = Doubling()(centre)  # in Python
    pm.CustomDist("y", twice, logp=density, observed=np.linspace(0, 1, 5000))
    with ppamltracer.auto(lines=True):
        pm.sample(20, tune=20, chains=1, nuts_sampler="pymc", progressbar=False, compute_convergence_checks=False)
