"""`run --auto` on scripts that do not know of us, with the real libraries. Each notes the library's own figures."""

import importlib.metadata
import importlib.util
import json
import shutil
import sys
import time
from pathlib import Path

import pytest
from ppamltracer import load
from support import TESTS, run, summary

pytestmark = pytest.mark.slow
PROGRAMS = TESTS / "auto" / "programs"
IS_NEWEST = not importlib.metadata.version("pymc").startswith("5.") if importlib.util.find_spec("pymc") else False


def facts():
    return json.loads(Path("facts.json").read_text())


def covered_seconds():
    """The time in which some phase is open, on any lane."""
    covered = reached = 0
    for call in load("t").calls():
        end = call.start_ns + call.duration_ns
        covered, reached = covered + max(0, end - max(reached, call.start_ns)), max(reached, end)
    return covered / 1e9


def traced(program, *arguments, warns=(), **variables):
    """Runs it without us and with us. Returns the summary, its counters, and what the script has noted."""
    command = [sys.executable, PROGRAMS / program, *(it if isinstance(it, str) else json.dumps(it) for it in arguments)]
    run(*command, timeout=600, **variables)
    plain, began = facts(), time.perf_counter()
    run("ppamltracer", "run", "--auto", "-q", "--", *command, timeout=600, **variables)
    seconds, theirs, profile = time.perf_counter() - began, facts(), summary("t", "--by", "lane")
    if theirs.get("draws") != plain.get("draws"):
        # What Numba has just compiled rounds differently from what it takes from its cache.
        run(*command, timeout=600, **variables)
        plain = facts()
    assert [theirs.get(it) for it in ["draws", "compilations"]] == [plain.get(it) for it in ["draws", "compilations"]]
    remarks = [warning["message"] for warning in profile["warnings"] if warning["kind"] == "auto"]
    assert profile["complete"] and len(remarks) == len(warns), profile["warnings"]
    assert all(any(text in remark for remark in remarks) for text in warns), remarks
    counters, covered = {counter["name"]: counter["last"] for counter in profile["counters"]}, covered_seconds()
    print(f"covered {covered * 1e9 / profile['wall_ns']:.1%} of the trace, {covered / seconds:.1%} of {seconds:.1f} s")
    print(counters, {name: value for name, value in theirs.items() if name != "draws"})
    assert covered >= 0.95 * profile["wall_ns"] / 1e9
    return profile, counters, theirs


def phases_on(profile, lane):
    return {phase["name"] for it in profile["lanes"] if it["name"] == lane for phase in it["phases"]}


def assert_agree(counters, theirs, *names):
    for name in names:
        assert counters[name] == pytest.approx(theirs[name], rel=1e-3 if name.startswith(("ess", "r_")) else 0), name


PYMC = {
    "own": {"nuts_sampler": "pymc"},
    "own, in workers": {"nuts_sampler": "pymc", "cores": 2},
    "the default": {},
    "nutpie": {"nuts_sampler": "nutpie"},
    "numpyro": {"nuts_sampler": "numpyro"},
    "blackjax": {"nuts_sampler": "blackjax", "progressbar": False},
}
NUTPIES_OTHER_WORK = {("chain 0", "chain initialisation"), ("main", "conversion")}


