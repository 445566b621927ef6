"""change_point.py LIBRARY: a model whose rows are equal only at one change point, and then one whose rows are equal."""

import sys

import numpy as np

counts, groups = np.arange(2000) % 2, np.arange(2000) // 1000


def in_pymc():
    import pymc as pm

    options = {"chains": 1, "nuts": {"max_treedepth": 2}, "compute_convergence_checks": False, "progressbar": False}
    with pm.Model():
        rates, change = pm.Exponential("rates", 1, shape=2), pm.Normal("change", 1000, 10)
        pm.Poisson("y", pm.math.switch(np.arange(2000) < change, rates[0], rates[1]), observed=counts)
        pm.sample(10, tune=10, **options)
    with pm.Model():
        pm.Poisson("y", pm.Exponential("rates", 1, shape=2)[groups], observed=counts)
        pm.sample(10, tune=10, **options)


def in_numpyro():
    import jax
    import numpyro.distributions as dist
    from numpyro import sample
    from numpyro.infer import MCMC, NUTS

    def changing():
        rates, change = sample("rates", dist.Exponential().expand([2])), sample("change", dist.Uniform(0, 2000))
        sample("y", dist.Poisson(jax.numpy.where(jax.numpy.arange(2000) < change, *rates)), obs=counts)

    def grouped():
        sample("y", dist.Poisson(sample("rates", dist.Exponential().expand([2]))[groups]), obs=counts)

    for model in [changing, grouped]:
        MCMC(NUTS(model, max_tree_depth=2), num_warmup=10, num_samples=10, progress_bar=False).run(jax.random.key(0))


{"pymc": in_pymc, "numpyro": in_numpyro}[sys.argv[1]]()
