"""two_fits.py WAY [MODEL]: makes two different fits in that way, and notes what the library and ArviZ say of each."""

import json
import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
os.environ.pop("CI", None)
os.environ.pop("PYTEST_XDIST_WORKER", None)

import arviz
import numpy
import xarray

facts = []


def note(draws, **counts):
    """The fit's call is on the line above the one that calls this. The draws are by chain, and then by draw."""
    arrays = {name: numpy.asarray(values, dtype=float) for name, values in draws.items()}
    posterior = xarray.Dataset(
        {
            name: (["chain", "draw", *(f"{name}{axis}" for axis in range(it.ndim - 2))], it)
            for name, it in arrays.items()
        }
    )
    bulk, tail, r_hat = (
        arviz.ess(posterior),
        arviz.ess(posterior, method="tail", prob=(0.05, 0.95)),
        arviz.rhat(posterior),
    )
    figures = {
        "line": sys._getframe(1).f_lineno - 1,
        "chains": posterior.sizes["chain"],
        "ess_bulk": min(float(bulk[name].min()) for name in arrays),
        "ess_tail": min(float(tail[name].min()) for name in arrays),
        "r_hat": max(float(r_hat[name].max()) for name in arrays),
        "worst": min(arrays, key=lambda name: min(zip((r_hat[name].values <= 1.05).flat, bulk[name].values.flat))),
        "draws": sum(float(it.sum()) for it in arrays.values()),
    }
    facts.append(
        {**figures, **{name: None if it is None else numpy.asarray(it).tolist() for name, it in counts.items()}}
    )


def pymc_model(is_funnel):
    import pymc

    with pymc.Model() as model:
        scale = pymc.HalfNormal("scale")
        effects = pymc.Normal("effects", 0, scale if is_funnel else 1, shape=3)
        pymc.Deterministic("total", effects.sum())
    return model


def counts_of(result):
    stats = result["sample_stats"]
    warm_up = result["warmup_sample_stats"]["n_steps"].sum() if hasattr(result, "warmup_sample_stats") else None
    energy = stats["energy"].values
    return {
        "iterations": 501,
        "gradients": None if warm_up is None else int(warm_up + stats["n_steps"].sum()),
        "divergences": int(stats["diverging"].sum()),
        "e_bfmi": (numpy.diff(energy) ** 2).sum(axis=1) / (energy.var(axis=1) * energy.shape[1]),
    }


def with_pymc(sample, **options):
    options = {"tune": 200, "chains": 2, "random_seed": 1, "progressbar": False, **options}
    result = sample(301, model=pymc_model(False), **options)
    note(result["posterior"].data_vars, **counts_of(result))
    result = sample(301, model=pymc_model(True), **options)
    note(result["posterior"].data_vars, **counts_of(result))


def with_smc():
    import pymc

    for observed, cores in [(1.0, 1), (4.0, 2)]:
        with pymc.Model():
            pymc.Normal("y", pymc.Normal("level"), 0.1, observed=observed)
            result = pymc.sample_smc(300, chains=2, cores=cores, random_seed=1, progressbar=False)
            note(result["posterior"].data_vars, gradients=None, divergences=None)


def with_nutpie():
    import nutpie

    for is_funnel in [False, True]:
        compiled = nutpie.compile_pymc_model(pymc_model(is_funnel))
        result = nutpie.sample(compiled, draws=301, tune=200, chains=2, seed=1, progress_bar=False)
        note({name: result["posterior"][name] for name in ["scale", "effects", "total"]}, **counts_of(result))


def numpyro_model(is_funnel):
    import numpyro
    from numpyro.distributions import HalfNormal, Normal

    scale = numpyro.sample("scale", HalfNormal())
    numpyro.deterministic("total", numpyro.sample("effects", Normal(0, scale if is_funnel else 1).expand([3])).sum())


