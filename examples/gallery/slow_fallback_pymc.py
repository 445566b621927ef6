"""A growth curve that goes through an Op of its own. With the argument `mended`, PyTensor's function does the same."""

import os
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Op
from scipy import stats


class NormalCdf(Op):
    itypes = otypes = (pt.dvector,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = stats.norm.cdf(inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * pt.exp(-(inputs[0] ** 2) / 2) / np.sqrt(2 * np.pi)]


random = np.random.default_rng(0)
dose = random.normal(size=100)
y = stats.norm.cdf(0.3 + dose) + random.normal(0, 0.1, 100)

with pm.Model():
    eta = pm.Normal("offset") + pm.Normal("potency") * dose
    curve = pm.math.invprobit(eta) if "mended" in sys.argv else NormalCdf()(eta)
    pm.Normal("y", curve, 0.1, observed=y)
    pm.sample(chains=4, random_seed=int(os.environ.get("PPAMLTRACER_ROUND", 0)), progressbar=False, quiet=True)
