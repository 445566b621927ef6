"""Runs the programs that make calls.

Each takes a number of calls as its last argument, and prints the nanoseconds that they took and its peak memory in KiB.
With PAUSES set, it times each call, and prints the 99.9th percentile and the longest.
With SHAPE=many it calls 300 phases in turn. With SHAPE=spaced it also does a microsecond of work after each event, in
blocks that alternate with the same work alone, and prints the nanoseconds that the calls have added.
"""

from __future__ import annotations

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rows import Figures, clean_environment

CALLS = 2_000_000
DETAILED_ROUNDS = 3


@dataclass
class Run:
    output: list[int]
    cpu_ns: float
    bytes: int


def cpu_ns_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


@dataclass
class Case:
    command: Sequence[str]
    calls: int = CALLS
    #: Its pauses are timed too.
    is_detailed: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)

    def run(self, calls: int, **variables: str) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            before = cpu_ns_of_children()
            output = self.output(folder, [*self.command, str(calls)], clean_environment() | self.variables | variables)
            cpu_ns = cpu_ns_of_children() - before
            size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        return Run(list(map(int, output.split())), cpu_ns, size)

    def output(self, folder: str, command: list[str], environment: dict[str, str]) -> str:
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    @property
    def peak_kib(self) -> int:
        return max(run.output[1] for run in self.runs)

    def figures(self) -> Figures:
        # Noise can make a difference too small, as well as too large.
        typical = statistics.median if self.variables.get("SHAPE") == "spaced" else min
        wall_ns = typical([run.output[0] for run in self.runs]) / max(self.calls, 1)
        if not self.is_detailed:
            return Figures(wall_ns)
        # A run without calls shows what starting the process costs.
        idle = [self.run(0) for _ in range(DETAILED_ROUNDS)]
        cpu_ns = min(run.cpu_ns for run in self.runs) - min(run.cpu_ns for run in idle)
        pauses = [self.run(self.calls, PAUSES="1").output for _ in range(DETAILED_ROUNDS)]
        rare_ns, worst_ns = map(statistics.median, zip(*pauses))
        return Figures(
            wall_ns, cpu_ns / self.calls, (self.runs[0].bytes - idle[0].bytes) / self.calls, rare_ns, worst_ns
        )


class LttngCase(Case):
    """Each run has a session daemon of its own, so that the daemons' time counts and their files are complete."""

    def output(self, folder: str, command: list[str], environment: dict[str, str]) -> str:
        with lttng_session(folder, environment) as environment:
            return super().output(folder, command, environment)


@contextlib.contextmanager
def lttng_session(folder: str, environment: dict[str, str]) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as home:
        environment = {**environment, "LTTNG_HOME": home, "LTTNG_UST_ALLOW_BLOCKING": "1"}

        def lttng(words: str, *more: str, check: bool = True) -> bool:
            command = ["lttng", "--no-sessiond", *words.split(), *more]
            return subprocess.run(command, env=environment, capture_output=True, check=check).returncode == 0

        if lttng("list", check=False):
            sys.exit("an LTTng session daemon is running; the benchmark needs to start its own")
        with subprocess.Popen(["lttng-sessiond", "--quiet", "--no-kernel"], env=environment) as daemon:
            try:
                while not lttng("list", check=False) and daemon.poll() is None:
                    time.sleep(0.05)
                lttng("create bench --output", os.path.join(folder, "trace"))
                # It blocks rather than drops events, as we do.
                lttng("enable-channel --userspace --blocking-timeout=inf --subbuf-size=1M calls")
                lttng("enable-event --userspace --channel calls bench:*")
                lttng("start")
                yield environment
                lttng("destroy")
            finally:
                daemon.terminate()


def measure(cases: dict[str, Case], rounds: int) -> dict[str, Figures]:
    """The cases take turns, and each one's best round counts."""
    for done in range(rounds):
        if sys.stderr.isatty():
            print(f"round {done + 1} of {rounds}", end="\r", file=sys.stderr)
        for case in cases.values():
            case.runs.append(case.run(case.calls))
    return {name: case.figures() for name, case in cases.items()}


def slowdown_percent(sampler: Sequence[str], rounds: int) -> tuple[float, float]:
    """How much longer a sampler takes with tracing than with it disabled, and its noise.

    These are the median of the rounds' ratios, and half their interquartile range.
    """

    def seconds(enabled: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            settings = {**clean_environment(), "PPAMLTRACER_TRACE_BASE": "trace", "PPAMLTRACER_ENABLED": str(enabled)}
            started = time.perf_counter()
            subprocess.run(sampler, cwd=folder, env=settings, stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - started

    low, median, high = statistics.quantiles([seconds(1) / seconds(0) for _ in range(max(2, rounds // 3))])
    return 100 * (median - 1), 100 * (high - low) / 2
