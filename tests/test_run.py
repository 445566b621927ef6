"""To whatever starts, signals or pipes it, `run` behaves as the program would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import run, summary

RUN = ["ppamltracer", "run"]
# Says which signals it gets, until its input ends. Ctrl-C ends it, after it has closed its trace.
LISTENER = """if True:
    import os, signal, sys, ppamltracer
    for number in map(int, sys.argv[1:]):
        signal.signal(number, lambda number, _: os.write(1, b"got %d\\n" % number))
    with ppamltracer.Tracer() as tracer, tracer.create_phase("listening").running():
        os.write(1, b"ready\\n")
        sys.stdin.read()
"""


@contextlib.contextmanager
def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to run", "to the group"])
def test_each_signal_reaches_the_program_once(send):
    names = ["USR1", "USR2", "ALRM", "XCPU", "TERM", "HUP", "INT", "QUIT", "RTMIN"]
    numbers = [int(getattr(signal, f"SIG{name}")) for name in names]
    with started(*RUN, "--", sys.executable, "-c", LISTENER, *numbers, int(signal.SIGPWR)) as process:
        for number in numbers:
            send(process.pid, number)
            assert process.stdout.readline() == f"got {number}\n"
            # A second copy would come before this.
            os.kill(process.pid, signal.SIGPWR)
            assert process.stdout.readline() == f"got {int(signal.SIGPWR)}\n"
        assert "listening" in process.communicate(timeout=60)[0]
    assert process.returncode == 0 and summary().warnings("interrupted")


def test_signals_in_quick_succession_come_once_and_an_old_one_hides_no_new_one():
    numbers = [int(signal.SIGUSR1), int(signal.SIGUSR2), int(signal.SIGPWR)]
    with started(*RUN, "--quiet", "--", sys.executable, "-c", LISTENER, *numbers) as process:
        for number in numbers[:2]:
            os.killpg(process.pid, number)
        assert sorted(process.stdout.readline() for _ in range(2)) == [f"got {number}\n" for number in numbers[:2]]
        time.sleep(0.5)
        run("pkill", "-PWR", "-P", process.pid)
        assert process.stdout.readline() == f"got {numbers[2]}\n"
        time.sleep(1)
        process.send_signal(numbers[2])
        assert process.stdout.readline() == f"got {numbers[2]}\n" and process.communicate(timeout=60)[0] == ""
    assert summary()["complete"]


def test_run_does_not_wait_for_descendants_where_there_are_none(driver):
    """That wait would be a hundred sleeps."""
    done = run("/usr/bin/time", "-f", "%w", "ppamltracer", "run", "-q", "--", driver.path, "many_calls", 1)
    assert int(done.stderr.split()[-1]) < 100


def test_run_ends_although_it_was_started_with_sigchld_blocked():
    blocking = (
        "import os, signal, sys; signal.pthread_sigmask(0, [signal.SIGCHLD]); os.execvp(sys.argv[1], sys.argv[1:])"
    )
    run(sys.executable, "-c", blocking, *RUN, "sleep", "0.2", timeout=30)


def test_a_summary_sent_to_the_file_that_has_the_output_is_added_to_it(driver):
    run("sh", "-c", """ppamltracer run --summary log -- sh -c 'echo out; "$0" crossed' "$0" >log""", driver.path)
    assert Path("log").read_text().startswith("out\nt: 2 calls")


@pytest.mark.parametrize(
    "line",
    [
        "exec {}",
        "{}; true",
        "({} &); sleep 100",
        "setsid {} & wait",
        "env -i {}; true",
        "ppamltracer run -- sh -c '{}; true'",
    ],
)
def test_killing_run_kills_all_that_it_has_started(line):
    Path("sleeper").write_text("#!/bin/sh\necho ready\n/bin/sleep 100\ntrue\n")
    Path("sleeper").chmod(0o700)
    with started(*RUN, "--", "sh", "-c", line.format("./sleeper")) as process:
        process.kill()
        # The output ends only when the last process that has it is gone.
        assert process.communicate(timeout=60)[0] == ""


OUTLIVES_ITS_SHELL = """
import os, sys, time, ppamltracer
tracer = ppamltracer.Tracer().open()
if os.fork():
    sys.exit()
