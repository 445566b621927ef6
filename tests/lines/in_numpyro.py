"""in_numpyro.py MODEL sample | time. Each model has a planted line, with what would take its work away.

An ODE has two lines, the solver's and the equation's, and neither can go without the other.
"""

import sys
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.experimental.ode import odeint
from numpyro import sample
from numpyro.infer import MCMC, NUTS, init_to_median, util

random = np.random.default_rng(0)
noise, design = random.normal(size=20_000), random.normal(size=(20_000, 200))
weights = random.normal(size=(200, 200)) / 30


def gaussian_process():
    x = np.linspace(0, 1, 500)
    length = sample("length", dist.Gamma(2, 10))
    kernel = jnp.exp(-((x[:, None] - x) ** 2) / length**2) + 1e-2 * np.eye(500)
    root = jnp.linalg.cholesky(kernel)  # planted: root = kernel
    curve = root @ sample("z", dist.Normal().expand([500]))
    sample("y", dist.Normal(curve, 0.3), obs=np.sin(6 * x))


def scan():
    decay = sample("decay", dist.Beta(2, 2))

    def step(state, _):
        mixed = jnp.dot(weights, state)  # planted: mixed = state
        state = decay * mixed + 0.1
        return state, state[0]

    _, means = jax.lax.scan(step, jnp.zeros(200), length=200)
    sample("y", dist.Normal(means, 1), obs=noise[:200])


def slope(state, time, rate):
    return rate * jnp.sin(state[::-1] + time) - state  # goes too


def ode():
    rate, times = sample("rate", dist.LogNormal()), jnp.linspace(0, 50, 50)
    path = odeint(slope, jnp.ones(2), times, rate, rtol=1e-6, atol=1e-6)  # planted: path = rate * jnp.ones((50, 2))
    sample("prey", dist.Normal(path[:, 0], 1), obs=noise[:50])
    sample("predators", dist.Normal(path[:, 1], 1), obs=noise[50:100])


def mixture():
    w, mu = sample("w", dist.Dirichlet(np.ones(4))), sample("mu", dist.Normal().expand([4]))
    sample("y", dist.MixtureSameFamily(dist.Categorical(w), dist.Normal(mu)), obs=noise)  # planted: pass


def regression():
    slopes = sample("slopes", dist.Normal().expand([200]))
    mean = design @ slopes  # planted: mean = design[:, 0] * slopes[0]
    sample("y", dist.Normal(mean, 1), obs=noise)


def model():
    # So that the planted line is not all of the time.
    sample("other", dist.StudentT(4, sample("centre", dist.Normal())), obs=noise)
    globals()[sys.argv[1]]()


if sys.argv[2] == "sample":
    MCMC(NUTS(model, max_tree_depth=4), num_warmup=30, num_samples=20, progress_bar=False).run(jax.random.key(0))
else:
    start, potential, *_ = util.initialize_model(jax.random.key(0), model, init_strategy=init_to_median)
    function, point = jax.jit(jax.value_and_grad(potential)), start.z
    print(min(timeit.repeat(lambda: jax.block_until_ready(function(point)), number=20, repeat=40)) / 20)
