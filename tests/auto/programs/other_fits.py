"""other_fits.py WAY: fits one normal variable."""

import sys

import ppamltracer

way = sys.argv[1]
if "numpyro" in way:
    import jax
    import numpyro
    from numpyro import infer

    def model():
        numpyro.sample("x", numpyro.distributions.Normal())

    if way == "numpyro":
        svi = infer.SVI(model, infer.autoguide.AutoNormal(model), numpyro.optim.Adam(0.1), infer.Trace_ELBO())
        svi.run(jax.random.PRNGKey(0), 100)
    else:
        with ppamltracer.Tracer() as tracer:
            mcmc = infer.MCMC(infer.NUTS(model), num_warmup=50, num_samples=50, progress_bar=False)
            ppamltracer.numpyro.run(tracer, mcmc, jax.random.PRNGKey(0))
else:
    import pymc

    with pymc.Model():
        pymc.Normal("x", shape=2)
        if way == "pymc":
            pymc.fit(100)
        elif way == "population":
            pymc.sample(50, tune=50, chains=8, cores=1, step=pymc.DEMetropolis())
        else:
            with ppamltracer.Tracer() as tracer:
                ppamltracer.pymc.sample(tracer, 50, tune=50, chains=2, cores=1, nuts_sampler="pymc")
