"""in_pymc.py MODEL sample [OPTIONS] | time. Each model has a planted line, with what would take its work away.

An ODE has two lines, the solver's and the equation's, and neither can go without the other.
"""

import json
import sys
import timeit

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

random = np.random.default_rng(0)


def background():
    """So that the planted line is not all of the time."""
    pm.StudentT("other", nu=4, mu=pm.Normal("centre"), observed=random.normal(size=4000))


def gaussian_process():
    x = np.linspace(0, 1, 150)
    length = pm.Gamma("length", 2, 10)
    kernel = pt.exp(-((x[:, None] - x) ** 2) / length**2) + 1e-4 * np.eye(150)
    root = pt.linalg.cholesky(kernel)  # planted: root = kernel
    curve = root @ pm.Normal("z", shape=150)
    pm.Normal("y", curve, 0.3, observed=np.sin(6 * x))


def scan():
    weights, decay = random.normal(size=(100, 100)) / 20, pm.Beta("decay", 2, 2)

    def step(state, decay):
        mixed = pt.dot(weights, state)  # planted: mixed = state
        return decay * mixed + 0.1

    states = pytensor.scan(step, outputs_info=pt.zeros(100), non_sequences=decay, n_steps=200, return_updates=False)
    pm.Normal("y", states[:, 0], 1, observed=random.normal(size=200))


def ode():
    rate = pm.LogNormal("rate")

    def euler(state, rate):
        return state + 0.01 * (rate * pt.sin(state[::-1]) - state)  # planted: return state

    path = pytensor.scan(euler, None, pt.ones(2), rate, n_steps=2000, return_updates=False)  # goes too
    pm.Normal("prey", path[::200, 0], 1, observed=random.normal(size=10))
    pm.Normal("predators", path[::200, 1], 1, observed=random.normal(size=10))


def mixture():
    data = random.normal(size=5000)
    w, mu = pm.Dirichlet("w", np.ones(4)), pm.Normal("mu", shape=4)
    pm.NormalMixture("y", w=w, mu=mu, sigma=1, observed=data)  # planted: pass


def regression():
    design, slopes = random.normal(size=(10_000, 100)), pm.Normal("slopes", shape=100)
    mean = design @ slopes  # planted: mean = design[:, 0].copy() * slopes[0]
    pm.Normal("y", mean, 1, observed=random.normal(size=10_000))


with pm.Model() as model:
    background()
    globals()[sys.argv[1]]()
    if sys.argv[2] == "sample":
        options = json.loads(sys.argv[3]) if sys.argv[3:] else {}
        options["nuts"] = {"max_tree_depth" if options.get("nuts_sampler") == "numpyro" else "max_treedepth": 3}
        pm.sample(20, tune=20, chains=1, random_seed=1, progressbar=False, compute_convergence_checks=False, **options)
    else:
        function = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function
        point = np.concatenate([np.ravel(value) for value in model.initial_point().values()]) + 0.1
        print(min(timeit.repeat(lambda: function(point), number=20, repeat=40)) / 20)
