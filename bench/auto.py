"""What `run --auto` costs: for each function, beside other tracers, and for each sampler."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import Figures, Row, at_most, clean_environment

HERE = Path(__file__).parent
SAMPLERS = ["PyMC's NUTS", "nutpie", "NumPyro with its bar", "NumPyro without", "emcee"]


def output_of(*command: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, text=True, check=True)
    return [float(line) for line in done.stdout.split("\n") if line.lstrip("-")[:1].isdigit()]


def added_ns(commands: dict[str, list[str]], rounds: int) -> dict[str, float]:
    """Over the first command's time."""
    times = [[output_of(*command)[0] for command in commands.values()] for _ in range(rounds)]
    best = list(map(min, zip(*times)))
    return {name: ns - best[0] for name, ns in zip(commands, best)}


def against(what: str, added: dict[str, float], peer: str, limit: float) -> Row:
    row = at_most(what, Figures(added["ours"]), added["ours"] / added[peer], limit, f"× {peer}'s")
    row.figure += f" {added[peer]:.0f} ns"
    return row


def python_rows(python: str, rounds: int) -> list[Row]:
    script = str(HERE / "functions.py")
    commands = {
        "plain": [python, script],
        "ours": ["ppamltracer", "run", "-q", "--functions", "--", python, script],
        "cProfile": [python, "-m", "cProfile", "-o", "profile", script],
        "viztracer": [python, "-m", "viztracer", "--quiet", "-o", "trace.json", script],
    }
    version, added = subprocess.check_output([python, "--version"], text=True).strip(), added_ns(commands, rounds)
    what = f"A function's call, {version}"
    return [
        against(what, added, "cProfile", 1).toward(added["ours"] / added["cProfile"], 0.5),
        against(what, added, "viztracer", 0.5),
    ]


def c_row(built: str, rounds: int) -> Row:
    commands = {
        "plain": [f"{built}/functions"],
        "ours": ["ppamltracer", "run", "-q", "--auto", "--", f"{built}/instrumented"],
        "uftrace": ["uftrace", "record", "--no-libcall", f"{built}/instrumented"],
    }
    return against("A function's call, C", added_ns(commands, rounds), "uftrace", 0.5)


def sampler_row(python: str, sampler: str, rounds: int) -> Row:
    low, median, high = statistics.quantiles(output_of(python, str(HERE / "samplers.py"), sampler, str(max(rounds, 2))))
    row = at_most(f"Slower sampling: {sampler}", Figures(), median, 2, "%")
    row.figure += f"; quartiles {low:.1f} and {high:.1f}"
    return row


def rows(built: str, rounds: int) -> list[Row]:
    newest, few = os.environ["NEWEST_PYTHON"], max(1, rounds // 3)
    return [
        *python_rows(sys.executable, few),
        *python_rows(newest, few),
        c_row(built, rounds),
        *(sampler_row(newest, sampler, rounds) for sampler in SAMPLERS),
    ]
