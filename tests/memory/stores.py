"""Fits a model that stores a large variable: `stores.py SAMPLER SIZE`. Prints how far the kernel says that it grew."""

import json
import sys
from pathlib import Path

import numpy as np

sampler, size = sys.argv[1], int(sys.argv[2])
chains = 1 if "one" in sampler else 4 if "four" in sampler else 2
grid = np.linspace(0, 1, size)


def status(field):
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def measured(fit):
    """The first fit loads and compiles all that the second needs."""
    fit(20)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    fit(1000)
    print("grew", status("VmHWM") - before)


if sampler.startswith(("pymc", "nutpie")):
    import pymc as pm

    with pm.Model():
        level = pm.Normal("level")
        pm.Deterministic("curve", level * grid)  # declares curve
        pm.Normal("y", level, pm.HalfNormal("noise"), observed=[1.0, 2.0])
        options = {
            "nuts_sampler": sampler.split("-")[0],
            "cores": 2 if "workers" in sampler else 1,
            "progressbar": False,
        }
        options["discard_tuned_samples"] = "warm" not in sampler
        options["compute_convergence_checks"] = "checked" in sampler
        options["var_names"] = json.loads(sys.argv[3]) if len(sys.argv) > 3 else None
        measured(lambda draws: pm.sample(draws, tune=draws // 2, chains=chains, random_seed=0, **options))
elif sampler.startswith("numpyro"):
    import jax
    import numpyro
    from numpyro import distributions, infer
    from numpyro.contrib.control_flow import scan

    def model():
        level = numpyro.sample("level", distributions.Normal())
        if "scan" in sampler:
            scan(lambda _, x: (None, numpyro.deterministic("curve", level * x)), None, grid)  # declares curve
        else:
            numpyro.deterministic("curve", level * grid)  # declares curve
        numpyro.sample("y", distributions.Normal(level), obs=np.array([1.0, 2.0]))

    def fit(draws):
        options = {"num_chains": chains, "progress_bar": "bar" in sampler}
        method = "vectorized" if "vectorized" in sampler else "sequential"
        mcmc = infer.MCMC(infer.NUTS(model), num_warmup=draws // 2, num_samples=draws, chain_method=method, **options)
        mcmc.run(jax.random.key(0))
        jax.block_until_ready(mcmc.get_samples())

    measured(fit)
else:
    import cmdstanpy

    stan = cmdstanpy.CmdStanModel(stan_file=sys.argv[3])
    options = {"data": {"N": size}, "chains": chains, "seed": 1, "show_progress": False}
    measured(lambda draws: stan.sample(iter_sampling=draws, **options).stan_variable("curve"))
