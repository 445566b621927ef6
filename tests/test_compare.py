"""`compare` and `bench`. analysis/tests/simulation.rs measures their error rates."""

import json
import math
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from scipy import stats
from support import ROOT, environment, files, on_a_terminal, run, write_runs, write_trace

BOTH = ["--before", "old", "--after", "new"]


def compare(*options, code=0):
    result = json.loads(run("ppamltracer", "compare", "--json", *options, code=code).stdout)
    return result, {phase["name"]: phase for phase in result["phases"]}


@pytest.fixture
def runs():
    noise = random.Random(1).gauss

    def totals(**means):
        return {name: round(mean * (1 + noise(0, 0.2 if name == "noisy" else 0.01))) for name, mean in means.items()}

    sides = {
        "old": [totals(slow=50_000, fast=40_000, same=30_000, noisy=20_000, gone=10_000) for _ in range(10)],
        "new": [totals(slow=60_000, fast=20_000, same=30_300, noisy=22_000, fresh=5000) for _ in range(10)],
    }
    for folder, side in sides.items():
        write_runs(folder, side)
    return sides


def trimmed(logs):
    """The mean, deviation and count with which Welch's test becomes Yuen's."""
    kept = len(logs) * 4 // 5
    deviation = stats.mstats.winsorize(numpy.array(logs), (0, 0.2)).std() * math.sqrt(len(logs) / (kept - 1))
    return stats.mstats.trimmed_mean(logs, (0, 0.2)), deviation, kept


def test_each_verdict_and_scipy_agrees_with_the_intervals(runs):
    result, phases = compare(*BOTH)
    verdicts = dict(slow="slower", fast="faster", same="same", noisy="unclear", gone="removed", fresh="added")
    assert {name: phase["verdict"] for name, phase in phases.items()} == verdicts
    assert (result["format"], result["before_runs"], result["after_runs"]) == (1, 10, 10)
    assert phases["noisy"]["runs_needed"] > 10 and phases["gone"]["ratio"] is None
    for name in ["slow", "fast", "same", "noisy"]:
        after, before = (trimmed([math.log(totals[name]) for totals in runs[side]]) for side in ["new", "old"])
        for end in ["low", "high"]:
            shifted = after[0] - math.log(phases[name][end]), *after[1:]
            # Four phases and the wall time share the risk.
            assert stats.ttest_ind_from_stats(*shifted, *before, equal_var=False).pvalue == pytest.approx(0.04 / 5)


def test_the_gate_fails_only_above_its_limit(runs):
    done = run("ppamltracer", "compare", *BOTH, "--fail-above", "10", code=3)
    assert (
        re.search(r'"slow" is (19|20)\.\d% slower', done.stderr)
        and "noisy" not in done.stderr
        and "slower" in done.stdout
    )
    compare(*BOTH, "--fail-above", "25%")
    assert compare(*BOTH, "--tolerance", "30")[1]["slow"]["verdict"] == "same"


def test_one_run_is_unclear_however_many_of_its_files_are_named(runs):
    one_each = ["--before", *Path("old").glob("0.*"), "--after", *Path("new").glob("0.*"), "--fail-above", "1"]
    result, phases = compare(*one_each)
    assert phases["slow"]["ratio"] == pytest.approx(runs["new"][0]["slow"] / runs["old"][0]["slow"])
    assert [phases["slow"][field] for field in ["low", "verdict", "runs_needed"]] == [None, "unclear", 10]
    assert "--fail-above can find nothing" in result["warnings"][0]
    assert "at least 3 runs a side" in run("ppamltracer", "compare", *one_each).stdout


def test_phases_shorter_than_a_tick_are_not_called_the_same():
    write_runs("old", [{"a": 0, "b": 1000}] * 10)
    write_runs("new", [{"a": 0, "b": 1000}] * 10)
    assert {name: phase["verdict"] for name, phase in compare(*BOTH)[1].items()} == {"a": "unclear", "b": "same"}


