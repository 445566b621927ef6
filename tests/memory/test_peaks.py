"""Peaks and their phases, against the kernel's own figures."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import KILLED, TESTS, compile_c, limited, run, summary

MB = 1_000_000
HERE = TESTS / "memory"


@pytest.fixture(scope="module")
def hungry(tmp_path_factory):
    program = tmp_path_factory.mktemp("build") / "hungry"
    compile_c(program, HERE / "hungry.c")
    return {"c": [program], "python": [sys.executable, HERE / "hungry.py"]}


def traced(*command, options=(), code=0):
    """The kernel's peak in bytes, and what `run` has printed."""
    done = run("ppamltracer", "run", *options, "--", *command, code=code)
    return 1024 * int(done.stdout.split()[0]), done.stdout + done.stderr


def assert_planted(result):
    growth = {phase["name"]: phase["peak_growth_bytes"] for phase in result["phases"]}
    assert growth.pop("planted") == pytest.approx(800 * MB, rel=0.02)
    assert sum(growth.values()) < 30 * MB, growth


@pytest.mark.parametrize("budget", [[], ["--max-size", "1MB"]], ids=["whole", "folded"])
@pytest.mark.parametrize(
    "language, scenario",
    [("c", "exit"), ("c", "kill"), ("c", "thread"), ("c", "thread kill"), ("python", "exit"), ("python", "kill")],
)
def test_a_brief_peak_is_measured_and_goes_to_its_phase(hungry, language, scenario, budget):
    truth, text = traced(*hungry[language], scenario, options=budget, code=137 if "kill" in scenario else 0)
    result = summary()
    assert result["processes"][0]["peak_memory_bytes"] == pytest.approx(truth, rel=0.02)
    assert result["peak_memory_bytes"] == pytest.approx(truth, rel=0.02)
    assert_planted(result)
    assert "peak growth" in text
    # Nothing says that memory was why it was killed.
    assert result["findings"] == [] and "a stop is missing" not in text and "lack of memory" not in text


def test_a_rise_goes_to_the_tasks_and_not_to_the_call_around_their_loop(hungry):
    traced(*hungry["python"], "tasks")
    growth = {phase["name"]: phase["peak_growth_bytes"] for phase in summary()["phases"]}
    assert growth["outer"] < 30 * MB and sum(growth.values()) == pytest.approx(800 * MB, rel=0.02)


def test_a_killed_grandchild_has_its_peak(hungry):
    truth, _ = traced("sh", "-c", f"{hungry['c'][0]} kill; true")
    assert summary()["processes"][0]["peak_memory_bytes"] == pytest.approx(truth, rel=0.02)
    assert_planted(summary())


def test_a_brief_childs_peak_is_not_its_killed_parents(hungry):
    truth, _ = traced(*hungry["python"], "child", code=137)
    assert summary()["processes"][0]["peak_memory_bytes"] == pytest.approx(truth, rel=0.05)
    assert summary()["peak_memory_bytes"] > 100 * MB


def test_a_program_whose_heap_is_full_gets_its_own_error(hungry):
    for kibibytes in range(150_000, 160_000, 1000):
        run(*limited(f"-v {kibibytes}", *hungry["python"], "full"))


def test_an_unwatched_kill_gives_only_a_bound(hungry):
    truth = 1024 * int(run(*hungry["c"], "kill", code=KILLED).stdout)
    (process,) = summary()["processes"]
    assert process["peak_memory_bytes"] is None and 0 < process["least_peak_memory_bytes"] <= truth
    assert summary().phase("planted")["peak_growth_bytes"] is None
    assert "≥" in run("ppamltracer", "summary", "t").stdout


def test_a_large_parent_does_not_hide_its_childs_rises(hungry):
    parent = "import subprocess, sys; kept = b'1' * 1_000_000_000; subprocess.run(sys.argv[1:])"
    truth = 1024 * int(run(sys.executable, "-c", parent, *hungry["c"], "exit").stdout)
    assert summary()["peak_memory_bytes"] == pytest.approx(truth, rel=0.02)
    assert_planted(summary())


def test_the_jobs_peak_counts_shared_pages_once(hungry):
    truth, _ = traced(*hungry["c"], "children")
    assert summary()["peak_memory_bytes"] == pytest.approx(truth + 300 * MB, rel=0.02)