with tracer.create_phase("a").running():
    while os.getppid() != int(sys.argv[1]):
        time.sleep(0.01)
    print("ready", flush=True)
    time.sleep(100)
"""


def test_killing_run_while_it_waits_for_a_descendant_kills_that():
    with started(*RUN, "--", "sh", "-c", 'exec "$0" -c "$1" $PPID', sys.executable, OUTLIVES_ITS_SHELL) as process:
        process.kill()
        assert process.communicate(timeout=60)[0] == ""


WITHOUT_PROC = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "-"]


def test_without_proc_a_signal_to_the_group_comes_once():
    with started(*WITHOUT_PROC, *RUN, "--", sys.executable, "-c", LISTENER, 2, 10) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "got 2\n"
        os.kill(process.pid, signal.SIGUSR1)
        assert process.stdout.readline() == "got 10\n"
        process.communicate(timeout=60)


def test_without_proc_nohup_still_holds():
    asking = "import signal; print(signal.getsignal(signal.SIGHUP).name)"
    assert run(*WITHOUT_PROC, "nohup", *RUN, "--", sys.executable, "-c", asking).stdout == "SIG_IGN\n"


@pytest.mark.parametrize(
    ("leaving", "line"),
    [
        ("os.execvp('true', ['true'])", "exec {}"),
        ("os._exit(0)", "exec {}"),
        ("sys.argv[1:] or os.execv(sys.executable, [*sys.orig_argv, 'again']); tracer.close()", "{}; true"),
    ],
)
def test_a_program_that_leaves_by_itself_is_complete(leaving, line):
    source = "import os, sys, ppamltracer\ntracer = ppamltracer.Tracer().open()\n"
    Path("script.py").write_text(f"{source}with tracer.create_phase('a').running(): pass\n{leaving}")
    run(*RUN, "--", "sh", "-c", line.format(f"{sys.executable} script.py"))
    run("ppamltracer", "merge", "t", "-o", "merged")
    assert all(summary(base)["complete"] and summary(base).calls["a"] >= 1 for base in ["t", "merged"])


def test_after_ctrl_c_the_summary_is_printed_and_a_shells_loop_ends():
    loop = ["bash", "-c", 'for round in 1 2; do "$@"; echo "after round $round"; done', "-"]
    with started(*loop, *RUN, "--", sys.executable, "-c", LISTENER) as process:
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert "listening" in output and "after round" not in output and process.returncode == -signal.SIGINT
    assert summary().warnings("interrupted") and not summary()["complete"]


@pytest.mark.parametrize("command", [["bench", "true"], ["cache", "--run", "--", "sh", "-c"]], ids=["bench", "cache"])
def test_ctrl_c_ends_the_other_commands_that_run_a_program_in_the_same_way(command):
    run("mkfifo", "started")
    script = "echo >started; while :; do sleep 1; done"
    words = [command[0], script, "true"] if command[0] == "bench" else [*command, script]
    with subprocess.Popen(["ppamltracer", *words], start_new_session=True) as process:
        Path("started").read_text()
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == -signal.SIGINT


def test_the_summary_can_be_kept_out_of_the_programs_output(driver):
    program = ["--", "sh", "-c", 'echo out; echo err >&2; "$0" extra_stops', driver.path]

    def streams(*options):
        done = run(*RUN, *options, *program)
        return done.stdout, done.stderr

    assert streams()[0].startswith("out\nt: 2 calls") and streams("--quiet") == ("out\n", "err\n")
    out, err = streams("--summary", "/dev/stderr")
    assert out == "out\n" and err.startswith("err\nt: 2 calls") and err.count("warning: 7 stops") == 1
    out, err = streams("--summary", "saved")
    assert out == "out\n" and "warning: 7 stops" in err and "\x1b" not in Path("saved").read_text()
    assert Path("saved").read_text().startswith("t: 2 calls") and "warning: 7 stops" in Path("saved").read_text()
    assert streams("--quiet", "--json", "--summary", "saved") == ("out\n", "err\n")
    assert json.loads(Path("saved").read_text()) == summary()


def test_a_summary_that_has_nowhere_to_go_does_not_cost_a_run():
    assert "no such folder" in run(*RUN, "--summary", "missing/saved", "touch", "ran", code=1).stderr
    assert not Path("ran").exists()
