"""Fits that a sampler's author reports, from Python and from C, and what the commands show of them."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
import tracemalloc
from pathlib import Path

import numpy
import ppamltracer
import pytest
from browser import opened
from ppamltracer import Tracer, load
from support import ROOT, THREE_FILES, compile_c, files, run, summary, whole

RANDOM = numpy.random.default_rng(0).normal(size=(2, 400, 3))


def report(tracer, name, draws, **options):
    with tracer.begin_fit(name, library="mine", chains=2, warm_up=100, draws=400) as fit:
        for chain in fit.chains:
            chain.start()
            chain.advance(100, gradients=700, divergences=9, seconds=0.5)
            chain.advance(400, gradients=numpy.int32(1200), divergences=numpy.True_, step_size=0.25, seconds=1)
        fit.add_draws("x", draws, **options)


def test_each_fit_has_its_own_record_in_every_reader():
    with Tracer() as tracer:
        report(tracer, "sound", RANDOM)
        report(tracer, "<b>apart", RANDOM + numpy.array([0, 9])[:, None, None] * [0, 1, 0])
    sound, apart = summary()["fits"]
    expected = {"library": "mine", "file": __file__, "state": "finished", "gradients": 3800, "divergences": 2}
    assert sound.items() >= {**expected, "sampler_ns": 3e9, "warm_up_ns": 1e9, "max_depth_draws": None}.items()
    assert "begin_fit(" in Path(__file__).read_text().split("\n")[sound["line"] - 1]
    chain = {
        "name": "chain 1",
        "iterations": 500,
        "planned_iterations": 500,
        "gradients_per_draw": 3,
        "step_size": 0.25,
    }
    assert sound["chains"][1].items() >= chain.items() and sound["ess_bulk"] > 500
    assert apart["worst_parameter"] == "x[1]" and apart["r_hat"] > 1.5 and files() == THREE_FILES
    assert [{**vars(fit), "chains": list(map(vars, fit.chains))} for fit in load("t").fits] == [sound, apart]
    sentence = r"Fit <b>apart at test_fits.py:\d+ \(mine, 2 chains\) has not converged: .* 3 effective .* x\[1\],"
    assert re.search(sentence, " ".join(str(load("t")).split()))
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert page.locator("#fits tbody").first.locator("td:first-child").all_text_contents() == ["sound", "<b>apart"]
        assert "500 of 500" in page.locator("#fits").text_content()


def test_draws_that_are_indexed_by_draw_first_are_refused():
    with Tracer() as tracer, pytest.raises(ValueError, match="for 400 chains, and the fit has 2"):
        report(tracer, "transposed", RANDOM.swapaxes(0, 1))


def test_the_worst_parameter_is_one_whose_chains_disagree_if_any_do():
    waves = numpy.sin(numpy.arange(400) * math.pi / 20)
    slow_but_agreed, apart_in_scale = numpy.array([waves, waves]), RANDOM[..., 0] * [[1], [30]]
    with Tracer() as tracer:
        report(tracer, "fit", numpy.stack([slow_but_agreed, apart_in_scale], axis=-1))
    [fit] = summary()["fits"]
    assert fit["worst_parameter"] == "x[1]" and fit["r_hat"] > 1.2 and fit["ess_bulk"] < 100


def test_a_run_that_is_killed_in_a_fit_lasts_until_the_last_report():
    program = """import os, time, ppamltracer