@pytest.mark.parametrize("case", [case for case in PYMC if not (IS_NEWEST and case in ("blackjax", "nutpie"))])
def test_pymc(case):
    """The newest PyMC cannot drive the newest BlackJAX, and takes nutpie by default."""
    warns = {"nutpie": ["timed as one"]}.get(case, [])
    profile, counters, theirs = traced("with_pymc.py", PYMC[case], warns=warns)
    stages = {"imports", "building", "compilation", "initialisation", "conversion", "prior sampling"}
    assert stages <= phases_on(profile, "main")
    assert_agree(counters, theirs, "divergences", "ess_bulk", "r_hat")
    if case == "nutpie":
        assert "tuning and drawing" in profile.calls
        return
    starting = {"chain initialisation"} if case == "the default" and IS_NEWEST else set()
    assert phases_on(profile, "chain 0") - starting == phases_on(profile, "chain 1") == {"tuning", "drawing"}
    # PyMC keeps no statistics of NumPyro's warm-up.
    assert counters["gradients"] == theirs["gradients"] or case == "numpyro"
    if case in ("own", "the default"):
        # With nutpie, PyMC's time also has the start of its first chain, and its conversion.
        calls = [it for it in load("t").calls() if (it.lane, it.phase) in NUTPIES_OTHER_WORK] if starting else []
        more = sum(call.duration_ns for call in calls) / 1e9
        assert counters["sampler_seconds"] + more == pytest.approx(theirs["seconds"], rel=0.05)


@pytest.mark.skipif(not IS_NEWEST, reason="PyMC 5's nutpie does not report on its chains")
def test_initialisation_lasts_until_the_first_of_nutpies_chains_begins():
    run("ppamltracer", "run", "--auto", "-q", "--", sys.executable, PROGRAMS / "with_pymc.py", "{}", timeout=600)
    calls = list(load("t").calls())
    began = min(call.start_ns for call in calls if call.phase == "tuning")
    ended = max(call.start_ns + call.duration_ns for call in calls if call.phase.endswith("initialisation"))
    assert ended == pytest.approx(began, abs=1_000_000)
    assert summary().phase("initialisation")["cpu_ns"] > 0


@pytest.mark.parametrize(
    ("method", "has_bar"),
    [("sequential", True), ("sequential", False), ("parallel", True), ("vectorized", True), ("vectorized", False)],
)
def test_numpyro(method, has_bar, monkeypatch):
    # NumPyro turns its bar off for these.
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    options = {"chain_method": method, "progress_bar": has_bar}
    profile, counters, theirs = traced("with_numpyro.py", {**options, "apart": True})
    assert_agree(counters, theirs, "gradients", "divergences")
    for lane in ["chains"] if method == "vectorized" else ["chain 0", "chain 1"]:
        assert phases_on(profile, lane) == {"warm-up", "sampling"}
    assert {"imports", "compilation", "prior sampling"} <= phases_on(profile, "main")


def test_numpyro_in_one_run_counts_the_warm_up_that_it_does_not_keep():
    _, counters, theirs = traced("with_numpyro.py", {"progress_bar": False})
    assert theirs["gradients"] + 2 * 500 <= counters["gradients"] < 3 * theirs["gradients"]


