"""Real PyMC, NumPyro and JAX."""

import sys

import numpy
import ppamltracer
import pytest
from ppamltracer import Tracer, load
from support import whole

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
DATA = numpy.random.default_rng(0).normal(3, 2, size=50)


@pytest.mark.parametrize(("method", "cores"), [("NUTS", 1), ("NUTS", 2), ("Metropolis", 2)])
def test_pymc_iterations_match_its_own_statistics(method, cores):
    import pymc

    with pymc.Model(), Tracer() as tracer:
        pymc.Normal("y", pymc.Normal("mu", 0, 10), pymc.HalfNormal("sigma", 5), observed=DATA)
        options = {"chains": 2, "cores": cores, "mp_ctx": "spawn", "progressbar": False, "random_seed": 1}
        callback = ppamltracer.pymc.Callback(tracer)
        result = pymc.sample(150, tune=100, step=getattr(pymc, method)(), callback=callback, **options)
    assert whole("t", "--by", "lane").lane_calls == {"chain 0": 250, "chain 1": 250}
    calls = load("t").to_pandas("calls").sort_values("iteration")
    for chain in range(2):
        own = calls[calls["lane"] == f"chain {chain}"]
        assert own["phase"].tolist() == ["tuning"] * 100 + ["drawing"] * result.posterior.sizes["draw"]
        if method == "NUTS":
            theirs, ours = result.sample_stats.sel(chain=chain), own[100:]
            assert ours["depth"].tolist() == theirs["tree_depth"].values.tolist()
            assert ours["step_size"].tolist() == theirs["step_size"].values.tolist()
            assert abs(ours["duration_ns"].to_numpy() - theirs["perf_counter_diff"].values * 1e9).max() <= 1002


@pytest.mark.parametrize("chains", [1, 2])
def test_numpyro_draws_the_same_samples_and_shows_compilation_apart(chains):
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    def model(data):
        mu = numpyro.sample("mu", distributions.Normal(0, 10))
        numpyro.sample("y", distributions.Normal(mu, 2), obs=data)

    options = {"num_warmup": 100, "num_samples": 200, "num_chains": chains, "chain_method": "sequential"}
    traced, plain = (MCMC(NUTS(model), progress_bar=False, **options) for _ in range(2))
    with Tracer() as tracer:
        ppamltracer.numpyro.run(tracer, traced, jax.random.PRNGKey(0), DATA, extra_fields=("num_steps",))
    plain.run(jax.random.PRNGKey(0), DATA)
    assert numpy.allclose(traced.get_samples()["mu"], plain.get_samples()["mu"], atol=1e-4)
    assert traced.post_warmup_state is None and "num_steps" in traced.get_extra_fields()

    values = {call.phase: call.values for call in load("t").calls()}
    assert values["sampling"]["iterations"] * values["sampling"]["chains"] == len(traced.get_samples()["mu"])
    assert values["warm-up"]["iterations"] == traced.num_warmup
    result = whole("t", "--tree")
    roots = {node["name"]: node for node in result["tree"]}
    assert roots.keys() == {"warm-up", "sampling"} and result["lane_count"] == 1
    (compilation,) = roots["warm-up"]["children"]
    assert compilation["name"] == "compilation" and 0 < compilation["total_ns"] <= roots["warm-up"]["total_ns"]
    print(load("t"), file=sys.stderr)


def test_a_jitted_call_is_timed_until_its_result_is_ready():
    import jax

    @jax.jit
    def heavy(x):
        return jax.lax.fori_loop(0, 30, lambda _, y: jax.numpy.tanh(y @ y), x)

    x = jax.numpy.ones((500, 500)).block_until_ready()
    with Tracer() as tracer:
        first, second = (ppamltracer.jax.traced(tracer.create_phase(name), heavy) for name in ["first", "second"])
        assert first(x).is_ready() and second(x).is_ready()
    children = {node["name"]: [child["name"] for child in node["children"]] for node in whole("t", "--tree")["tree"]}
    assert children == {"first": ["compilation"], "second": []}
