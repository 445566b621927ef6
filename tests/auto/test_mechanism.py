"""What `--auto` does around any library, shown with emcee, which is quick, and with stand-ins for other versions."""

import json
import os
import re
import sys
import textwrap
from pathlib import Path

import numpy
import ppamltracer
import pytest
from browser import opened
from support import TESTS, run, summary, whole

EMCEE = TESTS / "auto" / "programs" / "with_emcee.py"
FIT = """
    import emcee, numpy
    def fit(steps=200):
        sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x / 2)
        sampler.run_mcmc(numpy.random.normal(size=(8, 2)), steps)
"""


def write(path, *sources):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(map(textwrap.dedent, sources)))


def auto(*arguments, **settings):
    return run("ppamltracer", "run", "--auto", "--", sys.executable, *arguments, **settings)


def traced_ns():
    """From the first time in the program's own stream to its last."""
    ticks = [int(line, 16) for line in Path("t.1.events").read_text().split("\n") if re.fullmatch("[0-9a-f]+", line)]
    return 1000 * (ticks[-1] - ticks[0])


def counters(base="t"):
    return {counter["name"]: counter for counter in summary(base)["counters"]}


@pytest.mark.parametrize("pool", ["none", "fork"])
def test_emcee_shows_its_steps_and_draws_the_same(pool):
    run(sys.executable, EMCEE, "none")
    plain = json.loads(Path("facts.json").read_text())
    shown, theirs, profile = auto(EMCEE, pool).stdout, json.loads(Path("facts.json").read_text()), whole()
    assert theirs["draws"] == plain["draws"]
    assert {"sampling": 2, "step": 1000, "log-probability": 16 * 1001}.items() <= profile.calls.items()
    # A stall may also fall between two steps, so the chain's time is set between theirs and the program's own clock.
    assert 0.95 * profile.phase("step")["total_ns"] <= profile["efficiency"]["sampler_ns"] <= theirs["seconds"] * 1e9
    assert len(profile["processes"]) == (1 if pool == "none" else 3)
    assert shown.startswith("with_emcee.py took ") and "One effective sample costs " in shown
    assert profile.phase("sampling")["file"] == str(EMCEE)


def test_ess_and_r_hat_are_those_that_theory_gives():
    """Chains of x' = r x + noise have (1 - r) / (1 + r) effective samples for each draw."""
    source = """
        import emcee, numpy, scipy.signal, sys
        noise = numpy.random.default_rng(0).normal(size=(20_000, 8, 2))
        chain = noise.copy()
        chain[..., 1] = scipy.signal.lfilter([1], [1, -0.8], noise[..., 1], axis=0)
        chain[:, 0] += float(sys.argv[1])
        sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x)
        sampler.run_mcmc(noise[0], 1)
        sampler.backend.chain, sampler.backend.iteration = chain, len(chain)
    """
    write("script.py", source)
    auto("script.py", 0)
    assert (
        counters()["ess_bulk"]["last"] == pytest.approx(160_000 / 9, rel=0.05) and counters()["r_hat"]["last"] < 1.002
    )
    auto("script.py", 3)
    assert counters()["ess_bulk"]["last"] < 100 and counters()["r_hat"]["last"] > 1.2


def test_counters_are_for_the_whole_script_so_far_and_survive_a_merge():
    write("script.py", FIT, "fit()\nfit()\nfit(2)")
    auto("script.py")
    ess, profile = counters()["ess_bulk"], whole()
    assert ess["samples"] == 3 and ess["min"] < ess["last"] == ess["max"]
    assert "1 of the 3 fits add no effective samples" in profile.warnings("auto")
    # The counters are added after the program's end, but at their own times, so the trace gets no longer.
    assert profile["wall_ns"] <= traced_ns()
    run("ppamltracer", "run", "--auto", "-o", "u", "--", sys.executable, "script.py")
    run("ppamltracer", "merge", "t", "u", "-o", "both")
    assert counters("both")["ess_bulk"]["last_sum"] == pytest.approx(ess["last"] + counters("u")["ess_bulk"]["last"])
    assert "2 of the 6 fits add no effective samples" in summary("both").warnings("auto")
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert "Effective samples per second" in page.locator("#samplers").text_content()


@pytest.mark.parametrize("between", ["", "backend.reset(8, 2)"], ids=["resumed", "cleared"])
def test_samplers_that_share_a_backend_each_count_their_own_steps(between):
    source = f"""
        import emcee, numpy
        numpy.random.seed(1)
        backend, kept = emcee.backends.Backend(), []
        for steps in [2000, 20]:
            {between}
            kept.append(emcee.EnsembleSampler(8, 2, lambda x: -x @ x / 2, backend=backend))
            kept[-1].run_mcmc(numpy.random.normal(size=(8, 2)), steps)
    """
    write("script.py", source)
    auto("script.py")
    ess = counters()["ess_bulk"]
    assert ess["samples"] == 2 and 100 < ess["min"] < ess["last"] < ess["min"] + 50


