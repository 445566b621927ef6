"""`watch` and `run --watch`, in a real terminal and without one."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import environment, run, summary, write_trace


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Terminal:
    """A shell in tmux, on a server of its own."""

    def __init__(self, socket):
        self.socket = socket
        self.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", 100, "-y", 24, "env PS1='> ' sh")

    def tmux(self, *words):
        return run("tmux", "-S", self.socket, *words).stdout

    def type(self, *words):
        self.tmux("send-keys", shlex.join(map(str, words)) + "; echo ended $?", "Enter")

    def text(self):
        """With what has scrolled away."""
        return self.tmux("capture-pane", "-p", "-S", "-1000")

    def wait_for(self, pattern):
        try:
            return eventually(lambda: re.search(pattern, self.text(), re.M))
        except AssertionError:
            pytest.fail(f"no {pattern!r} in:\n{self.text()}")

    def assert_as_it_was(self):
        state = "#{scroll_region_upper} #{scroll_region_lower} #{pane_height} #{wrap_flag} #{alternate_on}"
        upper, lower, height, wraps, alternate = map(int, self.tmux("display-message", "-p", state).split())
        assert (upper, lower, wraps, alternate) == (0, height - 1, 1, 0) and "is now in" not in self.text()


@pytest.fixture
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "s")
    yield terminal
    terminal.tmux("kill-server")


@contextlib.contextmanager
def ticking(driver, fast_calls=0, **variables):
    command = [driver.path, "tick_over", "0", str(fast_calls)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(variables)) as program:
        try:
            program.stdout.readline()
            yield program
        finally:
            program.kill()


def calls_shown(terminal):
    return int(terminal.wait_for(r"([\d,]+) calls so far")[1].replace(",", ""))


@pytest.mark.parametrize("variables", [{}, {"max_size": "20kB"}], ids=["whole", "budgeted"])
def test_watch_redraws_through_a_resize_and_ends_with_the_programs_death(driver, terminal, variables):
    with ticking(driver, 500, **variables) as program:
        terminal.type("ppamltracer", "watch", "t", "--interval", "100ms")
        terminal.wait_for(r"^phase +calls +total +self +mean +max +calls/s +recent share")
        terminal.wait_for(r"^main +a [\d.]+ m?s › b [\d.]+ [mµ]s")
        first = calls_shown(terminal)
        eventually(lambda: calls_shown(terminal) > first)
        terminal.tmux("resize-window", "-x", 64, "-y", 12)
        terminal.wait_for(r"^phase +calls +total +self +calls/s")
        terminal.tmux("resize-window", "-x", 110, "-y", 30)
        terminal.wait_for(r"^phase .* max +calls/s")
        assert terminal.text().count("calls so far") == 1
        program.kill()
    terminal.wait_for("^ended 0")
    assert f"{summary().calls['c']:,}" in terminal.text() and "did not close the trace" in terminal.text()
    terminal.assert_as_it_was()


def test_ctrl_c_ends_watch_with_the_summary_and_leaves_the_program_alone(driver, terminal):
    with ticking(driver) as program:
        terminal.type("ppamltracer", "watch", "t")
        terminal.wait_for("is now in")
        terminal.tmux("send-keys", "C-c")
        terminal.wait_for(r"still being written[^>]*^>")
        terminal.assert_as_it_was()
        assert program.poll() is None


def test_run_keeps_the_programs_lines_above_the_panel(driver, terminal):
    terminal.type("ppamltracer", "run", "--watch", "--interval", "50ms", "--", driver.path, "tick_over", 0, 0)
    terminal.wait_for(r"^line 5\n[\s\S]*calls so far[\s\S]*is now in")
    terminal.tmux("resize-window", "-x", 90, "-y", 18)
    terminal.wait_for(r"^line 25\n[\s\S]*is now in")
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for(r"^t: .* calls on 1 lane[\s\S]*^>")
    numbers = [int(number) for number in re.findall(r"line (\d+)$", terminal.text(), re.M)]
    assert numbers == list(range(1, len(numbers) + 1))
    terminal.assert_as_it_was()


def test_without_a_terminal_there_is_a_table_for_each_interval(driver):
    done = run("ppamltracer", "run", "--watch", "--interval", "0.1", "--", driver.path, "tick_over", 800, 2)
    totals = [int(text.replace(",", "")) for text in re.findall(r"^t: ([\d,]+) calls so far", done.stderr, re.M)]
    assert len(totals) >= 3 and totals == sorted(totals) and "\x1b" not in done.stderr
    assert "so far" not in done.stdout and "t: 2,401 calls" in done.stdout
    last = done.stderr.split("calls so far")[-1]
    rate = {name: float(re.search(rf"^{name} .* ([\d,.]+) +[\d.]+%", last, re.M)[1].replace(",", "")) for name in "abc"}
    # An interval lasts at least 0.1 s, and its ends may each part a call of "b" from its two of "c".
    assert rate["a"] == 0 and rate["b"] <= 1100 and rate["c"] == pytest.approx(2 * rate["b"], abs=40, rel=0.01)
    assert any(float(it.replace(",", "")) > 0 for it in re.findall(r"^b .* ([\d,.]+) +[\d.]+%", done.stderr, re.M))


def test_an_update_reads_only_what_is_new(driver):
    def bytes_read(process):
        return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])

    def next_table(process):
        while "calls so far" not in process.stdout.readline():
            assert process.poll() is None

    with driver.paused("pause_midway", 3_000_000):
        command = ["ppamltracer", "watch", "t", "--interval", "20ms"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
            next_table(watcher)
            first = bytes_read(watcher)
            for _ in range(10):
                next_table(watcher)
            later = bytes_read(watcher) - first
            watcher.terminate()
            assert "3,000,000" in watcher.communicate()[0] and watcher.returncode == -signal.SIGTERM
        assert later < first / 2 and first > os.path.getsize("t.1.events") > 10**7


def test_watch_ends_when_its_reader_does(driver):
    with ticking(driver):
        assert "calls so far" in run("sh", "-c", "ppamltracer watch t --interval 20ms | head -1").stdout


def test_a_trace_that_nobody_writes_gets_its_summary_and_a_missing_one_an_error():
    assert "no such trace" in run("ppamltracer", "watch", "t", code=1).stderr
    write_trace("t", "0\n*1\nE1\n5\n*1\nL1\n")
    assert run("ppamltracer", "watch", "t").stdout == run("ppamltracer", "summary", "t").stdout
