"""in_pymc.py MODEL SEED…: fits one of these models once for each seed, with new data each time.

A model may return options for the sampler. `test_corpus.py` says what should be found in each.
"""

import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py


def grouped(random, groups, each, spread):
    group = np.repeat(np.arange(groups), each)
    return group, spread * random.normal(size=groups)[group] + random.normal(size=group.size)


def eight_schools(random):
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def group_level_predictor(random):
    group, y = grouped(random, 70, 4, 0.1)
    uranium = random.normal(size=70)
    a = pm.Normal("a", pm.Normal("g0") + pm.Normal("g1") * uranium, pm.Exponential("sd_a", 1), shape=70)
    pm.Normal("y", a[group], pm.Exponential("noise", 1), observed=y + uranium[group])


def varying_slopes(random):
    group, y = grouped(random, 30, 20, 1.5)
    x = random.normal(size=group.size)
    a = pm.Normal("a", pm.Normal("mu_a"), pm.HalfNormal("sd_a", 2), shape=30)
    b = pm.Normal("b", pm.Normal("mu_b"), pm.HalfNormal("sd_b"), shape=30)
    pm.Normal("y", a[group] + b[group] * x, 1, observed=y + x)


def random_walk(random):
    walk = pm.GaussianRandomWalk("walk", sigma=pm.HalfNormal("drift", 0.3), init_dist=pm.Normal.dist(), shape=80)
    pm.Normal("y", walk, 1, observed=random.normal(size=80))


def by_precision(random):
    group, y = grouped(random, 40, 2, 0.05)
    effects = pm.Normal("effects", 0, tau=pm.Gamma("precision", 0.5, 0.001), shape=40)
    pm.Normal("y", effects[group], 1, observed=y)


def uncentred_among_many(random):
    x = random.normal(size=(400, 6))
    y = random.binomial(1, 1 / (1 + np.exp(-x[:, 0] - x[:, 3])))
    x[:, 3] += 120
    pm.Bernoulli("y", logit_p=pm.Normal("alpha", 0, 200) + x @ pm.Normal("beta", 0, 2, shape=6), observed=y)


def uncentred_with_groups(random):
    group, y = grouped(random, 12, 30, 1)
    age = pm.Data("age", random.normal(60, 1.5, group.size))
    pm.Normal("y", pm.Normal("a", 0, 100, shape=12)[group] + pm.Normal("b") * age, pm.HalfNormal("s"), observed=y)


def needless_non_centring(random):
    group, y = grouped(random, 25, 200, 1)
    effects = pm.Normal("mu") + pm.HalfNormal("sd") * pm.Normal("z", shape=25)
    pm.Normal("y", effects[group], pm.HalfNormal("noise"), observed=y)


def two_intercepts(random):
    pm.Normal("y", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10), pm.HalfNormal("s"), observed=random.normal(size=200))


def intercept_and_levels(random):
    group, y = grouped(random, 6, 80, 1)
    pm.Normal("y", pm.Normal("grand", 0, 10) + pm.Normal("levels", 0, 10, shape=6)[group], 1, observed=y)


def two_legs(random):
    left = random.normal(size=200)
    right = 2.54 * (left + random.normal(0, 0.01, 200))
    mean = pm.Normal("b_left", 0, 10) * left + pm.Normal("b_right", 0, 10) * right
    pm.Normal("y", mean, pm.HalfNormal("s"), observed=left + random.normal(size=200))


def product(random):
    x = random.normal(size=300)
    slope = pm.LogNormal("gain") * pm.HalfNormal("efficiency", 3)
    pm.Normal("y", slope * x, 0.3, observed=2 * x + random.normal(0, 0.3, 300))


def few_draws(random):
    x = random.normal(size=100)
    pm.Normal("y", pm.Normal("a") + pm.Normal("b") * x, 1, observed=x + random.normal(size=100))
    return {"step": pm.Metropolis(), "draws": 250, "cores": 1}


def black_box(random):
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dvector])
    def decay(rate):
        return np.exp(-rate * np.linspace(0, 2, 50))

    pm.Normal("y", decay(pm.HalfNormal("rate", 2)), 0.1, observed=np.exp(-np.linspace(0, 2, 50)))
    return {"draws": 2000, "cores": 1}


def sound_regression(random):
    x = random.normal(size=(300, 5))
    mean = pm.Normal("a") + x @ pm.Normal("b", shape=5)
    pm.Normal("y", mean, pm.HalfNormal("s"), observed=x.sum(axis=1) + random.normal(size=300))


def sound_small_regression(random):
    x = random.normal(size=(14, 8))
    pm.Normal("y", x @ pm.Normal("b", 0, 10, shape=8), pm.HalfNormal("s", 3), observed=random.normal(size=14))


def sound_strong_data(random):
    group, y = grouped(random, 40, 100, 1)
    effects = pm.Normal("effects", pm.Normal("mu"), pm.HalfNormal("sd"), shape=40)
    pm.Normal("y", effects[group], pm.HalfNormal("noise"), observed=y)