@pytest.mark.parametrize("keeps", [True, False])
def test_a_pools_fits_are_counted_even_if_it_keeps_its_samplers(keeps):
    source = f"""
        import multiprocessing
        kept = []
        def work(_):
            sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x / 2)
            kept.extend([sampler] * {keeps})
            sampler.run_mcmc(numpy.random.normal(size=(8, 2)), 100)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(3))
    """
    write("script.py", FIT, source)
    auto("script.py")
    assert [fit["state"] for fit in summary()["fits"]] == ["finished"] * 3 and counters()["ess_bulk"]["samples"] == 3


def test_a_timeout_that_strikes_within_a_hook_reaches_the_program():
    library = """
        import time
        class Result(dict):
            def __missing__(self, _): time.sleep(60)
        compile_pymc_model = compile_stan_model = sample = lambda blocking=True, return_raw_trace=False: Result()
    """
    write("site-packages/nutpie/__init__.py", library)
    source = """
        import signal, sys
        sys.path.insert(0, "site-packages")
        import nutpie
        def expire(*_): raise TimeoutError("the program's own")
        signal.signal(signal.SIGALRM, expire), signal.setitimer(signal.ITIMER_REAL, 0.5)
        nutpie.sample()
    """
    write("script.py", source)
    assert "\nTimeoutError: the program's own" in auto("script.py", code=1).stderr


def test_a_block_says_that_it_misses_workers_from_before():
    source = """
        import concurrent.futures, ppamltracer
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            pool.submit(abs, 1).result()
            with ppamltracer.auto():
                pass
    """
    write("script.py", source)
    run(sys.executable, "script.py")
    assert "started before this block" in summary().warnings("auto")


def test_modules_and_test_runs_are_traced():
    write("test_it.py", FIT, "def test_fit(): fit()\nif __name__ == '__main__': fit()")
    for arguments in [["-m", "test_it"], ["-m", "pytest", "-q", "-p", "no:cacheprovider", "test_it.py"]]:
        auto(*arguments)
        assert whole().calls["step"] == 200 and "ess_bulk" in counters()


def test_the_program_sees_no_change():
    write("site/sitecustomize.py", "import builtins\nbuiltins.customised = True")
    write("old.py", "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)")
    write("broken.py", "1 / 0")
    source = """
        import sys, old, sitecustomize
        print(customised, sitecustomize.__file__, sys.path, sys.argv)
        print({"numpy", "emcee", "jax", "pymc"} & set(sys.modules))
        import broken
    """
    write("script.py", source)
    path = ":".join([str(Path("site").absolute()), *sys.path[1:]])
    plain = run(sys.executable, "script.py", code=1, PYTHONPATH=path)
    ours = run("ppamltracer", "run", "--auto", "-q", "--", sys.executable, "script.py", code=1, PYTHONPATH=path)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr) and "script.py:2: Deprecation" in ours.stderr


@pytest.mark.parametrize(
    "library",
    [
        "def sample(x): return x + 1",
        "def compile_pymc_model(): pass\ncompile_stan_model = sample = lambda x, blocking=True: x + 1",
    ],
    ids=["a function is gone", "a result has another shape"],
)
def test_a_hook_that_does_not_fit_gives_one_warning_and_the_program_runs_on(library):
    write("site-packages/nutpie/__init__.py", "__version__ = '99.0'", library)
    source = "import sys; sys.path.insert(0, 'site-packages'); import nutpie; print(nutpie.sample(1), nutpie.sample(2))"
    done = auto("-W", "error", "-c", source)
    [warning] = [line for line in done.stderr.split("\n") if "does not fit" in line]
    assert done.stdout.startswith("2 3\n") and "nutpie 99.0" in warning and "the hook on nutpie." in warning


def test_the_programs_own_error_passes_through_the_hooks():
    write("script.py", FIT.replace("-x @ x / 2", "1 / 0"), "fit()")
    assert "ZeroDivisionError" in auto("script.py", code=1).stderr
    assert whole().calls["log-probability"] == 1 and not summary().warnings("unfinished") + summary().warnings("auto")


def test_our_own_wrapper_does_not_count_twice():
    source = """
        import emcee, numpy, ppamltracer
        with ppamltracer.Tracer() as tracer:
            wrapped = ppamltracer.emcee.LogProbability(tracer, lambda x: -x @ x)
            emcee.EnsembleSampler(8, 2, wrapped).run_mcmc(numpy.random.normal(size=(8, 2)), 10)
    """
    write("script.py", source)
    auto("script.py")
    assert whole().calls["log-probability"] == 88


