"""Real NumPyro and JAX."""

import collections
import sys
import time

import numpy
import ppamltracer
import pytest
from ppamltracer import Tracer, load
from support import run, whole

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
DATA = numpy.random.default_rng(0).normal(3, 2, size=50)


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


COMPARISON = """if True:
    import ast, os, sys
    os.environ.pop("CI", None)
    import numpyro
    numpyro.set_host_device_count(2)
    import jax, numpy, ppamltracer
    from numpyro import distributions, infer

    def model():
        numpyro.sample("mu", distributions.Normal(numpy.zeros(2), 10))

    kernel, chains, method, has_bar, is_traced = ast.literal_eval(sys.argv[1])
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))
    method = jax.vmap if method == "vmap" else method
    mcmc = infer.MCMC(
        getattr(infer, kernel)(model), num_warmup=30, num_samples=40, num_chains=chains, chain_method=method,
        progress_bar=has_bar,
    )
    with ppamltracer.Tracer(enabled=is_traced) as tracer:
        for seed in range(2):
            key = jax.random.PRNGKey(seed)
            ppamltracer.numpyro.run(tracer, mcmc, key) if is_traced else mcmc.run(key)
            print(numpy.asarray(mcmc.get_samples()["mu"]).tobytes().hex())
    print(sum(event.endswith("backend_compile_duration") for event in compilations))
"""


@pytest.mark.parametrize(
    "case",
    [
        ("ESS", 4, "vectorized", False),
        ("AIES", 4, "vectorized", True),
        ("NUTS", 1, "sequential", True),
        ("NUTS", 2, "sequential", False),
        ("NUTS", 2, "parallel", True),
        ("HMC", 2, "parallel", False),
        ("BarkerMH", 2, "vmap", False),
        ("NUTS", 2, "vectorized", False),
        ("SA", 1, "sequential", False),
    ],
    ids=str,
)
def test_every_kernel_and_way_to_run_chains_gives_the_same_bits_with_no_more_compiling(case):
    plain, traced = (
        run(sys.executable, "-c", COMPARISON, (*case, is_traced), timeout=300) for is_traced in [False, True]
    )
    assert traced.stdout == plain.stdout and int(plain.stdout.split()[-1]) > 0
    assert whole().calls.items() >= {"warm-up": 2, "sampling": 2}.items()


@pytest.mark.parametrize(("chains", "has_bar"), [(1, False), (1, True), (2, False)])
def test_warm_up_ends_where_the_sampler_says(chains, has_bar, monkeypatch):
    import jax
    from numpyro.infer import MCMC, mcmc

    State = collections.namedtuple("State", ["z", "i"])

    class Sleeper(mcmc.MCMCKernel):
        """Takes 30 ms for an iteration of warm-up, and 10 ms for a later one."""

        sample_field = "z"

        def init(self, rng_key, num_warmup, init_params, model_args, model_kwargs):
            return State(numpy.float32(0), numpy.int32(0))

        def sample(self, state, model_args, model_kwargs):
            def sleep(i):
                # Comparing JAX's own array would compile.
                i, began = int(i), time.perf_counter()
                time.sleep(0.03 if i < 10 else 0.01)
                slept[int(i >= 10)].append(time.perf_counter() - began)
                return numpy.float32(i)

            return State(jax.pure_callback(sleep, state.z, state.i), state.i + 1)

    slept = [[], []]
    monkeypatch.delenv("CI", raising=False)
    options = {"num_chains": chains, "chain_method": "sequential", "progress_bar": has_bar}
    with Tracer() as tracer:
        ppamltracer.numpyro.run(
            tracer, MCMC(Sleeper(), num_warmup=10, num_samples=20, **options), jax.random.PRNGKey(0)
        )
    warm_up, sampling = (whole().phase(name)["self_ns"] for name in ["warm-up", "sampling"])
    assert warm_up >= 1e9 * sum(slept[0][has_bar:]) > 0 and sampling >= 1e9 * sum(slept[1]) > 0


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
