"""A recurrence that Python unrolls, so it compiles slowly. With the argument `mended`, JAX keeps what it compiles."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

if "mended" in sys.argv:
    jax.config.update("jax_compilation_cache_dir", "jax_cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

y = np.random.default_rng(0).normal(size=200)


def model():
    memory = numpyro.sample("memory", dist.Uniform(-1, 1))
    level, levels = 0.0, []
    for observation in y:
        levels.append(level)
        level = jnp.tanh(memory * level + 0.3 * observation)
    numpyro.sample("y", dist.Normal(jnp.array(levels), 1), obs=y)


MCMC(NUTS(model), num_warmup=500, num_samples=1500, progress_bar=False).run(jax.random.key(0))
