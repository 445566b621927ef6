"""long_fit.py WAY DRAWS [MODEL]: two chains on 20,000 observations, with a short warm-up and so many draws."""

import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
os.environ.pop("CI", None)
os.environ.pop("PYTEST_XDIST_WORKER", None)

import numpy

WARM_UP = 100
random = numpy.random.default_rng(0)
x = random.normal(size=(20_000, 5))
y = x @ numpy.arange(5) + random.normal(size=len(x))


def main(way, draws, *arguments):
    library, _, variant = way.partition(" ")
    if library == "pymc":
        import pymc

        with pymc.Model():
            pymc.Normal("y", x @ pymc.Normal("slopes", 0, 10, shape=5), 1, observed=y)
            pymc.sample(draws, tune=WARM_UP, chains=2, cores=2, nuts_sampler=variant or None, progressbar=False)
    elif library == "numpyro":
        import jax
        import numpyro
        from numpyro.distributions import Normal
        from numpyro.infer import MCMC, NUTS

        def model():
            numpyro.sample("y", Normal(x @ numpyro.sample("slopes", Normal(0, 10).expand([5]))), obs=y)

        method, _, bar = variant.partition(" ")
        options = {"num_chains": 2, "chain_method": method, "progress_bar": bool(bar)}
        MCMC(NUTS(model), num_warmup=WARM_UP, num_samples=draws, **options).run(jax.random.PRNGKey(0))
    elif library == "emcee":
        import emcee

        sampler = emcee.EnsembleSampler(10, 5, lambda slopes: -((y - x @ slopes) ** 2).sum() / 2)
        sampler.run_mcmc(random.normal(size=(10, 5)), WARM_UP + draws)
    else:
        import cmdstanpy

        model = cmdstanpy.CmdStanModel(stan_file=arguments[0])
        data = {"n": len(x), "x": x, "y": y}
        model.sample(data, chains=2, iter_warmup=WARM_UP, iter_sampling=draws, show_progress=False)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
