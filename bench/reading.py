"""The commands that read, beside the tools that they replace."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from commands import in_turns, run, seconds, seconds_and_megabytes
from rows import Row

CALLS = 10_000_000


def race(what: str, folder: str, commands: dict[str, list[str]], rounds: int) -> Row:
    # Writing the new trace back to disk would take the second core.
    os.sync()
    times = in_turns({name: functools.partial(seconds, folder, *command) for name, command in commands.items()}, rounds)
    _, megabytes = seconds_and_megabytes(folder, *commands["ours"])
    return Row(what, times.pop("ours"), "s", times, f"we need {megabytes:.0f} MB")


def rows(built: str, all_rounds: int) -> Iterator[Row]:
    rounds = max(1, all_rounds // 3)
    with tempfile.TemporaryDirectory() as folder:
        run(folder, f"{built}/calls", "nested", str(CALLS))
        otfprofile = ["otfprofile", "--notex", "--csv", "-i", "trace", "-o", "result"]
        commands = {"ours": ["ppamltracer", "summary", "trace"], "`otfprofile`": otfprofile}
        yield race(f"`summary` of {CALLS:,} nested calls", folder, commands, rounds)

        run(folder, f"{built}/calls", "nested-ns", str(CALLS))
        run(folder, "ppamltracer", "export", "trace", "-o", "out.otf2")
        counting = [f"{built}/count_otf2", "out.otf2"]
        commands = {"ours": ["ppamltracer", "summary", "out.otf2"], "counting them with OTF2's library": counting}
        yield race("The same as an OTF2 archive", folder, commands, rounds)

        options = ["--tool=callgrind", "--cache-sim=yes", "--dump-instr=yes", "--callgrind-out-file=profile"]
        run(folder, "valgrind", *options, sys.executable, "-c", "import asyncio, decimal, json, sqlite3, ssl, unittest")
        commands = {
            "ours": ["ppamltracer", "cache", "profile"],
            "`callgrind_annotate`": ["callgrind_annotate", "profile"],
        }
        megabytes = Path(folder, "profile").stat().st_size / 1e6
        yield race(f"`cache` of CPython's profile of {megabytes:.1f} MB", folder, commands, rounds)
