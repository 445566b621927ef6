"""with_numpyro.py OPTIONS: samples with these options, in JSON, and notes what NumPyro and JAX say of the run."""

import json
import sys

import jax
import numpy
import numpyro
from numpyro.distributions import HalfNormal, Normal
from numpyro.infer import MCMC, NUTS, Predictive

numpyro.set_host_device_count(2)
compilations = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))
random = numpy.random.default_rng(0)
x = random.normal(size=(20_000, 5))
y = x @ numpy.arange(5) + random.normal(size=len(x))


def model(y=None):
    slopes = numpyro.sample("slopes", Normal(0, 10).expand([5]))
    noise = numpyro.sample("noise", HalfNormal(2))
    numpyro.sample("y", Normal(x @ slopes, noise), obs=y)


options = json.loads(sys.argv[1])
is_apart = options.pop("apart", False)
mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1000, num_chains=2, **options)
gradients = 0
if is_apart:
    mcmc.warmup(jax.random.PRNGKey(0), y, collect_warmup=True, extra_fields=["num_steps"])
    gradients = numpy.asarray(mcmc.get_extra_fields()["num_steps"]).sum()
mcmc.run(jax.random.PRNGKey(0), y, extra_fields=["num_steps"])
Predictive(model, num_samples=10)(jax.random.PRNGKey(1))

fields = mcmc.get_extra_fields(group_by_chain=True)
facts = {
    "draws": numpy.asarray(mcmc.get_samples(group_by_chain=True)["slopes"]).tobytes().hex(),
    "gradients": int(gradients + numpy.asarray(fields["num_steps"]).sum()),
    "divergences": int(numpy.asarray(fields["diverging"]).sum()),
    "compilations": compilations.count("/jax/core/compile/backend_compile_duration"),
}
with open("facts.json", "w") as file:
    json.dump(facts, file)