def test_growth_survives_a_merge_and_an_export_and_a_stretch_has_none(hungry):
    run(*hungry["c"], "exit")
    run("ppamltracer", "merge", "t", "-o", "merged")
    run("ppamltracer", "export", "t", "--format", "otf2", "-o", "archive")
    assert_planted(summary("merged"))
    assert summary("archive").phase("planted")["peak_growth_bytes"] == summary().phase("planted")["peak_growth_bytes"]
    assert {phase["peak_growth_bytes"] for phase in summary("t", "--from", "1ms")["phases"]} == {None}


def test_a_memory_error_is_a_finding_with_its_phase_and_line(hungry):
    truth, text = traced(*limited("-v 3000000", *hungry["python"], "error"), code=1)
    result = summary()
    assert result["processes"][0]["peak_memory_bytes"] == pytest.approx(truth, rel=0.02)
    (finding,) = result["findings"]
    line = (HERE / "hungry.py").read_text().splitlines()[finding["line"] - 1]
    assert (finding["kind"], line.strip()) == ("memory", "memory *= 10")
    assert 'ran out in "planted"' in finding["message"] and "3.1 GB from ulimit -v" in finding["message"]
    assert text.index("Memory ran out") < text.index("peak growth")


@pytest.mark.parametrize("scenario, expected", [("leaking fits", 1), ("tidy fits", 0)])
def test_memory_that_grows_from_fit_to_fit_is_found(hungry, scenario, expected):
    traced(*hungry["python"], scenario)
    messages = [finding["message"] for finding in summary()["findings"] if finding["kind"] == "memory"]
    assert [message[:18] for message in messages] == ["Memory grows by 80"] * expected


def test_bench_compares_peaks_and_gates_on_them():
    block = "with ppamltracer.Tracer() as t, t.create_phase('p').running(): b'1' * int(sys.argv[1])"
    Path("take.py").write_text(f"import ppamltracer, sys\n{block}")
    commands = [f"{sys.executable} take.py {size * MB}" for size in (100, 200)]
    options = ["--metric", "memory", "--runs", 5, "--warmup", 0, "--keep", "runs"]
    study = json.loads(run("ppamltracer", "bench", *options, "--json", *commands).stdout)
    (phase,) = study["phases"]
    assert phase["ratio"] == pytest.approx(2, rel=0.03) and phase["after"]["bytes"] == pytest.approx(200 * MB, rel=0.02)
    gated = run("ppamltracer", "compare", "runs/before", "runs/after", "--metric", "memory", "--fail-above", 10, code=3)
    assert "× the peak memory of" in gated.stdout and "% more memory" in gated.stderr
    refused = run("ppamltracer", "compare", "runs/before", "runs/after", "--metric", "memory", "--net", code=2)
    assert "do not go with --metric memory" in refused.stderr


def test_watch_shows_the_memory_now():
    program = "import ppamltracer\nwith ppamltracer.Tracer(): kept = b'1' * 300_000_000; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with subprocess.Popen(["ppamltracer", "watch", "t"], stdout=subprocess.PIPE, text=True) as watch:
            line = [watch.stdout.readline() for _ in range(2)][1]
            process.communicate(b"\n")
            watch.communicate()
    assert line.startswith("memory ") and 300 < float(line.split()[1]) < 340


@pytest.fixture
def cgroup():
    """A child of our own cgroup, with 500 MB. Its first word enters it, and runs the others."""
    paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    root, limit = (
        ("memory" + paths["memory"], "memory.limit_in_bytes") if "memory" in paths else ("." + paths[""], "memory.max")
    )
    folder = Path("/sys/fs/cgroup", root, f"ppamltracer-test-{os.getpid()}")
    folder.mkdir()
    try:
        (folder / limit).write_text(str(500 * MB))
        yield ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "-"]
    finally:
        folder.rmdir()


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit 137', "-"]], ids=["child", "grandchild"])
@pytest.mark.parametrize("language", ["c", "python"])
def test_a_kill_for_lack_of_memory_is_explained(hungry, cgroup, language, wrapper):
    done = run(*cgroup, "ppamltracer", "run", "--", *wrapper, *hungry[language], "exit", code=137)
    result = summary()
    (finding,) = result["findings"]
    assert (
        'for lack of memory in "planted"' in finding["message"] and "cgroup's limit of 500.0 MB" in finding["message"]
    )
    assert 450 * MB < result.phase("planted")["peak_growth_bytes"] < 510 * MB
    assert "killed for lack of memory" in done.stderr and "a stop is missing" not in done.stderr
