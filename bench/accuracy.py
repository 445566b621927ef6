"""How true net times are, and a chain's time left."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from commands import HERE, clean_environment, run
from rows import Row

#: Each way to sample in the tests' `long_fit.py`, with draws for some seconds.
WAYS = {"pymc": 20_000, "pymc pymc": 8_000, "numpyro parallel": 15_000, "emcee": 8_000}


def summary(folder: str) -> Any:
    """Nothing, until there is a trace."""
    return json.loads(subprocess.run(["ppamltracer", "summary", "--json", folder], capture_output=True).stdout or "{}")


def net_time_row(language: str, command: list[str], rounds: int) -> Row:
    def remaining_percent() -> float:
        with tempfile.TemporaryDirectory() as folder:
            run(folder, "env", "PPAMLTRACER_TRACE_BASE=trace", *command)
            phases = {phase["name"]: phase for phase in summary(folder)["phases"]}
        true_ns, marked = phases["unmarked"]["total_ns"], phases["marked"]
        return float(100 * abs(marked["net_total_ns"] - true_ns) / max(marked["total_ns"] - true_ns, 1))

    what = f"The tracer's cost that stays in net time, in {language}"
    return Row(what, [remaining_percent() for _ in range(rounds)], "%").at_most(15)


def misses(way: str, draws: int) -> list[bool]:
    """Looks at a fit four times a second, and then compares each range with when its chain was first seen done."""
    forecasts, ends = list[tuple[int, float, list[int]]](), dict[int, float]()
    program = [os.environ["NEWEST_PYTHON"], str(Path(HERE.parent, "tests/auto/programs/long_fit.py")), way, str(draws)]
    command = ["ppamltracer", "run", "--auto", "-q", "--", *program]
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, cwd=folder, env=clean_environment(), stderr=subprocess.DEVNULL)
        has_ended = False
        while not has_ended:
            time.sleep(0.25)
            has_ended, now = process.poll() is not None, time.perf_counter()
            fits = summary(folder).get("fits", [])
            for number, chain in enumerate(fits[0]["chains"] if fits else []):
                if chain["stage"] == "done":
                    ends.setdefault(number, now)
                elif chain["stage"] == "sampling" and chain["remaining_ns"]:
                    forecasts.append((number, now, chain["remaining_ns"]))
    return [not least <= (ends[number] - now) * 1e9 <= most for number, now, (least, most) in forecasts]


def rows(built: str, rounds: int) -> list[Row]:
    looks = [miss for way, draws in WAYS.items() for miss in misses(way, draws)]
    note = f"of {len(looks)} looks at PyMC, nutpie, NumPyro and emcee"
    return [
        net_time_row("C", [f"{built}/marked_pieces"], rounds),
        net_time_row("Python", [sys.executable, str(HERE / "marked_pieces.py")], rounds),
        Row("A chain's time left lies outside its range", [100 * sum(looks) / len(looks)], "%", note=note).at_most(20),
    ]
