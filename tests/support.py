"""Running programs, and reading their traces with our command and with libotf's tools."""

import collections
import contextlib
import itertools
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
MS = 1_000_000
THREE_FILES = ["t.0.def", "t.1.events", "t.otf"]
KILLED = -9


def environment(variables):
    """Lower-case names are ppamltracer's own, without the prefix."""
    ours = {
        (f"PPAMLTRACER_{name.upper()}" if name.islower() else name): str(value) for name, value in variables.items()
    }
    return {**os.environ, **ours}


def run(*command, code=0, stdin=None, cwd=None, timeout=120, **variables):
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        cwd=cwd,
        timeout=timeout,
        env=environment(variables),
    )
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert code is None or done.returncode == code, f"{command}: {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def on_a_terminal(*command, **variables):
    """What the command shows there."""
    screen, terminal = pty.openpty()
    settings = {"PATH": os.environ["PATH"], "TERM": "xterm", **variables}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=settings) as process:
        os.close(terminal)
        # Reading fails once the other end is closed.
        with contextlib.suppress(OSError):
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def limited(limit, *command):
    return ["bash", "-c", f'ulimit {limit} && exec "$@"', "-", *command]


def pkg_config(*options):
    return run("pkg-config", *options, "ppamltracer").stdout.split()


def library_folder():
    return Path(pkg_config("--variable=libdir")[0]).resolve()


def compile_c(output, *arguments, compiler="cc", with_library=True):
    flags = pkg_config("--cflags", "--libs") if with_library else []
    run(compiler, "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", output, *arguments, *flags, "-lm")


class Driver:
    """The C program of scenarios."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *arguments, **options):
        return run(self.path, *arguments, **options).stdout

    @contextlib.contextmanager
    def paused(self, *arguments, wrapper=(), **variables):
        """Runs a scenario up to its checkpoint, and lets it finish afterwards."""
        command = [str(word) for word in (*wrapper, self.path, *arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment(variables), **pipes) as process:
            assert process.stdout.readline() == "ready\n"
            yield process
            process.output = process.communicate("\n", timeout=60)[0]


def files(folder="."):
    return sorted(os.listdir(folder))


def write_trace(base, events, phases="abc", more=""):
    """A trace in microseconds, with lanes and phases numbered from 1."""
    names = "".join(f'DF{id:x}G0NM"{name}"\n' for id, name in enumerate(phases, 1))
    Path(f"{base}.0.def").write_text(f'DTRf4240\nDP1NM"one"\nDP2NM"two"\n{names}{more}')
    Path(f"{base}.1.events").write_text(events)
    Path(f"{base}.otf").write_text("1:1,2\n")


def write_measured(base, events, *notes, more=""):
    """As `write_trace`, for a thread whose CPU clock was read."""
    notes = [
        "trace format=1 id=1 hz=1000000",
        "writer id=1 pid=1 host=h label= call_ns=0",
        "stream id=1 writer=1 cpu=1",
        "lane id=1 stream=1",
        "usage writer=1 cpu_ns=1000000",
        "end writer=1",
        *notes,
    ]
    write_trace(base, events, more=more + "".join(f'DCMT"ppamltracer {note}"\n' for note in notes))


def write_runs(folder, runs):
    """A trace for each run, which gives the microseconds of one call of each phase."""
    Path(folder).mkdir()
    for number, totals in enumerate(runs):
        ends = itertools.accumulate(totals.values())
        events = "".join(f"E{id:x}\n{end:x}\n*1\nL\n" for id, end in enumerate(ends, 1))
        write_trace(f"{folder}/{number}", f"0\n*1\n{events}", totals)


def progress():
    """The driver's counters. Reading them resets them."""
    path = Path(os.environ["PROGRESS"])
    data = path.read_bytes()
    path.unlink()
    return struct.unpack(f"{len(data) // 8}q", data)


class Summary(dict):
    def phase(self, name):
        return next(phase for phase in self["phases"] if phase["name"] == name)

    @property
    def calls(self):
        return {phase["name"]: phase["calls"] for phase in self["phases"]}

    @property
    def lane_calls(self):
        return {lane["name"]: lane["calls"] for lane in self["lanes"]}

    def warnings(self, kind):
        return " ".join(warning["message"] for warning in self["warnings"] if warning["kind"] == kind)