def test_a_run_without_a_phase_counts_as_taking_no_time():
    write_runs("old", [{"a": 9, "gc": 1000 + i} for i in range(9)] + [{"a": 9}])
    write_runs("new", [{"a": 9, "gc": 3000 + i} for i in range(9)] + [{"a": 9}])
    phase = compare(*BOTH, "--fail-above", "10", code=3)[1]["gc"]
    assert 800_000 < phase["before"]["total_ns"] < 1_000_000 and phase["ratio"] == pytest.approx(3, rel=0.01)


def test_runs_that_prove_little_are_pointed_out():
    write_runs("old", [{"a": 100}] * 9 + [{"a": 900}])
    write_runs("new", [{}] * 3)
    warnings = ['1 of the 10 runs of "old" took over twice the typical time', '3 of the 3 runs of "new" had no calls']
    assert compare(*BOTH)[0]["warnings"] == warnings
    assert "old/0 is on both sides" in compare("--before", "old", "--after", "./old/0")[0]["warnings"]


def test_a_stop_that_one_side_always_lacks_is_pointed_out():
    write_runs("old", [{"a": 100}] * 3)
    Path("new").mkdir()
    for number in range(3):
        write_trace(f"new/{number}", "0\n*1\nE1\n100\n*1\nE2\nL2\n")
    assert '3 of the 3 runs of "new" ended with calls still open' in compare(*BOTH)[0]["warnings"]
    assert not any("still open" in it for it in compare("--before", "new/0", "--after", "new/1")[0]["warnings"])


def test_a_damaged_run_is_named(runs):
    Path("new/3.1.events").write_text("1\n*1\nE")
    assert "new/3 is incomplete, and is left out" in run("ppamltracer", "compare", *BOTH).stderr
    assert compare(*BOTH)[0]["after_runs"] == 9
    assert "but counts" in compare("--before", "old", "--after", "new/3")[0]["warnings"][0]


@pytest.mark.parametrize("ending", ["kill -TERM $PPID; exec sleep 60", "exit 3"], ids=["interrupted", "failed"])
def test_a_kept_run_that_did_not_reach_its_end_is_left_out(driver, ending):
    """The fourth later run closes its trace early, as Python's `with` does at Ctrl-C."""
    cut = f"{driver.path} slow_rank 1; {ending}"
    later = f"echo >>rounds; if [ $(wc -l <rounds) = 4 ]; then {cut}; fi; {driver.path} slow_rank 60"
    run("ppamltracer", "bench", "--warmup", "0", "--keep", "runs", f"{driver.path} slow_rank 20", later, code=1)
    result, phases = compare("--before", "runs/before", "--after", "runs/after")
    assert (result["before_runs"], result["after_runs"]) == (4, 3) and min(phases["b"]["after"]["runs_ns"]) >= 60e6
    assert "after/run-004 is incomplete, and is left out" in result["warnings"][0]
    alone = ["--before", "runs/before", "--after", "runs/after/run-004"]
    assert 'none of the runs of "runs/after/run-004"' in run("ppamltracer", "compare", *alone, code=1).stderr


def test_markdown_keeps_names_literal():
    for folder in ["old", "new"]:
        write_runs(folder, [{"a|b `c` @team <img>": 100}])
    lines = run("ppamltracer", "compare", *BOTH, "--markdown").stdout.splitlines()
    assert lines[6].startswith("| `` a\\|b `c` @team <img> `` | 100 µs | 100 µs | 1.000× |")


def test_bench_alternates_after_a_warm_up_and_keeps_the_traces(driver):
    # A warning may quote a command, so what it prints is not in its text.
    commands = [f"echo {side} >>order; printf 'no%s' ise; {driver.path} many_calls {side}" for side in [1, 2]]
    done = run("ppamltracer", "bench", "--runs", "3", "--warmup", "2", "--keep", "runs", "--json", *commands)
    result = json.loads(done.stdout)
    assert Path("order").read_text().split() == ["1", "2"] * 5 and "noise" not in done.stderr
    assert [result["phases"][0][side]["calls"] for side in ["before", "after"]] == [1, 2]
    assert compare("--before", "runs/before", "--after", "runs/after")[0] == result
    assert "holds earlier runs" in run("ppamltracer", "bench", "--keep", "runs", *commands, code=1).stderr
    assert "running" in on_a_terminal("ppamltracer", "bench", "--runs", "1", *commands)