def test_a_python_without_the_package_prints_the_same_and_is_named_in_the_summary():
    run(sys.executable, "-m", "venv", "--without-pip", "bare")
    done = run("ppamltracer", "run", "--auto", "--", "sh", "-c", "bare/bin/python -c 'print(1)' 2>&1", PYTHONPATH="")
    assert done.stdout == "1\n" and "is not traced: No module named 'ppamltracer'" in done.stderr
    source = "import subprocess; print(subprocess.getoutput('bare/bin/python -c \"print(1)\"'))"
    assert auto("-c", source).stdout.startswith("1\nt: ")
    assert "bare/bin/python is not traced" in summary().warnings("auto")


@pytest.mark.parametrize("options", [["--auto"], ["--functions"]], ids=" ".join)
def test_the_program_imports_the_same_modules(options):
    for name in ["weakref", "json", "_weakrefset"]:
        write(f"{name}.py", f"print('my own {name}')")
    write("script.py", "import sys; print(sorted(it for it in sys.modules if 'ppaml' not in it)); import weakref, json")
    for path in ["", "."]:
        plain = run(sys.executable, "script.py", PYTHONPATH=path)
        ours = run("ppamltracer", "run", *options, "-q", "--", sys.executable, "script.py", PYTHONPATH=path)
        assert (ours.stdout, ours.stderr) == (plain.stdout, "") and whole()["processes"]


def test_an_adapter_neither_runs_nor_hides_a_module_of_the_programs():
    write("site-packages/nutpie/__init__.py", "compile_pymc_model = compile_stan_model = sample = lambda: 1")
    for name in ["signal", "dataclasses"]:
        write(f"{name}.py", f"print('my own {name}')")
    write("script.py", "import sys; sys.path.append('site-packages'); import nutpie; print('then'); import signal")
    assert auto("script.py").stdout.startswith("then\nmy own signal\nt: ")


def test_a_command_that_sets_its_own_path_is_traced():
    for version in ["old", "new"]:
        write(f"{version}/model.py", f"def {version}(): pass\n{version}()")
    lines = [f"PYTHONPATH=old {sys.executable} -m model", f"true && env PYTHONPATH=new {sys.executable} -m model"]
    compared = json.loads(run("ppamltracer", "bench", "--functions", "--runs=1", "--json", *lines).stdout)
    verdicts = {phase["name"]: phase["verdict"] for phase in compared["phases"]}
    assert (verdicts["model.old"], verdicts["model.new"]) == ("removed", "added")


@pytest.mark.parametrize(
    "leaving", ["os.execvp('true', ['true'])", "os._exit(0)", "type('Worker', (), {'leave': os._exit})().leave(0)"]
)
def test_a_python_that_leaves_by_itself_is_complete(leaving):
    run("ppamltracer", "run", "--auto", "--", "sh", "-c", f'{sys.executable} -c "import json, os; {leaving}"; true')
    assert whole().calls["imports"] >= 1


def test_an_exec_that_fails_looks_the_same():
    write("script.py", "import os\nprint(os.execve in os.supports_fd)\nos.execv('/nonexistent', ['nothing'])")
    plain = run(sys.executable, "script.py", code=1)
    ours = run("ppamltracer", "run", "--auto", "-q", "--", sys.executable, "script.py", code=1)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)


def test_a_block_traces_libraries_that_are_loaded_already_and_leaves_nothing_behind():
    import emcee

    def fit():
        emcee.EnsembleSampler(8, 2, lambda x: -x @ x / 2).run_mcmc(numpy.random.normal(size=(8, 2)), 50)

    environment = dict(os.environ)
    for functions in [False, True, "nothing"]:
        with ppamltracer.auto(functions=functions) as block:
            fit()
        fit()
        assert block.profile["step"].calls == 50 and block.profile.counters["ess_bulk"].last > 0
        assert any(name.endswith(".fit") for name in block.profile) == (functions is True)
        assert block.profile.complete and block.profile.unmatched_stops == 0
    assert dict(os.environ) == environment and sys.getprofile() is None


def test_a_notebook_shows_the_page():
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc", ip=str(Path("../kernel").absolute()))
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=60)
        cells = ["import ppamltracer", textwrap.dedent(FIT), "%%ppamltracer --functions\nfit()\nx = 1\nx + 41"]
        shown = []
        for cell in [*cells, "with ppamltracer.auto():\n    fit(x * 30)"]:
            reply = client.execute_interactive(cell, timeout=120, output_hook=lambda it: shown.append(it["content"]))
            assert reply["content"]["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    magic, value, block = (content["data"] for content in shown if "data" in content)
    assert "<iframe" in magic["text/html"] and "<iframe" in block["text/html"]
    assert "__main__.fit" in magic["text/plain"] and "__main__.fit" not in block["text/plain"]
    assert whole().calls["step"] == 30 and value["text/plain"] == "42"
    # The cell is in no file, so the trace has its text.
    assert re.search(r"sampler.run_mcmc\(.*\n.*└ fit 1: ESS", run("ppamltracer", "annotate", "t").stdout)
