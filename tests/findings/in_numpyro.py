"""in_numpyro.py MODEL SEED…: as `in_pymc.py`. Each function returns a model with its data, and any options."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()


def grouped(random, groups, each, spread):
    group = np.repeat(np.arange(groups), each)
    return group, spread * random.normal(size=groups)[group] + random.normal(size=group.size)


def neals_funnel(random):
    return lambda: sample("x", dist.Normal(0, jnp.exp(sample("v", dist.Normal(0, 3)) / 2)).expand([9]))


def binomial_groups(random):
    successes = random.binomial(8, 0.3, 50)

    def model():
        mean, spread = sample("mean", dist.Normal()), sample("spread", dist.HalfNormal())
        with numpyro.plate("groups", 50):
            sample("y", dist.Binomial(8, logits=sample("logits", dist.Normal(mean, spread))), obs=successes)

    return model


def horseshoe(random):
    x = random.normal(size=(60, 20))
    y = 2 * x[:, 0] + random.normal(size=60)

    def model():
        scales = sample("tau", dist.HalfCauchy(0.3)) * sample("lam", dist.HalfCauchy().expand([20]))
        sample("y", dist.Normal(x @ sample("beta", dist.Normal(0, scales)), 1), obs=y)

    return model


def shifted_in_the_model(random):
    x = random.normal(size=300)
    y = x + random.normal(size=300)

    def model():
        mean = sample("level", dist.Normal(0, 1000)) + sample("trend", dist.Normal(0, 10)) * (x + 50)
        sample("y", dist.Normal(mean, sample("noise", dist.HalfNormal())), obs=y)

    return model


def design_matrix(random):
    x = np.c_[np.ones(300), random.normal(size=300), random.normal(170, 4, 300)]
    y = random.poisson(3, 300)
    return lambda: sample("y", dist.Normal(x @ sample("beta", dist.Normal(0, 50).expand([3])), 2), obs=y)


def unscaled(random):
    income = random.normal(0, 20_000, 300)
    y = random.normal(size=300)
    return lambda: sample("y", dist.Normal(sample("a", dist.Normal()) + sample("b", dist.Normal()) * income, 1), obs=y)


def with_the_cache_on(random):
    jax.config.update("jax_compilation_cache_dir", "cache")
    return design_matrix(random)


def ability_and_difficulty(random):
    scores = random.normal(size=(30, 1)) - random.normal(size=20) + random.normal(0, 0.5, (30, 20))

    def model():
        ability = sample("ability", dist.Normal(0, 20).expand([30, 1]))
        sample("y", dist.Normal(ability - sample("difficulty", dist.Normal(0, 20).expand([20])), 0.5), obs=scores)

    return model


def two_modes(random):
    y = random.normal(4, 1, 100)
    model = lambda: sample("y", dist.Normal(sample("root", dist.Normal(0, 3)) ** 2, 1), obs=y)  # noqa: E731
    return model, {"init_params": {"root": jnp.array([-2.0, 2.0, 2.0, -2.0])}}


def fixed_wide_steps(random):
    y = random.normal(size=1000)
    model = lambda: sample("y", dist.Normal(sample("mean", dist.Normal()), 0.01), obs=y)  # noqa: E731
    return model, {"kernel": {"adapt_step_size": False, "step_size": 1.0}}


def callback(random):
    y = random.normal(size=50)

    @jax.custom_jvp
    def softplus(x):
        return jax.pure_callback(lambda x: np.logaddexp(0, x), x, x, vmap_method="expand_dims")

    softplus.defjvps(lambda change, _, x: change * jax.nn.sigmoid(x))
    return lambda: sample("y", dist.Normal(0, softplus(sample("raw", dist.Normal()))), obs=y)


def sound_logistic(random):
    x = random.normal(size=(500, 10))
    y = random.binomial(1, 1 / (1 + np.exp(-x[:, 0])))
    return lambda: sample("y", dist.Bernoulli(logits=x @ sample("beta", dist.Normal().expand([10]))), obs=y)


def sound_mild_offset(random):
    x = random.uniform(0, 10, 200)
    y = 1 + x + random.normal(size=200)

    def model():
        mean = sample("a", dist.Normal(0, 10)) + sample("b", dist.Normal(0, 10)) * x
        sample("y", dist.Normal(mean, sample("s", dist.HalfNormal())), obs=y)

    return model


def sound_dense_metric(random):
    return design_matrix(random), {"kernel": {"dense_mass": True}}


def sound_eight_schools(random):
    errors, effects = np.array([15, 10, 16, 11, 9, 11, 10, 18]), np.array([28, 8, -3, 7, -1, 1, 18, 12])

    def model():
        offsets = sample("tau", dist.HalfCauchy(5)) * sample("z", dist.Normal().expand([8]))
        sample("y", dist.Normal(sample("mu", dist.Normal(0, 5)) + offsets, errors), obs=effects)

    return model


def sound_5000(random):
    y = random.normal(size=5000)
    return lambda: sample("y", dist.Normal(sample("means", dist.Normal().expand([5000])), 1), obs=y), {"chains": 1}


def sound_beta_binomial(random):
    successes = random.binomial(200, random.beta(3, 5, 30))

    def model():
        mean, size = sample("mean", dist.Beta(1, 1)), sample("size", dist.Gamma(2, 0.1))
        rates = sample("rates", dist.Beta(mean * size, (1 - mean) * size).expand([30]))
        sample("y", dist.Binomial(200, rates), obs=successes)

    return model


def sound_covariance(random):
    y = random.multivariate_normal([0, 0, 0], 0.5 + 0.5 * np.eye(3), 200)

    def model():
        factor = sample("scales", dist.HalfNormal(2).expand([3]))[:, None] * sample("root", dist.LKJCholesky(3))
        sample("y", dist.MultivariateNormal(sample("mean", dist.Normal().expand([3])), scale_tril=factor), obs=y)

    return model


def sound_cauchy_data(random):
    group, y = grouped(random, 20, 60, 2)
    y = y + random.standard_cauchy(y.size)

    def model():
        effects = sample("effects", dist.StudentT(3, 0, sample("spread", dist.HalfCauchy())).expand([20]))
        sample("y", dist.Cauchy(effects[group], sample("noise", dist.HalfCauchy())), obs=y)

    return model


if __name__ == "__main__":
    for seed in map(int, sys.argv[2:]):
        made = globals()[sys.argv[1]](np.random.default_rng(seed))
        model, options = made if isinstance(made, tuple) else (made, {})
        sizes = {"num_warmup": 500, "num_samples": 1000, "num_chains": options.get("chains", 4)}
        mcmc = MCMC(NUTS(model, **options.get("kernel", {})), **sizes, chain_method="vectorized", progress_bar=False)
        mcmc.run(jax.random.key(seed), init_params=options.get("init_params"))