def with_numpyro(**options):
    """The second fit is thinned, and has the counts that a run without thinning shows."""
    import jax
    from numpyro.infer import MCMC, NUTS

    def kernel():
        return NUTS(numpyro_model, step_size=0.3, find_heuristic_step_size=False)

    for is_funnel, thinning in [(False, 1), (True, 3)]:
        mcmc = MCMC(kernel(), num_warmup=0, num_samples=300, num_chains=2, thinning=thinning, **options)
        mcmc.run(jax.random.PRNGKey(0), is_funnel, extra_fields=["num_steps"])
        note(mcmc.get_samples(group_by_chain=True), iterations=300)
        if "PPAMLTRACER_AUTO" not in os.environ:
            if thinning > 1:
                mcmc = MCMC(kernel(), num_warmup=0, num_samples=300, num_chains=2, **options)
                mcmc.run(jax.random.PRNGKey(0), is_funnel, extra_fields=["num_steps"])
            fields = jax.tree.map(lambda it: int(numpy.asarray(it).sum()), mcmc.get_extra_fields())
            facts[-1].update(gradients=fields["num_steps"], divergences=fields["diverging"])


def with_gibbs():
    import jax
    import numpyro
    from numpyro.distributions import Bernoulli
    from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

    def model(is_funnel):
        numpyro.sample("switch", Bernoulli(0.5))
        numpyro_model(is_funnel)

    for is_funnel in [False, True]:
        mcmc = MCMC(DiscreteHMCGibbs(NUTS(model)), num_warmup=100, num_samples=300, num_chains=2, progress_bar=False)
        mcmc.run(jax.random.PRNGKey(0), is_funnel, extra_fields=["hmc_state.diverging"])
        note(
            mcmc.get_samples(group_by_chain=True),
            divergences=numpy.sum(numpy.asarray(mcmc.get_extra_fields()["hmc_state.diverging"])),
        )


def with_blackjax():
    """Each chain has a function of its own for the density, and a warm-up of its own."""
    import blackjax
    import jax

    def chain(centre, key):
        def density(position):
            return -((position["x"] - centre) ** 2).sum() / 2

        warm_up = blackjax.window_adaptation(blackjax.nuts, density)
        (state, parameters), adapted = warm_up.run(key, {"x": numpy.zeros(2)}, 200)
        _, (states, infos) = blackjax.util.run_inference_algorithm(
            key, blackjax.nuts(density, **parameters), 301, state
        )
        steps = sum(numpy.asarray(it.num_integration_steps).sum() for it in [adapted.info, infos])
        return states.position["x"], steps, numpy.asarray(infos.is_divergent).sum()

    for centre in [0.0, 50.0]:
        draws, steps, divergences = zip(*(chain(centre, jax.random.key(seed)) for seed in range(2)))
        note({"x": draws}, iterations=501, gradients=sum(steps), divergences=sum(divergences), line=None)


def with_emcee():
    import emcee

    for width in [1, 100]:
        numpy.random.seed(width)
        sampler = emcee.EnsembleSampler(8, 2, lambda x, width=width: -x @ x / width)
        sampler.run_mcmc(numpy.random.normal(size=(8, 2)), 300)
        note(
            {"position": sampler.get_chain().swapaxes(0, 1)}, iterations=300, gradients=None, divergences=None, chains=1
        )


def with_cmdstanpy(file):
    import cmdstanpy

    model = cmdstanpy.CmdStanModel(stan_file=file)
    options = {"chains": 2, "seed": 1, "iter_warmup": 200, "iter_sampling": 301, "show_progress": False}
    for is_funnel, thin in [(0, 1), (1, 1), (1, 3)]:
        fit = model.sample({"is_funnel": is_funnel}, save_warmup=not is_funnel, thin=thin, **options)
        note({name: fit.draws_xr()[name] for name in ["scale", "effects"]}, iterations=501)
        counts = int(fit.draws_pd(inc_warmup=not is_funnel)["n_leapfrog__"].sum()), int(fit.divergences.sum())
        facts[-1].update(zip(["gradients", "divergences"], counts if thin == 1 else [None, None]))


def main(way, *arguments):
    library, _, variant = way.partition(" ")
    if library == "pymc":
        import pymc
        import pymc.sampling.jax

        if variant.startswith("sample_"):
            with_pymc(getattr(pymc.sampling.jax, variant))
        else:
            with_pymc(pymc.sample, nuts_sampler=variant or None, cores=2, discard_tuned_samples=False)
    elif library == "numpyro":
        method, _, bar = variant.partition(" ")
        with_numpyro(chain_method=__import__("jax").vmap if method == "vmap" else method, progress_bar=bool(bar))
    else:
        globals()[f"with_{library}"](*arguments)
    with open("facts.json", "w") as file:
        json.dump(facts, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