with ppamltracer.Tracer() as tracer:
    with tracer.create_phase("compiling").running():
        [chain] = tracer.begin_fit(chains=1, draws=10).chains
    time.sleep(0.3)
    chain.advance(5)
    os.kill(os.getpid(), 9)"""
    run(sys.executable, "-c", program, code=-9)
    result = summary()
    assert result["wall_ns"] >= 299e6 + result.phase("compiling")["total_ns"]


def test_fits_survive_a_merge_and_give_the_samplers_counters():
    for base in ["a", "b"]:
        with Tracer(base) as tracer:
            report(tracer, "same", RANDOM)
    run("ppamltracer", "merge", "b", "a", "-o", "t")
    first, second = whole()["fits"]
    assert first == summary("a")["fits"][0] and second == {**summary("b")["fits"][0], "name": "same #2"}
    counters = load("t").counters
    assert (counters["gradients"].last_sum, counters["ess_bulk"].last) == (7600, 2 * first["ess_bulk"])


def test_a_counter_of_the_programs_own_is_not_counted_again():
    with Tracer() as tracer:
        report(tracer, None, RANDOM)
        tracer.create_counter("gradients").sample(3800)
    assert load("t").counters["gradients"].last_sum == 3800


class OnDisk:
    """An array of which only what is asked for is in memory."""

    shape = (2, 200, 30, 1000)

    def __getitem__(self, index):
        block = numpy.random.default_rng(0).normal(size=numpy.broadcast_to(0, self.shape)[index].shape)
        block[1] += 50 * (numpy.arange(30_000).reshape(30, 1000)[index[2:]] == 29_998)
        return block


def test_draws_on_disk_are_read_in_blocks_and_none_is_skipped():
    tracemalloc.start()
    with Tracer() as tracer:
        report(tracer, None, OnDisk())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert summary()["fits"][0]["worst_parameter"] == "x[29,998]" and peak < 8 * numpy.prod(OnDisk.shape) * 0.7


def test_lists_and_arrays_give_the_same_and_ragged_ones_are_refused():
    with Tracer() as tracer:
        for draws in [RANDOM, RANDOM.tolist(), list(RANDOM), [list(chain) for chain in RANDOM]]:
            report(tracer, None, draws)
        for draws in [[1.0, 2.0], [[1.0, 2.0], [1.0]], [RANDOM[0], RANDOM[1, 1:]], RANDOM[0, 0]]:
            with pytest.raises(ppamltracer.InvalidArgumentError, match="'x' must be indexed by chain"):
                report(tracer, None, draws)
    fits = summary()["fits"]
    assert len({fit["ess_bulk"] for fit in fits[:4]}) == 1 and [fit["state"] for fit in fits[4:]] == ["failed"] * 4


def test_a_disabled_tracer_takes_reports_and_writes_nothing():
    with Tracer(enabled=False) as tracer:
        report(tracer, None, RANDOM)
    assert files() == []


def test_a_fit_that_is_never_ended_keeps_its_progress():
    with Tracer() as tracer:
        tracer.begin_fit(chains=1, draws=10).chains[0].advance(4)
        tracer.begin_fit(chains=2000, draws=10).chains[0].advance(7)
    assert [(fit.state, fit.chains[0].iterations) for fit in load("t").fits] == [("interrupted", 4), ("interrupted", 7)]


def test_a_forked_child_may_run_a_chain():
    source = """
        import os, ppamltracer
        with ppamltracer.Tracer() as tracer, tracer.begin_fit(chains=2, draws=5) as fit:
            for chain in fit.chains:
                if os.fork() == 0:
                    chain.advance(5, gradients=11)
                    os._exit(0)
                chain.runs_in(os.wait()[0])
    """
    run(sys.executable, "-c", textwrap.dedent(source))
    assert (whole()["fits"][0]["state"], whole()["fits"][0]["gradients"]) == ("finished", 22)


UNEVEN = """
import ppamltracer, subprocess, sys, time
worker = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
with ppamltracer.Tracer() as tracer, tracer.begin_fit(chains=5, warm_up=100, draws=900) as fit:
    for chain, iterations in zip(fit.chains, [500, 600, 40, 550]):
        chain.advance(min(iterations, 100), gradients=15 * min(iterations, 100), divergences=0, seconds=10)
        draws = max(iterations - 100, 0)
        chain.advance(draws, gradients=7 * draws, divergences=iterations > 500, seconds=40)
    fit.chains[3].runs_in(worker.pid)
    print("ready", flush=True)
    while True:
        fit.chains[0].start()
