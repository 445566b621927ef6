"""The Windows packages under Wine. Linux reads their traces."""

import json
import os
import shutil
from pathlib import Path

import pytest
from scenarios import SCENARIOS, perform
from support import ROOT, TESTS, compile_java, files, run, summary, whole

pytestmark = pytest.mark.windows
CONFORMANCE, EXAMPLES = TESTS / "conformance", ROOT / "examples"
PYTHON, COMMAND = ["wine", "python"], ["wine", "ppamltracer"]


@pytest.fixture(autouse=True)
def search_paths(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"Z:{os.environ['INSTALLED']}/python")
    monkeypatch.setenv("NODE_PATH", f"Z:{os.environ['INSTALLED']}/node_modules")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("built"), Path(os.environ["WINDOWS_PREFIX"])
    compiler = ["x86_64-w64-mingw32-gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-I", prefix / "include"]
    shared, static = (
        prefix / "lib/libppamltracer.dll.a",
        [prefix / "lib/libppamltracer.a", "-lntdll", "-lws2_32", "-luserenv"],
    )
    run(*compiler, "-o", folder / "driver.exe", CONFORMANCE / "driver.c", shared)
    run(*compiler, "-o", folder / "shared.exe", TESTS / "windows/threads.c", shared)
    run(*compiler, "-o", folder / "static.exe", TESTS / "windows/threads.c", *static)
    run(
        *compiler,
        "-o",
        folder / "sampler.exe",
        EXAMPLES / "c/threads.c",
        EXAMPLES / "c/hmc.c",
        shared,
        "-static",
        "-pthread",
    )
    compile_java(folder, CONFORMANCE / "Driver.java", EXAMPLES / "java/Sampler.java")
    return folder


def adapter(language):
    """Under Wine, Java and Node cannot use Linux's pipes, so they get files."""
    script = 'cat >../in; "$@" <../in >../out 2>../err; code=$?; cat ../out; cat ../err >&2; exit $code'
    return ["bash", "-c", script, "-"] if language in ("java", "node") else []


def java(built):
    return ["wine", "java", "-cp", f"Z:{os.environ['JAR']};Z:{built}"]


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("language", ["c", "python", "java", "node"])
def test_a_scenario_gives_its_trace(built, language, name):
    drivers = {
        "c": ["wine", built / "driver.exe"],
        "python": [*PYTHON, CONFORMANCE / "driver.py"],
        "java": [*java(built), "Driver"],
        "node": ["wine", "node", CONFORMANCE / "driver.js"],
    }
    perform([*adapter(language), *drivers[language]], name)


@pytest.mark.parametrize("language", ["c", "python", "java", "node"])
def test_the_sampler_runs_under_the_command(built, language):
    programs = {
        "c": [built / "sampler.exe"],
        "python": ["python", EXAMPLES / "python/sampler.py"],
        "java": [*java(built)[1:], "Sampler"],
        "node": ["node", shutil.copy(EXAMPLES / "node/sampler.js", "..")],
    }
    shown = run(*adapter(language), *COMMAND, "run", "--", *programs[language]).stdout
    assert "Posterior means" in shown and "sampling" in shown and whole().calls["sampling"] == 4
    assert json.loads(run(*COMMAND, "summary", "t", "--json").stdout) == summary()


@pytest.mark.parametrize("library", ["shared", "static"])
def test_threads_and_a_tracer_that_is_left_open_and_a_trace_that_is_replaced(built, library):
    for ending in ["close", "leave"]:
        run("wine", built / f"{library}.exe", ending)
        assert whole().calls == {"all": 1, "step": 400_000}
        assert all(name.endswith((".otf", ".def", ".events")) for name in files())


@pytest.mark.parametrize("reader", [["ppamltracer"], COMMAND], ids=["on Linux", "on Windows"])
@pytest.mark.parametrize("budget", ["", "1MB"])
def test_a_killed_process_loses_nothing(built, reader, budget):
    run("wine", built / "shared.exe", "die", code=9, max_size=budget)
    killed = json.loads(run(*reader, "summary", "t", "--json").stdout)
    assert [(it["calls"], it["unfinished"]) for it in killed["phases"] if it["name"] == "all"] == [(1, 1)]
    run(*reader, "recover", "t")
    assert summary().calls == {"all": 1, "step": 400_000} and summary().warnings("unclosed")
    assert not any(name.endswith((".side", ".alive", ".removed")) for name in files())