def sound_middling_data(random):
    group, y = grouped(random, 60, 4, 0.8)
    effects = pm.Normal("effects", pm.Normal("mu"), pm.HalfNormal("sd"), shape=60)
    pm.Normal("y", effects[group], pm.HalfNormal("noise"), observed=y)


def sound_non_centred(random):
    group, y = grouped(random, 60, 4, 0.4)
    effects = pm.Normal("mu") + pm.HalfNormal("sd") * pm.Normal("z", shape=60)
    pm.Normal("y", effects[group], pm.HalfNormal("noise"), observed=y)


def sound_5000(random):
    group, y = grouped(random, 5000, 1, 3)
    pm.Normal("y", pm.Normal("effects", pm.Normal("mu"), pm.HalfNormal("sd", 3), shape=5000), 1, observed=y)
    return {"chains": 2, "draws": 500, "tune": 400}


def sound_heavy_tails(random):
    x = random.normal(size=200)
    mean = pm.Cauchy("a", 0, 5) + pm.StudentT("b", 3, mu=0, sigma=2) * x
    pm.StudentT(
        "y", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfCauchy("s", 2), observed=x + random.standard_t(2, 200)
    )
    pm.StudentT("unobserved", 3, shape=3)


def sound_change_point(random):
    counts = np.r_[random.poisson(2, 30), random.poisson(40, 30)]
    rates = pm.Exponential("rates", 0.1, shape=2)
    pm.Poisson("y", pt.where(np.arange(60) < pm.DiscreteUniform("change", 0, 60), rates[0], rates[1]), observed=counts)
    return {"chains": 2, "cores": 1}


def sound_assignments(random):
    y = random.normal(size=20) + np.repeat([-5, 5], 10)
    means = pm.Normal("means", [-5, 5], 1)
    pm.Normal("y", means[pm.Bernoulli("component", 0.5, shape=20)], 1, observed=y)
    return {"chains": 2, "cores": 1, "draws": 500, "tune": 300}


def sound_constrained(random):
    pm.Multinomial("counts", 2000, pm.Dirichlet("shares", np.ones(6)), observed=random.multinomial(2000, [1 / 6] * 6))
    group, y = grouped(random, 8, 50, 1)
    pm.Normal("y", pm.Normal("grand", 0, 10) + pm.ZeroSumNormal("levels", 10, shape=8)[group], 1, observed=y)


def sound_exposure(random):
    exposure, x = random.normal(1000, 20, 200), random.normal(size=200)
    rate = exposure * pm.math.exp(pm.Normal("a", -4, 2) + pm.Normal("b") * x)
    pm.NegativeBinomial("y", rate, pm.Exponential("size", 0.1), observed=random.negative_binomial(8, 0.3, 200))


def sound_ordinal(random):
    x = random.normal(size=300)
    cuts = pm.Normal("cuts", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
    y = np.digitize(x + random.logistic(size=300), [-1, 0, 1])
    pm.OrderedLogistic("y", eta=pm.Normal("b") * x, cutpoints=cuts, observed=y, compute_p=False)


def sound_walk(random):
    walk = pm.GaussianRandomWalk("walk", sigma=pm.HalfNormal("drift", 2), init_dist=pm.Normal.dist(0, 5), shape=80)
    pm.Normal("y", walk, 0.2, observed=random.normal(size=80).cumsum())


def sound_unlike_scales(random):
    income = random.normal(0, 20_000, 300)
    pm.Normal("y", pm.Normal("a") + pm.Normal("b") * income, 1, observed=random.normal(size=300))


def sound_interaction(random):
    x, z = random.normal(size=(2, 300))
    mean = pm.Normal("a", 0, 5) + np.c_[x, z, x * z, x**2] @ pm.Normal("b", shape=4)
    pm.Normal("y", mean, pm.HalfNormal("s"), observed=x * z + random.normal(size=300))


def sound_zero_inflated(random):
    y = random.poisson(4, 300) * random.binomial(1, 0.7, 300)
    pm.ZeroInflatedPoisson("y", pm.Beta("share", 1, 1), pm.Gamma("rate", 2, 0.5), observed=y)


def sound_ordered_mixture(random):
    means = pm.Normal("means", [-1, 1], 5, transform=pm.distributions.transforms.ordered)
    y = random.normal(size=200) + random.choice([-3, 3], 200)
    pm.NormalMixture("y", pm.Dirichlet("weights", [2, 2]), means, sigma=pm.HalfNormal("s"), observed=y)


if __name__ == "__main__":
    for seed in map(int, sys.argv[2:]):
        with pm.Model():
            options = globals()[sys.argv[1]](np.random.default_rng(seed)) or {}
            pm.sample(**{"chains": 4, **options}, random_seed=seed, progressbar=False, compute_convergence_checks=False)