def summary(base="t", *options):
    return Summary(json.loads(run("ppamltracer", "summary", base, "--json", *options).stdout))


def whole(base="t", *options):
    """The summary of a trace that is complete, and that libotf agrees with."""
    result = checked(base, *options)
    assert result["complete"] and result["lost_events"] == 0, result["warnings"]
    return result


def checked(base="t", *options):
    """The summary of a trace that libotf's tools read without complaint, and agree with."""
    result = summary(base, *options)
    run("otfinfo-trace", "-a", base)
    complaints = "otfprint \"$0\" 2>&1 | grep -a -m1 -E '^\\(#[0-9]+\\)\\s+([0-9]+ )?Unknown|^[^(]*([Ee]rror|ERROR)'"
    assert run("sh", "-c", complaints, base, code=None).stdout == ""
    if result["kept_calls"] < sum(result.calls.values()):
        kept = {phase["name"]: phase["kept_calls"] for phase in result["phases"]}
        assert +otfprofile(base, "calls") == kept
        return result
    theirs = otfprofile(base)
    ours = collections.Counter()
    for phase in result["phases"]:
        ours[re.sub(r'["\n\r]', " ", phase["name"]) or " "] += phase["self_ns"]
    for name in ours.keys() | theirs.keys():
        # otfprofile prints six significant digits.
        assert abs(ours[name] - theirs[name]) <= 1 + 1e-5 * ours[name], (name, ours[name], theirs[name])
    return result


def otfprofile(base, column="self"):
    """Calls or nanoseconds by phase. Its CSV has no quoting, so a lane's name is taken to have no semicolon."""
    with tempfile.TemporaryDirectory() as folder:
        run("otfprofile", "--notex", "--csv", "-i", Path(base).absolute(), "-o", f"{folder}/result")
        lines = Path(folder, "result.csv").read_bytes().decode(errors="backslashreplace").split("\n")
    times = collections.Counter()
    for line in lines[1:]:
        if line.startswith("FUNCTION;"):
            name, calls, own, total = line.split(";", 2)[2].rsplit(";", 3)
            times[name] += {"calls": int(calls), "self": float(own) * 1e9, "total": float(total) * 1e9}[column]
    return times


def otfprint_events(base="t"):
    """Enters and leaves as libotf reads them: (tick, record, function id, the rest of the line)."""
    found = re.findall(r"^\(#\d+\)\s+(\d+) (Enter|Leave): function (\d+)(.*)$", run("otfprint", base).stdout, re.M)
    return [(int(tick), record, int(function), rest) for tick, record, function, rest in found]


def peak_kib(*command):
    return int(run("/usr/bin/time", "-f", "%M", *command).stderr.split()[-1])


def compile_java(folder, *sources):
    """Returns the start of a command that runs the classes."""
    run(
        "javac",
        "--release",
        "8",
        "-Xlint:all,-options,-try",
        "-Werror",
        "-cp",
        os.environ["JAR"],
        "-d",
        folder,
        *sources,
    )
    return ["java", "-cp", f"{os.environ['JAR']}:{folder}"]


def compile_haskell(folder, source):
    options = ["-O", "-Wall", "-Werror", "-threaded", "-with-rtsopts=-N2"]
    run("ghc", *options, "-outputdir", folder, "-o", folder / source.stem, source)
    return folder / source.stem


def assert_two_overlapping_calls(name):
    """Of 100 and 300 ms, the second starting before the first ends."""
    phase = whole().phase(name)
    assert phase["calls"] == 2 and phase["first_ns"] >= 100 * MS and phase["max_ns"] >= 300 * MS
    assert phase["total_ns"] == phase["self_ns"] == phase["min_ns"] + phase["max_ns"]
    assert abs(otfprofile("t", "total")[name] - phase["total_ns"]) <= 1e-5 * phase["total_ns"]


def snapshot_of_the_checkout(folder):
    """A repository of the working files, committed or not."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Snapshot"]]:
        run("git", *command, cwd=folder)
    return folder
