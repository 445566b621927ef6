"""The commands that read, beside the tools that they replace."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rows import Figures, Row, at_least, at_most, clean_environment

CALLS = 10_000_000
SHAPES = {"plain": "one phase in a loop", "nested": "nested and irregular", "nested-ns": "the same in nanoseconds"}


def run(folder: str, *command: str) -> None:
    subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, check=True)


def best_seconds(folder: str, commands: list[list[str]], rounds: int) -> list[float]:
    """The commands take turns."""
    # Writing the new trace back to disk would take the second core.
    os.sync()

    def seconds(command: list[str]) -> float:
        started = time.perf_counter()
        run(folder, *command)
        return time.perf_counter() - started

    return [min(times) for times in zip(*([seconds(command) for command in commands] for _ in range(rounds)))]


def peak_megabytes(folder: str, *command: str) -> float:
    run(folder, "/usr/bin/time", "-f", "%M", "-o", "peak", *command)
    return int(Path(folder, "peak").read_text()) * 1024 / 1e6


def shape_rows(folder: str, program: str, shape: str, rounds: int) -> Iterator[Row]:
    run(folder, program, shape, str(CALLS))
    theirs = ["otfprofile", "--notex", "--csv", "-i", "trace", "-o", "result"]
    our_time, their_time = best_seconds(folder, [["ppamltracer", "summary", "trace"], theirs], rounds)
    what = f"**`summary`** of 10,000,000 calls: {SHAPES[shape]}"
    factor = their_time / our_time
    row = at_least(what, Figures(our_time * 1e9 / CALLS), factor, 10, "× as fast as `otfprofile`")
    yield row.toward(factor, 20, is_most=False)


def scaling_rows(folder: str, program: str, rounds: int) -> Iterator[Row]:
    commands = []
    for calls in [CALLS, 10 * CALLS]:
        Path(folder, str(calls)).mkdir()
        run(f"{folder}/{calls}", program, "nested", str(calls))
        commands.append(["ppamltracer", "summary", str(calls)])
    small, large = best_seconds(folder, commands, rounds)
    memory, more_memory = (peak_megabytes(folder, *command) for command in commands)
    yield at_most("Its memory, nested", Figures(), memory, 100, " MB")
    yield at_most("Ten times the calls", Figures(large * 1e8 / CALLS), large / small, 11, "× the time")
    yield at_most("Their memory", Figures(), more_memory - memory, 1, " MB more")


MANY_LANES = """
import ppamltracer
with ppamltracer.Tracer("trace") as tracer:
    steps = [tracer.create_phase(f"step {n}") for n in range(20)]
    for lane in range(10_000):
        for step in steps:
            step.begin(lane=f"lane {lane}").end()
"""


def otf2_rows(folder: str, built: str, rounds: int) -> Iterator[Row]:
    export, ours = ["ppamltracer", "export", "trace", "-o", "out.otf2"], ["ppamltracer", "summary", "out.otf2"]
    for shape, what in [("nested-ns", "on one location"), ("lanes", "of 300 regions on 64 locations")]:
        run(folder, f"{built}/calls", shape, str(CALLS))
        run(folder, *export)
        our_time, their_time = best_seconds(folder, [ours, [f"{built}/count_otf2", "out.otf2"]], rounds)
        what, factor = f"**`summary`** of OTF2: 10,000,000 calls {what}", their_time / our_time
        row = at_least(
            what, Figures(our_time * 1e9 / CALLS), factor, 1, "× as fast as counting them with OTF2's library"
        )
        yield row.toward(factor, 3, is_most=False)
    run(folder, sys.executable, "-c", MANY_LANES)
    run(folder, *export)
    yield at_most("Its memory for 10,000 locations of 20 regions", Figures(), peak_megabytes(folder, *ours), 500, " MB")


def cache_rows(folder: str, rounds: int) -> Iterator[Row]:
    options = ["--tool=callgrind", "--cache-sim=yes", "--dump-instr=yes", "--callgrind-out-file=profile"]
    run(folder, "valgrind", *options, sys.executable, "-c", "import asyncio, decimal, json, sqlite3, ssl, unittest")
    megabytes = Path(folder, "profile").stat().st_size / 1e6
    assert megabytes >= 2, "the profile is too small to count"
    ours, theirs = best_seconds(
        folder, [["ppamltracer", "cache", "profile"], ["callgrind_annotate", "profile"]], rounds
    )
    what = f"**`cache`** of CPython's {megabytes:.1f} MB profile"
    yield at_least(what, Figures(), theirs / ours, 20, "× as fast as `callgrind_annotate`")


def phase_rows(folder: str, matrix: str) -> Iterator[Row]:
    (seconds,) = best_seconds(folder, [["ppamltracer", "cache", "--run", "--", matrix, "1000000"]], 1)
    yield at_most("**`cache --run`** of the matrix example with 1,000,000 calls", Figures(), seconds, 60, " s")


def rows(built: str, rounds: int) -> list[Row]:
    program, rounds = f"{built}/calls", max(1, rounds // 5)
    with tempfile.TemporaryDirectory() as folder:
        found = [row for shape in SHAPES for row in shape_rows(folder, program, shape, rounds)]
        found += scaling_rows(folder, program, rounds)
        return [
            *found,
            *otf2_rows(folder, built, rounds),
            *cache_rows(folder, rounds),
            *phase_rows(folder, f"{built}/matrix"),
        ]
