"""The fits of the real libraries, on their newest releases, checked against their own figures and ArviZ's."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import pytest
from support import TESTS, run, summary

PROGRAMS = TESTS / "auto" / "programs"
AUTO = ["ppamltracer", "run", "--auto"]


def slow(*ways):
    return [pytest.param(way, marks=pytest.mark.slow) for way in ways]


@pytest.fixture
def python():
    return os.environ["NEWEST_PYTHON"]


@pytest.fixture
def stan_file(tmp_path_factory):
    """A copy in a folder that the tests share, so that each model is compiled once."""

    def copied(name):
        path = tmp_path_factory.getbasetemp() / name
        return path if path.exists() else shutil.copy(PROGRAMS / name, path)

    return copied


def script(source):
    Path("model.py").write_text(textwrap.dedent(source).lstrip("\n"))
    return "model.py"


def facts():
    return json.loads(Path("facts.json").read_text())


def misfits():
    return [it["message"] for it in summary()["warnings"] if "does not fit" in it["message"]]


def test_a_library_that_another_has_loaded_lazily_is_followed_too(python):
    source = """
        import importlib.util, sys

        spec = importlib.util.find_spec("jax")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["jax"] = jax = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(jax)
        assert "jax.numpy" not in sys.modules
        jax.jit(lambda x: x + 1)(1.0)
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    assert summary().calls["compilation"] == 1 and not misfits()


