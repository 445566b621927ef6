"""Real PyMC: version 5 on the usual Python, and the newest, with nutpie, on a newer one."""

import importlib.metadata
import importlib.util
import time
import warnings

import numpy
import ppamltracer
import pytest
from ppamltracer import Tracer, load
from support import MS, whole

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
DATA = numpy.random.default_rng(0).normal(3, 2, size=50)
OPTIONS = {"progressbar": False, "random_seed": 1, "compute_convergence_checks": False}
# From version 6, PyMC takes nutpie unasked if it is installed.
HAS_NUTPIE = bool(importlib.util.find_spec("nutpie")) and not importlib.metadata.version("pymc").startswith("5.")


@pytest.fixture
def pymc():
    import pymc

    with pymc.Model():
        pymc.Normal("y", pymc.Normal("mu", 0, 10), pymc.HalfNormal("sigma", 5), observed=DATA)
        yield pymc


@pytest.fixture(params=["callback", "sample"])
def traced(request, pymc):
    """`pymc.sample`, in each of the two ways to trace it."""

    def sample(*args, **options):
        with Tracer() as tracer:
            if request.param == "sample":
                return ppamltracer.pymc.sample(tracer, *args, **options, **OPTIONS)
            return pymc.sample(*args, callback=ppamltracer.pymc.Callback(tracer), **options, **OPTIONS)

    return sample


def assert_same_draws(ours, theirs):
    assert numpy.array_equal(ours.posterior["mu"].values, theirs.posterior["mu"].values)


@pytest.mark.parametrize("cores", [1, 2])
def test_iterations_of_nuts_match_its_own_statistics(pymc, traced, cores):
    result = traced(150, tune=100, step=pymc.NUTS(), chains=2, cores=cores, mp_ctx="spawn")
    assert whole("t", "--by", "lane").lane_calls == {"chain 0": 250, "chain 1": 250}
    calls = load("t").to_pandas("calls").sort_values("iteration")
    for chain in range(2):
        own = calls[calls["lane"] == f"chain {chain}"]
        assert own["phase"].tolist() == ["tuning"] * 100 + ["drawing"] * result.posterior.sizes["draw"]
        theirs, ours = result.sample_stats.sel(chain=chain), own[100:]
        assert ours["depth"].tolist() == theirs["tree_depth"].values.tolist()
        assert ours["step_size"].tolist() == theirs["step_size"].values.tolist()
        assert abs(ours["duration_ns"].to_numpy() - theirs["perf_counter_diff"].values * 1e9).max() <= 1002


@pytest.mark.parametrize(("cores", "start_method"), [(1, None), (2, "fork"), (2, "spawn")])
def test_a_compound_step_is_timed_whole_with_a_call_for_each_method(pymc, traced, cores, start_method):
    class Slow(pymc.BinaryGibbsMetropolis):
        def astep(self, *arguments):
            time.sleep(0.005)
            return super().astep(*arguments)

    switch = pymc.Bernoulli("switch", 0.5, shape=3)
    options = {"tune": 20, "chains": 2, "cores": cores, "mp_ctx": start_method}
    step = Slow([switch])
    result = traced(30, step=step, **options)
    profile = whole("t", "--tree")
    assert profile.calls == {"tuning": 40, "drawing": 60, "NUTS": 100, "Slow": 100} and "step" not in vars(step)
    assert profile.phase("drawing")["min_ns"] >= profile.phase("Slow")["min_ns"] >= 5 * MS
    assert all({child["name"] for child in node["children"]} == {"NUTS", "Slow"} for node in profile["tree"])
    assert {call.values["variables"] for call in load("t").calls() if call.phase == "Slow"} == {"switch"}
    assert_same_draws(result, pymc.sample(30, step=Slow([switch]), **options, **OPTIONS))


@pytest.mark.parametrize("cores", [1, 2])
def test_a_population_sampler_has_its_iterations(pymc, traced, cores):
    options = {"tune": 20, "chains": 4, "cores": cores}
    result = traced(30, step=pymc.DEMetropolis(), **options)
    assert whole().calls == {"tuning": 80, "drawing": 120} and whole()["lane_count"] == 4
    assert_same_draws(result, pymc.sample(30, step=pymc.DEMetropolis(), **options, **OPTIONS))


def test_a_callback_inside_the_users_own_is_timed_too_or_says_why_not(pymc):
    with Tracer() as tracer:
        ours = ppamltracer.pymc.Callback(tracer)
        options = {"tune": 5, "cores": 1, "callback": lambda trace, draw: ours(trace, draw), **OPTIONS}
        pymc.sample(5, step=pymc.Metropolis(), chains=1, **options)
        with pytest.warns(UserWarning, match="no callback from a population sampler"):
            pymc.sample(5, step=pymc.DEMetropolis(), chains=4, **options)
    assert whole().calls == {"tuning": 5, "drawing": 5, "Metropolis": 20}


def test_the_recipe_keeps_the_default_sampler_and_its_draws(pymc):
    options = {"tune": 3000, "chains": 2, "cores": 2, **OPTIONS}
    with Tracer() as tracer:
        result = ppamltracer.pymc.sample(tracer, 6000, **options)
    assert_same_draws(result, pymc.sample(6000, **options))
    assert (result.posterior.attrs["inference_library"] == "nutpie") == HAS_NUTPIE
    iterations = {"tuning": 0, "drawing": 0, "compilation": 0}
    for call in load("t").calls():
        iterations[call.phase] += call.values.get("iterations", call.phase != "compilation")
    assert iterations == {"tuning": 6000, "drawing": 12_000, "compilation": 0}
    profile = whole()
    assert ("compilation" in profile.calls) == HAS_NUTPIE
    longest = profile.phase("tuning")["max_ns"] + profile.phase("drawing")["min_ns"]
    assert 0 < longest <= 1e9 * result.posterior.attrs["sampling_time"]


def test_the_recipe_needs_no_arguments(pymc):
    with Tracer() as tracer:
        result = ppamltracer.pymc.sample(tracer, cores=1, progressbar=False)
    drawn = sum(call.values.get("iterations", 1) for call in load("t").calls() if call.phase == "drawing")
    assert drawn == result.posterior["mu"].size and "tuning" in whole().calls


@pytest.mark.parametrize("options", [{}, {"nuts_sampler": "pymc"}, {"init": "adapt_diag"}], ids=str)
def test_a_callback_warns_if_it_has_displaced_nutpie(pymc, options):
    with Tracer() as tracer, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pymc.sample(5, tune=5, chains=1, callback=ppamltracer.pymc.Callback(tracer), **options, **OPTIONS)
    ours = [warning.filename for warning in caught if "not with nutpie" in str(warning.message)]
    assert ours == ([__file__] if HAS_NUTPIE and not options else [])


def test_another_external_sampler_is_one_call(pymc):
    with Tracer() as tracer:
        ppamltracer.pymc.sample(tracer, 20, tune=20, chains=1, nuts_sampler="numpyro", **OPTIONS)
    assert [(call.phase, call.values) for call in load("t").calls()] == [("sampling", {"sampler": "numpyro"})]
