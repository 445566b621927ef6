"""What `run --auto` costs: for each function, for each sampler, and for watching memory."""

from __future__ import annotations

import functools
import os
import statistics
import sys
from collections.abc import Iterator

from commands import HERE, in_turns, numbers_from
from rows import Row, quartiles

SAMPLERS = ["PyMC's NUTS", "nutpie", "NumPyro with its bar", "NumPyro without", "emcee"]
#: It prints the percentage of a core that `run` took while it and four children waited, with 200 MB in each.
WAITING_JOB = """
import glob, os, time

def ran_ns():
    return sum(int(open(file).read().split()[0]) for file in glob.glob(f"/proc/{os.getppid()}/task/*/schedstat"))

memory = b"1" * 200_000_000
for _ in range(4):
    if os.fork() == 0:
        time.sleep(11)
        os._exit(0)
# A job takes its shape at its start, and `run` looks more closely then.
time.sleep(1)
before = ran_ns()
time.sleep(10)
print((ran_ns() - before) / 1e8)
"""


def function_row(what: str, commands: dict[str, list[str]], rounds: int) -> Row:
    """What each tool adds to the "plain" command's time."""

    def call_ns(command: list[str]) -> float:
        return numbers_from(*command)[0]

    measured = in_turns({name: functools.partial(call_ns, command) for name, command in commands.items()}, rounds)
    plain = statistics.median(measured.pop("plain"))
    added = {name: [ns - plain for ns in times] for name, times in measured.items()}
    return Row(what, added.pop("ours"), "ns", added)


def python_row(version: str, python: str, rounds: int) -> Row:
    script = str(HERE / "functions.py")
    commands = {
        "plain": [python, script],
        "ours": ["ppamltracer", "run", "-q", "--functions", "--", python, script],
        "cProfile": [python, "-m", "cProfile", "-o", "profile", script],
        "viztracer": [python, "-m", "viztracer", "--quiet", "-o", "trace.json", script],
    }
    return function_row(f"A function's call in Python {version}", commands, rounds)


def rows(built: str, rounds: int) -> Iterator[Row]:
    newest, few = os.environ["NEWEST_PYTHON"], 1 + rounds // 3
    yield python_row("before 3.12", sys.executable, few)
    yield python_row("from 3.12", newest, few)
    in_c = {
        "plain": [f"{built}/functions"],
        "ours": ["ppamltracer", "run", "-q", "--auto", "--", f"{built}/instrumented"],
        "uftrace": ["uftrace", "record", "--no-libcall", f"{built}/instrumented"],
    }
    yield function_row("A function's call in C", in_c, rounds)
    for sampler in SAMPLERS:
        percents = numbers_from(newest, HERE / "samplers.py", sampler, str(max(rounds, 2)))
        note = "quartiles {:.1f} and {:.1f}".format(*quartiles(percents))
        yield Row(f"Slower sampling: {sampler}", percents, "%", note=note).at_most(2)
    watching = numbers_from("ppamltracer", "run", "-q", "--", sys.executable, "-c", WAITING_JOB)
    yield Row("Watching the memory of five processes, of one core", watching, "%").at_most(0.5)
    ours, megabytes, theirs = numbers_from(newest, HERE / "diagnosing.py")
    what = "Diagnosing 4,000 draws of 10,000 parameters"
    yield Row(what, [ours], "s", {"ArviZ": [theirs]}, f"we need {megabytes:.0f} MB")