def test_a_slow_start_is_no_sampling_where_numpyros_loop_cannot_report(python):
    source = """
        import time, jax, numpyro
        from numpyro.infer import MCMC, NUTS

        class Slow(NUTS):
            def init(self, *args, **kwargs):
                time.sleep(3)
                return super().init(*args, **kwargs)

        jax.config.update("jax_compilation_cache_dir", "cache")
        kernel = Slow(potential_fn=lambda x: x**2 / 2)
        MCMC(kernel, num_warmup=20, num_samples=20, progress_bar=False).run(jax.random.key(0), init_params=0.0)
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    result = summary()
    [fit] = result["fits"]
    assert fit["gradients"] is None and fit["chains"][0]["step_size"] > 0 and not misfits()
    assert result.phase("initialisation")["self_ns"] > 3e9 and fit["sampler_ns"] < fit["wall_ns"] - 3e9


NUMPYRO = ["sequential bar", "parallel", "parallel bar", "vectorized", "vectorized bar", "vmap"]
OTHERS = ["pymc pymc", "pymc numpyro", "pymc sample_numpyro_nuts", "smc", "nutpie", "gibbs", "blackjax", "cmdstanpy"]


@pytest.mark.parametrize(
    "way", ["pymc", "numpyro sequential", "emcee", *slow(*OTHERS, *(f"numpyro {it}" for it in NUMPYRO))]
)
def test_each_fit_has_the_librarys_counts_and_arvizs_diagnostics(python, way, stan_file):
    command = [python, PROGRAMS / "two_fits.py", way, *([stan_file("funnel.stan")] if way == "cmdstanpy" else [])]
    run(*AUTO, "--", *command, timeout=900)
    expected, fits = facts(), summary()["fits"]
    if way.startswith("numpyro"):
        # Only a run without thinning shows NumPyro's counts. It also shows that we have changed no draw.
        run(*command, timeout=900)
        assert [it["draws"] for it in facts()] == [it["draws"] for it in expected]
        expected = facts()
    assert len(fits) == len(expected) > 1 and not misfits()
    for ours, theirs in zip(fits, expected):
        assert (ours["state"], len(ours["chains"])) == ("finished", theirs["chains"]) and ours["sampler_ns"] > 0
        assert ours["file"] == str(PROGRAMS / "two_fits.py") and theirs["line"] in (None, ours["line"])
        for name in ["ess_bulk", "ess_tail", "r_hat"]:
            assert ours[name] == pytest.approx(theirs[name], rel=1e-6), name
        assert ours["worst_parameter"].partition("[")[0] == theirs["worst"]
        # PyMC keeps no statistics of NumPyro's warm-up.
        counts = {"divergences"} if re.match("pymc .*numpyro", way) else {"gradients", "divergences"}
        assert all(ours[name] == theirs[name] for name in counts & theirs.keys()), (ours, theirs)
        for number, chain in enumerate(ours["chains"]):
            assert chain["iterations"] == chain["planned_iterations"] == theirs.get("iterations", chain["iterations"])
            assert "e_bfmi" not in theirs or chain["e_bfmi"] == pytest.approx(theirs["e_bfmi"][number], rel=1e-4)
    counters = {counter["name"]: counter["last"] for counter in summary()["counters"]}
    assert counters["ess_bulk"] == pytest.approx(sum(fit["ess_bulk"] for fit in fits))


def chains_now():
    done = run("ppamltracer", "summary", "t", "--json", code=None)
    return next((fit["chains"] for fit in json.loads(done.stdout or "{}").get("fits", [])), [])


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen([*AUTO, "-q", "--", *map(str, command)], start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, is_so):
    deadline = time.monotonic() + 600
    while not is_so(chains := chains_now()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.2)
    return chains


def is_sampling(chains):
    return chains and all(chain["stage"] == "sampling" and chain["iterations"] > 100 for chain in chains)


LIVE = ["pymc pymc", "numpyro vectorized bar", "cmdstanpy"]


@pytest.mark.parametrize("way", ["pymc", "numpyro parallel", "emcee", *slow(*LIVE)])
def test_the_chains_advance_while_it_runs_and_are_there_after_a_kill(python, way, stan_file):
    model = [stan_file("regression.stan")] if way == "cmdstanpy" else []
    with running(python, PROGRAMS / "long_fit.py", way, 1_000_000, *model) as process:
        first = wait_for(process, is_sampling)
        seen = wait_for(process, lambda now: all(a["iterations"] > b["iterations"] for a, b in zip(now, first)))
        assert all(chain["planned_iterations"] == 1_000_100 and chain["remaining_ns"][0] > 0 for chain in seen)
        assert re.search(
            r"is running\n.*\n.* sampling +[\d,]+ of 1,000,100 .* to ", run("ppamltracer", "summary", "t").stdout
        )
    while summary().warnings("running"):
        time.sleep(0.05)
    [killed], profile = summary()["fits"], summary()
    assert killed["state"] == "killed" and (way == "emcee" or killed["chains"][0]["gradients_per_draw"] >= 1)
    assert all(after["iterations"] >= before["iterations"] for after, before in zip(killed["chains"], seen))
    workers = [process for process in profile["processes"] if "(chain" in process["name"]]
    assert len(workers) == (2 if way in ("pymc pymc", "cmdstanpy") else 0) and all(it["cpu_ns"] > 0 for it in workers)
    run("ppamltracer", "recover", "t")
    assert summary()["fits"] == [killed]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pymc", "pymc pymc"])
def test_ctrl_c_leaves_an_interrupted_fit(python, way):
    with running(python, PROGRAMS / "long_fit.py", way, 100_000) as process:
        seen = wait_for(process, lambda chains: is_sampling(chains) and min(it["iterations"] for it in chains) > 200)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(timeout=300)
    [fit] = summary()["fits"]
    assert fit["state"] == "interrupted" and fit["ess_bulk"] > 10 and not misfits()
    assert all(after["iterations"] >= before["iterations"] for after, before in zip(fit["chains"], seen))


@pytest.mark.slow
def test_each_of_blackjaxs_loops_is_a_fit(python):
    run(*AUTO, "--", python, PROGRAMS / "blackjax_loops.py", timeout=900)
    expected, profile = facts(), summary()
    found = [
        {
            "iterations": [chain["iterations"] for chain in fit["chains"]],
            "gradients": fit["gradients"],
            "has_ess": fit["ess_bulk"] is not None,
        }
        for fit in profile["fits"]
    ]
    assert dict(zip(expected, found)) == expected and len(found) == len(expected) and not misfits()
    assert profile.calls["fit"] == 2 and {fit["state"] for fit in profile["fits"]} == {"finished"}


@pytest.mark.slow
def test_what_blackjax_is_given_still_pickles_and_exports(python):
    source = """
        import blackjax, cloudpickle, jax, pickle
        double = jax.jit(lambda x: 2 * x)
        assert cloudpickle.loads(cloudpickle.dumps(double))(2) == jax.export.export(double)(1.0).call(2.0) == 4
        assert pickle.loads(pickle.dumps(blackjax.nuts.build_kernel)) is blackjax.mcmc.nuts.build_kernel
    """
    run(*AUTO, "--", python, script(source), timeout=600)


@pytest.mark.slow
def test_numpyros_loops_that_cannot_report_run_and_give_no_false_count(python):
    source = """
        import jax, numpyro
        kernel = numpyro.infer.NUTS(lambda: numpyro.sample("x", numpyro.distributions.Normal()), max_tree_depth=2)
        options = {"num_warmup": 4, "num_samples": 6, "progress_bar": False}
        numpyro.infer.MCMC(kernel, num_chains=2, chain_method=lambda f: jax.vmap(f), **options).run(jax.random.key(0))
        with jax.disable_jit(), numpyro.util.control_flow_prims_disabled():
            numpyro.infer.MCMC(numpyro.infer.NUTS(kernel.model, max_tree_depth=2), **options).run(jax.random.key(0))
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    found = [([chain["iterations"] for chain in fit["chains"]], fit["gradients"]) for fit in summary()["fits"]]
    assert found == [([10, 10], None), ([10], None)] and not misfits()


