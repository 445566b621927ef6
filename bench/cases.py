"""Runs the programs that make calls.

Each takes a number of calls as its last argument, and prints the nanoseconds that they took and its peak memory in KiB.
With PAUSES set, it times each call, and prints the 99.9th percentile and the longest.
With SHAPE=many it calls 300 phases in turn. With SHAPE=spaced it also does a microsecond of work after each event, in
blocks that alternate with the same work alone, and prints the nanoseconds that the calls have added.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from commands import clean_environment


@dataclass
class Case:
    command: Sequence[str]
    calls: int
    variables: dict[str, str] = field(default_factory=dict)

    def __call__(self) -> float:
        """The nanoseconds of one call."""
        with tempfile.TemporaryDirectory() as folder:
            return self.numbers(folder, clean_environment() | self.variables)[0] / self.calls

    def details(self) -> str:
        """From a run that times each call, so with a read of the clock in each."""
        with tempfile.TemporaryDirectory() as folder:
            rare_ns, _ = self.numbers(folder, clean_environment() | {"PAUSES": "1"})
            size = sum(path.stat().st_size for path in Path(folder).iterdir())
        return f"{size / self.calls:.0f} bytes, and 1 call in 1,000 takes {rare_ns / 1e3:.2f} µs"

    def numbers(self, folder: str, environment: dict[str, str]) -> list[int]:
        printed = subprocess.check_output([*self.command, str(self.calls)], cwd=folder, env=environment, text=True)
        return list(map(int, printed.split()))


class LttngCase(Case):
    """Each run has a session daemon of its own, so that its files are complete."""

    def numbers(self, folder: str, environment: dict[str, str]) -> list[int]:
        with lttng_session(folder, environment) as environment:
            return super().numbers(folder, environment)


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