def test_the_persistent_cache_stays_in_use():
    cache = {"JAX_COMPILATION_CACHE_DIR": "cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    profile, _, _ = traced("with_numpyro.py", {"progress_bar": False}, warns=["persistent cache"], **cache)
    assert profile.phase("compilation")["total_ns"] > 0 and "warm-up and sampling" in profile.calls


@pytest.mark.parametrize("loop", ["scan", "positions", "helper", "python", "vmap", "jit"])
def test_blackjax(loop):
    profile, counters, theirs = traced("with_blackjax.py", loop)
    assert profile.calls["warm-up"] == 1 and profile.calls["sampling"] == (1000 if loop == "python" else 1)
    own = sum(profile.phase(name)["self_ns"] for name in ["warm-up", "sampling"])
    assert counters["sampler_seconds"] == pytest.approx(own / 1e9, rel=0.05)
    assert_agree(counters, theirs, "gradients", "divergences")
    assert counters["ess_bulk"] > 100
    if loop == "positions":
        assert counters["ess_bulk"] == traced("with_blackjax.py", "scan")[1]["ess_bulk"]


@pytest.mark.skipif(not IS_NEWEST, reason="CmdStanPy is installed beside the newest PyMC")
@pytest.mark.parametrize("keeps_warm_up", [True, False])
def test_cmdstanpy(keeps_warm_up, tmp_path_factory):
    model = tmp_path_factory.getbasetemp() / "regression.stan"
    if not model.exists():
        shutil.copy(PROGRAMS / model.name, model)
    profile, counters, theirs = traced("with_cmdstanpy.py", str(model), {"save_warmup": keeps_warm_up})
    assert_agree(counters, theirs, "gradients", "divergences", "ess_bulk", "ess_tail", "r_hat")
    assert counters["sampler_seconds"] == pytest.approx(theirs["seconds"], abs=0.005)
    totals = {(total["name"], total["lane"]): total for total in profile["totals"]}
    assert {name for name, _ in totals} == {"priors", "likelihood"} and len(totals) == 4
    assert totals["likelihood", "chain 2"]["line"] == 15 and "compilation" in profile.calls
    assert phases_on(profile, "chain 1") == phases_on(profile, "chain 2") == {"warm-up", "sampling"}
    assert "likelihood on chain 1" in run("ppamltracer", "annotate", "t").stdout


@pytest.mark.parametrize("program", ["ten_in_pymc.py", "ten_in_numpyro.py"])
def test_the_dear_variable_comes_first_with_its_line(program):
    shown = run("ppamltracer", "run", "--auto=variables", "--", sys.executable, PROGRAMS / program, timeout=900).stdout
    print(shown)
    [model], lines = summary()["models"], (PROGRAMS / program).read_text().split("\n")
    first, second, *others = model["variables"]
    assert first["name"] == "dear" and '"dear"' in lines[first["line"] - 1] and len(others) == 9
    assert first["gradient_ns"] > 5 * second["gradient_ns"] and model["sum_ns"] == model["gradient_ns"]
    # Each variable's time is rounded by itself.
    assert abs(sum(variable["gradient_ns"] for variable in model["variables"]) - model["sum_ns"]) <= 11
    assert "(shared work)" in [variable["name"] for variable in model["variables"]]
    assert "measured apart from the run" in shown and not summary().warnings("auto")
    [beside] = [row for row in run("ppamltracer", "annotate", "t").stdout.split("\n") if '"dear"' in row]
    assert " µs " in beside or " ms " in beside
    # The measuring takes many times as long as this margin.
    assert summary()["wall_ns"] / 1e9 < facts()["seconds"] + 1


@pytest.mark.parametrize(("library", "phase"), [("pymc", "fit"), ("numpyro", "fit"), ("population", "drawing")])
def test_other_ways_to_fit(library, phase):
    run("ppamltracer", "run", "--auto", "--", sys.executable, PROGRAMS / "other_fits.py", library, timeout=600)
    assert summary().calls[phase] == (8 * 50 if library == "population" else 1) and not summary().warnings("auto")


STOPPED = """
import os, signal, sys, time, pymc
def stop(trace, draw):
    time.sleep(0.005)
    if draw.draw_idx == 149:
        os.kill(os.getpid(), getattr(signal, sys.argv[1]))
with pymc.Model():
    pymc.Normal("x")
    pymc.sample(1000, tune=100, chains=1, nuts_sampler="pymc", callback=stop, compute_convergence_checks=False)
"""


@pytest.mark.parametrize(("signal", "code"), [("SIGINT", 0), ("SIGKILL", 137)])
def test_neither_an_interrupt_nor_a_kill_loses_an_iteration(signal, code):
    run("ppamltracer", "run", "--auto", "--", sys.executable, "-c", STOPPED, signal, code=code, timeout=600)
    assert (summary().calls["tuning"], summary().calls["drawing"]) == (100, 50)


@pytest.mark.parametrize("library", ["pymc", "numpyro"])
def test_a_helper_of_ours_does_not_record_the_chains_twice(library):
    run("ppamltracer", "run", "--auto", "--", sys.executable, PROGRAMS / "other_fits.py", f"our {library}", timeout=600)
    calls = summary().calls
    assert (calls["tuning"], calls["drawing"]) == (100, 100) if library == "pymc" else calls["sampling"] == 1