@pytest.mark.parametrize("library", ["shared", "static"])
def test_a_program_ends_while_its_threads_record(built, library):
    for _ in range(8):
        run("wine", built / f"{library}.exe", "quit", timeout=20)
        assert summary().calls["step"] >= 400_000 and summary().calls["all"] == 1


def test_a_crash_is_named():
    crash = "import ctypes, ppamltracer; it = ppamltracer.Tracer(); ctypes.windll.kernel32.ExitProcess(-0x3FFFFFFB)"
    assert "0xC0000005" in run(*COMMAND, "run", "--", "python", "-c", crash, code=255).stderr


WORKERS = """
import multiprocessing, os, sys, threading, time, ppamltracer

def work(step):
    threads = [threading.Thread(target=lambda: [(step.start(), step.stop()) for _ in range(1000)]) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]

def hang(step, has_started):
    step.start()
    has_started.set()
    time.sleep(60)

if __name__ == "__main__":
    with ppamltracer.Tracer() as tracer, tracer.create_phase("all").running():
        with multiprocessing.Pool(2) as pool:
            pool.map(work, [tracer.create_phase("step")] * 4)
        tracer.create_phase("recorded").record(time.perf_counter() - 0.01, time.perf_counter())
        has_started = multiprocessing.Event()
        victim = multiprocessing.Process(target=hang, args=(tracer.create_phase("hang"), has_started))
        victim.start(), has_started.wait(), victim.kill(), victim.join()
"""


def test_spawned_workers_with_threads_and_one_that_is_killed():
    Path("../workers.py").write_text(WORKERS)
    run(*COMMAND, "run", "--", "python", "../workers.py")
    result = summary()
    assert (
        result.calls == {"all": 1, "step": 8000, "recorded": 1, "hang": 1} and result.phase("hang")["unfinished"] == 1
    )
    assert len(result["processes"]) >= 3 and result["wall_ns"] < result.phase("all")["total_ns"] + 10**9


def test_the_wheels_command_traces_a_script_that_has_no_marks():
    Path("../plain.py").write_text("def step(): pass\nfor _ in range(5): step()\n")
    for pattern in ["--functions", "--functions=plain.py"]:
        run(*PYTHON, "-m", "ppamltracer", "run", pattern, "--", "python", Path("../plain.py").resolve())
        assert [calls for name, calls in summary().calls.items() if name.endswith("step")] == [5]


def test_bench_pages_and_exports(built):
    Path("../one.py").write_text(
        "import ppamltracer\nwith ppamltracer.Tracer() as it, it.create_phase('a b').running(): pass\n"
    )
    commands = ['python "../one.py" > NUL'] * 2
    result = json.loads(
        run(*COMMAND, "bench", "--runs", "2", "--warmup", "0", "--json", "--keep", "runs", *commands).stdout
    )
    assert result["phases"][0]["name"] == "a b"
    for command, file in [
        ("report", "page.html"),
        ("export", "calls.parquet"),
        ("export", "out.otf2"),
        ("export", "out.otf2"),
    ]:
        run(*COMMAND, command, "runs\\before\\run-001", "-o", file)
    assert summary("out.otf2").calls == {"a b": 1} and "a b" in Path("page.html").read_text()


def test_run_waits_for_a_descendant_and_its_death_ends_the_program():
    Path("../late.py").write_text(
        "import subprocess, sys, time, ppamltracer\n"
        "if len(sys.argv) == 1: sys.exit(subprocess.Popen([sys.executable, __file__, '0.5']) and 7)\n"
        "with ppamltracer.Tracer() as it, it.create_phase('late').running(): time.sleep(float(sys.argv[1]))\n"
    )
    assert "late" in run(*COMMAND, "run", "--", "python", "../late.py", code=7).stdout and whole().calls == {"late": 1}
    Path("../killer.py").write_text(
        "import subprocess, sys, ppamltracer, time\n"
        "def is_running():\n"
        "    try: return 'running' in [it.kind for it in ppamltracer.load('t').warnings]\n"
        "    except ppamltracer.ReadError: return False\n"
        "command = subprocess.Popen(['ppamltracer', 'run', '--', 'python', '../late.py', '100'])\n"
        "while not is_running(): time.sleep(0.1)\n"
        "command.kill()\n"
        "while is_running(): time.sleep(0.1)\n"
    )
    run(*PYTHON, "../killer.py", timeout=40)
    assert summary().warnings("unclosed")