@pytest.mark.slow
def test_chains_in_turn_are_one_fit_unless_their_data_differ(python):
    source = """
        import blackjax, jax, jax.numpy as jnp
        def density(x):
            return jnp.logaddexp(-(x - modes) ** 2 / 2, -(x + modes) ** 2 / 2).sum()
        for modes in [jnp.ones(1) * 20, jnp.ones(1) * 30]:
            nuts = blackjax.nuts(density, 0.7, jnp.ones(1))
            def step(state, key):
                state, info = nuts.step(key, state)
                return state, state
            for chain in range(4):
                jax.lax.scan(step, nuts.init(modes * (-1) ** chain), jax.random.split(jax.random.key(chain), 500))
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    assert [(len(fit["chains"]), fit["r_hat"] > 1.5, fit["ess_bulk"] < 10) for fit in summary()["fits"]] == [
        (4, True, True)
    ] * 2


@pytest.mark.slow
def test_no_free_parameter_is_skipped_and_one_that_never_moves_is_the_worst(python):
    source = """
        import numpy, pymc
        options = {"tune": 100, "chains": 2, "cores": 1, "random_seed": 1, "compute_convergence_checks": False}
        with pymc.Model():
            pymc.Deterministic("wide", pymc.Normal("a") * numpy.linspace(1, 3, 60_000))
            pymc.NormalMixture("b", w=[0.5, 0.5], mu=[-10, 10], sigma=1, shape=2)
            pymc.sample(500, nuts_sampler="pymc", initvals=[{"b": [-10.0, -10]}, {"b": [-10.0, 10]}], **options)
        with pymc.Model():
            moving, stuck = pymc.Normal("moving"), pymc.Normal("stuck", sigma=1e-9)
            pymc.sample(200, step=[pymc.Slice([moving]), pymc.Metropolis([stuck], scaling=1e9)], **options)
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    apart, stuck = summary()["fits"]
    assert apart["worst_parameter"] == "b[1]" and apart["r_hat"] > 1.5
    assert (stuck["worst_parameter"], stuck["ess_bulk"], stuck["r_hat"], stuck["gradients"]) == ("stuck", 1, None, None)


def test_pymc_warns_and_fails_as_it_would_without_us(python):
    source = """
        import pymc
        with pymc.Model():
            pymc.Potential("penalty", -pymc.Normal("slope") ** 2)
            pymc.sample_prior_predictive(5)
    """
    command = [python, "-W", "error::UserWarning:__main__", "-W", "always::DeprecationWarning", script(source)]
    plain, ours = run(*command, code=1, timeout=600), run(*AUTO, "-q", "--", *command, code=1, timeout=600)
    assert ours.stderr == plain.stderr and "UserWarning" in ours.stderr


@pytest.mark.slow
def test_a_frozen_clock_changes_no_figure(python):
    source = """
        import emcee, freezegun, jax, numpy, numpyro, pymc
        with freezegun.freeze_time("2031-03-04"), pymc.Model():
            pymc.Normal("level")
            for sampler in ["pymc", "nutpie"]:
                pymc.sample(2000, tune=200, chains=2, cores=1, nuts_sampler=sampler, progressbar=False)
            emcee.EnsembleSampler(8, 2, lambda x: -x @ x).run_mcmc(numpy.random.normal(size=(8, 2)), 100)
            kernel = numpyro.infer.NUTS(lambda: numpyro.sample("x", numpyro.distributions.Normal()))
            numpyro.infer.MCMC(kernel, num_warmup=50, num_samples=50).run(jax.random.key(0))
    """
    run(*AUTO, "--", python, script(source), timeout=600)
    profile = summary()
    assert [0 < fit["sampler_ns"] < profile["wall_ns"] and fit["ess_bulk"] > 0 for fit in profile["fits"]] == [True] * 4
    assert profile.phase("drawing")["min_ns"] > 0 and profile["lost_events"] == 0 and not misfits()


def test_jax_has_its_own_count_of_compilations_and_no_callback_where_none_can_run(python):
    source = """
        import jax, numpyro
        from jax._src import xla_bridge
        events, real = [], xla_bridge.local_devices
        jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
        jax.devices()
        def without_a_cpu(process_index=None, backend=None, host_id=None):
            if backend == "cpu":
                raise RuntimeError("Unknown backend cpu")
            return real(process_index, backend, host_id)
        xla_bridge.local_devices = without_a_cpu
        kernel = numpyro.infer.NUTS(lambda: numpyro.sample("x", numpyro.distributions.Normal().expand([1000])))
        numpyro.infer.MCMC(kernel, num_warmup=200, num_samples=500, progress_bar=False).run(jax.random.key(0))
        print(events.count("/jax/core/compile/backend_compile_duration"))
    """
    count = int(run(*AUTO, "-q", "--", python, script(source), timeout=600).stdout)
    profile = summary()
    assert profile.calls["compilation"] == count and profile["fits"][0]["chains"][0]["iterations"] == 700
    waiting = profile.phase("warm-up and sampling")
    assert waiting["self_cpu_ns"] is None or waiting["self_cpu_ns"] + waiting["queued_ns"] > waiting["self_ns"] / 2