def test_bench_stops_at_a_command_that_fails_or_writes_no_trace():
    message = run("ppamltracer", "bench", "echo why >&2; exit 4", "true", code=1).stderr
    assert "why\n" in message and "exit code 4" in message
    assert "`true` wrote no trace" in run("ppamltracer", "bench", "true", "true", code=1).stderr


def test_an_interrupted_bench_compares_the_runs_that_have_finished_and_passes_no_gate():
    Path("m.py").write_text("import ppamltracer\nwith ppamltracer.Tracer() as t, t.create_phase('a').running(): pass")
    run("mkfifo", "waiting")
    line = f'[ "$PPAMLTRACER_ROUND" = 2 ] && echo >waiting && exec sleep 60; {sys.executable} m.py'
    command = ["ppamltracer", "bench", "--warmup=0", "--fail-above=10", "--json", line, line + " again"]
    with subprocess.Popen(
        command, env=environment({}), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as bench:
        Path("waiting").read_text()
        bench.send_signal(signal.SIGTERM)
        shown, remarks = bench.communicate(timeout=30)
    assert bench.returncode != 0 and "after 2 whole rounds" in remarks and "interrupted" in remarks
    assert json.loads(shown)["phases"][0]["name"] == "a" and not json.loads(shown).get("gate")


def test_an_interrupted_bench_leaves_no_files():
    Path("tmp").mkdir()
    run("mkfifo", "started")
    command = ["ppamltracer", "bench", "echo >started; exec sleep 60", "true"]
    with subprocess.Popen(command, env=environment({"TMPDIR": Path("tmp").absolute()})) as bench:
        Path("started").read_text()
        bench.send_signal(signal.SIGTERM)
    assert bench.returncode == 1 and files("tmp") == []


def optimisation(*options):
    result = json.loads(run(ROOT / "examples" / "run", "compare", "--json", *options, timeout=900).stdout)
    return next(phase for phase in result["phases"] if phase["name"] == "log-density")


def test_the_optimised_sampler_takes_the_same_path():
    phase = optimisation("--runs", "1", "--warmup", "0")
    assert phase["before"]["calls"] == phase["after"]["calls"] > 20_000


@pytest.mark.slow
def test_the_optimisation_of_the_sampler_is_detected():
    assert optimisation("--runs", "20")["verdict"] == "faster"


@pytest.mark.parametrize(("slow_runs", "factor"), [(2, 50), (1, 50), (2, 5)])
def test_a_few_far_slower_runs_are_never_the_same_and_fail_the_gate(slow_runs, factor):
    write_runs("old", [{"a": 10_000 + run, "b": 5000 + run} for run in range(10)])
    write_runs(
        "new", [{"a": (10_000 + run) * (factor if run < slow_runs else 1), "b": 5000 + run} for run in range(10)]
    )
    result, phases = compare(*BOTH, "--fail-above", 10, code=3)
    assert (phases["a"]["verdict"], result["wall"]["verdict"], phases["b"]["verdict"]) == ("unclear", "unclear", "same")
    [failure] = result["gate"]["failures"]
    assert failure["percent"] == pytest.approx(10 * slow_runs * (factor - 1), rel=0.01)
    assert "A few runs of a are far from the others" in run("ppamltracer", "compare", *BOTH).stdout
    # Their going is no fault, and no more the same.
    assert compare("--before", "new", "--after", "old", "--fail-above", 10)[1]["a"]["verdict"] == "unclear"


def test_one_disturbed_run_changes_no_verdict():
    write_runs("old", [{"a": 10_000 + run} for run in range(10)])
    write_runs("new", [{"a": 10_000 + run} for run in range(9)] + [{"a": 25_000}])
    assert compare(*BOTH, "--fail-above", 5)[1]["a"]["verdict"] == "same"
