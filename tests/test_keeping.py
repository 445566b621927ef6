"""Nothing of the user's is lost, mixed up, left behind or shown to others."""

import contextlib
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import THREE_FILES, environment, files, run, summary, whole

RUN = ["ppamltracer", "run"]


@contextlib.contextmanager
def paused(*options, before="true", after="true", **variables):
    """A `run` that waits between two commands until the block ends."""
    command = [*RUN, *options, "--", "sh", "-c", f"{before}; echo ready; read line; {after}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(variables), start_new_session=True, **pipes) as process:
        while process.stdout.readline() not in ("ready\n", ""):
            pass
        yield process
        if process.poll() is None:
            process.communicate("\n", timeout=60)


def calls(driver, number):
    return f"{driver.path} many_calls {number}"


def eventually(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_second_run_takes_a_free_base_and_names_it(driver, has_begun):
    driver("many_calls", 9, trace_base="t-2")
    with paused(before=calls(driver, 1) if has_begun else "true", after=calls(driver, 2)):
        done = run(*RUN, "--quiet", "--", *calls(driver, 5).split())
    assert "t-3" in done.stderr
    assert [whole(base).calls["a"] for base in ["t", "t-2", "t-3"]] == [2 + has_begun, 9, 5]
    assert len(files()) == 9 + has_begun


@pytest.mark.parametrize("base", ["t", "./t.otf", "link/t"])
def test_a_second_run_with_the_same_output_is_refused_before_it_starts(driver, base):
    os.symlink(".", "link")
    with paused("-o", "t", before=calls(driver, 1)):
        assert "another run is writing" in run(*RUN, "-o", base, "--", "touch", "ran", code=1).stderr
    assert whole().calls == {"a": 1} and files() == ["link", *THREE_FILES]


def test_a_run_keeps_out_of_the_trace_of_a_program_that_was_started_by_hand():
    source = "import ppamltracer, sys\nwith ppamltracer.Tracer():\n print(flush=True), sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        run(*RUN, "-o", "t", "--", "true", code=1)


def test_a_block_keeps_out_of_a_runs_trace(driver):
    source = "import ppamltracer, sys\nwith ppamltracer.auto(*sys.argv[1:]): import json"
    with paused(before=calls(driver, 1)):
        run(sys.executable, "-c", source)
        assert "another run is writing" in run(sys.executable, "-c", source, "t", code=1).stderr
    assert whole().calls == {"a": 1} and "t-2" in summary("t-2").warnings("auto")


def rank(number):
    return {"PMIX_NAMESPACE": "7", "OMPI_COMM_WORLD_RANK": number, "OMPI_COMM_WORLD_SIZE": 2}


@pytest.mark.parametrize("is_taken", [False, True])
@pytest.mark.parametrize(("first", "second"), [({"run_id": "x"}, {"run_id": "x"}), (rank(0), rank(1))])
def test_one_run_id_and_one_launch_still_share_a_trace(driver, first, second, is_taken):
    with paused() if is_taken else contextlib.nullcontext(), paused(after=calls(driver, 1), **first):
        run(*RUN, "--", *calls(driver, 2).split(), **second)
    assert whole("t-2" if is_taken else "t").calls == {"a": 3} and len(files()) == 4


def test_a_killed_run_does_not_keep_its_base(driver):
    with paused(before=calls(driver, 1)) as process:
        process.kill(), process.wait()
    run(*RUN, "-o", "t", "--", *calls(driver, 2).split())
    assert whole().calls == {"a": 2} and files() == THREE_FILES


@pytest.mark.parametrize(
    "arguments", [["mistyped.py"], ["-m", "mistyped"], ["broken.py"], ["lacking.py"]], ids=" ".join
)
def test_a_python_that_never_gets_going_leaves_the_last_trace(driver, arguments):
    Path("broken.py").write_text("def (")
    Path("lacking.py").write_text("import json, mistyped")
    driver("many_calls", 300_000, max_size="20kB")
    before = {name: Path(name).read_bytes() for name in files()}
    done = run(*RUN, "--auto", "--", sys.executable, "-B", *arguments, code=None)
    assert done.returncode == run(sys.executable, *arguments, code=None).returncode != 0
    assert {name: Path(name).read_bytes() for name in files()} == before
    assert done.stdout == "" and "still the last run's" in done.stderr


def test_a_run_that_fails_after_some_work_replaces_the_last_trace(driver):
    driver("many_calls", 1)
    run(*RUN, "--", "sh", "-c", f"{calls(driver, 2)}; false", code=1)
    assert whole().calls == {"a": 2} and files() == THREE_FILES


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["run", "the group"])
def test_the_temporary_folder_is_private_and_goes_with_a_kill(temporary, kill):
    with paused("--auto") as process:
        [folder] = temporary.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        kill(process.pid, signal.SIGKILL), process.wait()
    eventually(lambda: files(temporary) == [])


def test_the_next_run_clears_the_folder_of_a_dead_run_and_no_other(temporary):
    with paused("--auto", "-o", "living"):
        living = files(temporary)
        with paused("--auto") as process:
            # Its helpers die first, as when the whole machine stops.
            os.kill(process.pid, signal.SIGSTOP)
            run("pkill", "-KILL", "-P", process.pid)
            process.kill(), process.wait()
        assert len(files(temporary)) == 2
        run(*RUN, "--auto", "--", "true")
        assert files(temporary) == living


def modes(folder="."):
    return {stat.S_IMODE(path.stat().st_mode) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_what_replaces_a_trace_has_its_mode(driver, mode):
    Path("../other").mkdir()
    driver("many_calls", 1, trace_base="../other/t")
    driver("many_calls", 1)
    run("ppamltracer", "export", "t", "-o", "archive.otf2")
    for path in Path().rglob("*"):
        path.is_file() and path.chmod(mode)
    driver("threads", 3, 8)
    assert modes() == {mode}
    driver("crowded", 1, 100_000, 1, max_size="20kB", code=-9)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("t.*") if path.suffix != ".alive"} == {mode}
    run("ppamltracer", "recover", "t")
    run("ppamltracer", "export", "t", "-o", "archive.otf2")
    assert modes() == {mode}
    run("ppamltracer", "merge", "../other/t", "-o", "t")
    assert modes() == {mode}


@pytest.mark.parametrize(
    "command",
    [["merge", "t", "-o", "out"], ["export", "t", "-o", "out.csv"], ["export", "t", "-o", "out.otf2"]],
    ids=str,
)
def test_the_next_run_clears_the_draft_of_a_command_that_was_killed(driver, command):
    driver("many_calls", 3_000_000)
    # The system ends the command with SIGXFSZ once its draft has reached that size.
    run("sh", "-c", 'ulimit -c 0; ulimit -f 1000; exec ppamltracer "$@"', "-", *command, code=-signal.SIGXFSZ)
    assert files() != THREE_FILES
    run(*RUN, "--", *calls(driver, 1).split())
    assert files() == THREE_FILES


def test_a_launch_without_an_id_leaves_an_earlier_launchs_trace_alone(driver):
    ranks = {"PMI_RANK": 0, "PMI_SIZE": 2}
    driver("many_calls", 9, trace_base="t-2", **ranks)
    run(*RUN, "--", *calls(driver, 1).split(), **ranks)
    assert (whole("t").calls, whole("t-2").calls) == ({"a": 1}, {"a": 9})


def test_a_rerun_on_a_nearly_full_disk_gets_the_last_traces_room(driver):
    Path("disk").mkdir()
    once = f"ppamltracer run -q -- {calls(driver, 2_000_000)}"
    fill = "head -c $(($(stat -f -c '%a * %S' .) - 6000000)) /dev/zero >filler"
    script = f"mount -t tmpfs -o size=100m none disk && cd disk && {once} && {fill} && {once} && cp t.* .."
    run("unshare", "--map-root-user", "--mount", "sh", "-c", script)
    assert whole().calls == {"a": 2_000_000} and Path("t.1.events").stat().st_size > 6_000_000


def test_a_block_that_changes_its_folder_leaves_no_lock():
    Path("inner").mkdir()
    run(sys.executable, "-c", "import os, ppamltracer\nwith ppamltracer.auto(): os.chdir('inner')")
    assert not list(Path().rglob("*.ppamltracer-run"))


def test_neither_a_merge_nor_a_lone_program_replaces_the_trace_of_a_paused_run(driver):
    driver("many_calls", 9, trace_base="other")
    with paused(before=f"sleep 0.05; {calls(driver, 1)}", after=calls(driver, 2)):
        assert "another run is writing" in run("ppamltracer", "merge", "other", "-o", "t", code=1).stderr
        opening = "import ppamltracer; ppamltracer.Tracer().open()"
        assert "another run is writing" in run(sys.executable, "-c", opening, code=1).stderr
    assert whole().calls == {"a": 3}


def test_a_mistyped_import_leaves_the_last_trace_under_functions_too(driver):
    driver("many_calls", 1)
    Path("lacking.py").write_text("import mistyped")
    run(*RUN, "--functions", "--", sys.executable, "lacking.py", code=1)
    assert whole().calls == {"a": 1}