"""


@pytest.mark.parametrize("side_dir", ["", "../sides"])
def test_a_running_fit_shows_its_chains_and_their_troubles_and_outlives_a_kill(side_dir):
    Path("../sides").mkdir()
    command, variables = [sys.executable, "-c", UNEVEN], {**os.environ, "PPAMLTRACER_SIDE_DIR": side_dir}
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, env=variables) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            deadline = time.monotonic() + 120
            while (chains := summary()["fits"][0]["chains"])[3]["concern"] is None and time.monotonic() < deadline:
                time.sleep(0.2)
            assert [chain["concern"] and chain["concern"]["kind"] for chain in chains] == [
                None,
                None,
                "behind",
                "idle",
                None,
            ]
            assert [chain["stage"] for chain in chains] == ["sampling", "sampling", "warm_up", "sampling", "waiting"]
            assert (
                chains[0]["remaining_ns"][0] < 50e9 < chains[0]["remaining_ns"][1] and chains[4]["remaining_ns"] is None
            )
            with subprocess.Popen(["ppamltracer", "watch", "t"], stdout=subprocess.PIPE, text=True) as watch:
                watched = "".join(watch.stdout.readline() for _ in range(12))
                watch.terminate()
            for shown in [watched, run("ppamltracer", "summary", "t").stdout]:
                assert re.search(r"\nchain 1 +sampling +600 of 1,000 +7.0 +1 +\d+ to \d+ s\n", shown)
                assert "chain 2 is far behind" in shown and "chain 3 has stopped using the processor" in shown
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    [killed] = summary()["fits"]
    assert killed["state"] == "killed" and [chain["iterations"] for chain in killed["chains"]] == [500, 600, 40, 550, 0]
    run("ppamltracer", "merge", "t", "-o", "../merged")
    run("ppamltracer", "recover", "t")
    assert summary()["fits"] == summary("../merged")["fits"] == [killed]
    assert (files(), files("../sides")) == (THREE_FILES, [])


def test_chains_that_are_all_slow_to_report_are_not_behind_each_other():
    with Tracer() as tracer, tracer.begin_fit(chains=2, draws=100) as fit:
        for chain in fit.chains:
            chain.advance(10, seconds=0.1)
        time.sleep(2.1)
        assert "far behind" not in run("ppamltracer", "summary", "t").stdout


def test_an_ensemble_that_goes_on_after_an_error_has_not_failed():
    source = """
        import emcee, numpy
        start, divisor = numpy.random.normal(size=(8, 2)), 0
        sampler = emcee.EnsembleSampler(8, 2, lambda x: -float(x @ x) / divisor)
        try:
            sampler.run_mcmc(start, 50)
        except ZeroDivisionError:
            divisor = 2
        sampler.run_mcmc(start, 50)
    """
    run("ppamltracer", "run", "--auto", "--", sys.executable, "-c", textwrap.dedent(source))
    assert [fit["state"] for fit in summary()["fits"]] == ["finished"]


def test_each_line_has_its_own_fit_and_its_own_imports():
    source = """\
        import numpy
        import emcee
        emcee.EnsembleSampler(8, 2, lambda x: -x @ x).run_mcmc(numpy.random.normal(size=(8, 2)), 100)
        emcee.EnsembleSampler(8, 2, lambda x: -x @ x).run_mcmc(numpy.random.normal(size=(8, 2)), 200)
    """
    Path("model.py").write_text(textwrap.dedent(source))
    run("ppamltracer", "run", "--auto", "--", sys.executable, "model.py")
    shown = run("ppamltracer", "annotate", "t").stdout
    assert re.search(r"\n +1 .* 1  import numpy\n +1 .* 2  import emcee\n", shown)
    assert re.findall(r"(\d+)\)\n.*└ (fit \d): ESS .*\n(?:.*└.*\n)*? +1 .*└ sampling", shown) == [
        ("100", "fit 1"),
        ("200", "fit 2"),
    ]
    parts = [part for part in summary()["phases_by_line"] if part["name"] == "imports"]
    assert sum(part["total_ns"] for part in parts) == pytest.approx(summary().phase("imports")["total_ns"], rel=0.2)


def test_the_c_example_reports_its_fit_and_bench_compares_by_it():
    compile_c("hmc", ROOT / "examples/c/hmc.c", ROOT / "examples/c/threads.c")
    run("./hmc")
    profile = whole("t", "--by", "steps")
    [fit], [proposal] = profile["fits"], [it for it in profile["by"]["phases"] if it["name"] == "proposal"]
    assert fit["gradients"] == sum(int(group["label"]) * group["calls"] for group in proposal["groups"])
    assert (fit["state"], len(fit["chains"]), fit["chains"][3]["iterations"]) == ("finished", 4, 1300)
    assert fit["ess_bulk"] > 400 and fit["r_hat"] < 1.02 and fit["worst_parameter"].startswith("beta[")
    assert "PPAML_FIT_BEGIN" in Path(fit["file"]).read_text().split("\n")[fit["line"] - 1]
    compared = run("ppamltracer", "bench", "--runs=1", "--per=ess_bulk", "--json", "./hmc", "./hmc")
    assert json.loads(compared.stdout)["per"] == "ess_bulk"


def test_c_refuses_a_fit_that_has_ended_and_a_chain_that_it_lacks():
    source = """
        #include <ppaml/tracer.h>
        int main(void) {
            ppaml_tracer_t tracer;
            ppaml_fit_t fit;
            if (ppaml_tracer_init_from_env(&tracer) || PPAML_FIT_BEGIN(&tracer, &fit, NULL, NULL, 1, 0, PPAML_UNKNOWN))
                return 1;
            printf("%d ", ppaml_fit_advance(&fit, 0, 3, PPAML_UNKNOWN, 1));
            printf("%d ", ppaml_fit_advance(&fit, 1, 3, 0, 0));
            printf("%s; ", ppaml_last_error());
            printf("%d ", ppaml_fit_add_draws(&fit, "x", NULL, 1, 1, 1));
            printf("%d ", ppaml_fit_end(&fit, 0));
            printf("%d ", ppaml_fit_end(&fit, 0));
            printf("%d", ppaml_fit_start_chain(NULL, 0));
        }
    """
    Path("program.c").write_text(source)
    compile_c("program", "program.c")
    assert run("./program").stdout == "0 1 there is no chain 1 in a fit of 1 chains; 1 0 1 1"
    [fit] = whole()["fits"]
    assert (fit["name"], fit["gradients"], fit["divergences"], fit["chains"][0]["planned_iterations"]) == (
        "fit 1",
        None,
        1,
        None,
    )
