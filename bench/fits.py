"""What recording a fit costs, and how often its chains' time left is true."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from auto import HERE, output_of
from rows import Figures, Row, at_least, at_most, clean_environment

PROGRAMS = HERE.parent / "tests" / "auto" / "programs"
#: Each way to sample in `long_fit.py`, with draws for some seconds.
WAYS = {
    "nutpie": ("pymc", 20_000),
    "PyMC's NUTS": ("pymc pymc", 8_000),
    "NumPyro, parallel": ("numpyro parallel", 15_000),
    "NumPyro, in turn with its bar": ("numpyro sequential bar", 6_000),
    "emcee": ("emcee", 8_000),
    "CmdStanPy": ("cmdstanpy", 4_000),
}


def time_left_row(python: str, name: str) -> Row:
    """Looks at a fit four times a second, and then compares each range with when its chain was first seen done."""
    forecasts, ends = list[tuple[int, float, list[int]]](), dict[int, float]()
    with tempfile.TemporaryDirectory() as folder:
        model, (way, draws) = shutil.copy(PROGRAMS / "regression.stan", folder), WAYS[name]
        command = [
            "ppamltracer",
            "run",
            "--auto",
            "-q",
            "--",
            python,
            str(PROGRAMS / "long_fit.py"),
            way,
            str(draws),
            model,
        ]
        with subprocess.Popen(command, cwd=folder, env=clean_environment(), stderr=subprocess.DEVNULL) as process:
            has_ended = False
            while not has_ended:
                time.sleep(0.25)
                has_ended, now = process.poll() is not None, time.perf_counter()
                shown = subprocess.run(["ppamltracer", "summary", "--json", Path(folder, "trace")], capture_output=True)
                fits = json.loads(shown.stdout or "{}").get("fits", [])
                for number, chain in enumerate(fits[0]["chains"] if fits else []):
                    if chain["stage"] == "done":
                        ends.setdefault(number, now)
                    elif chain["stage"] == "sampling" and chain["remaining_ns"]:
                        forecasts.append((number, now, chain["remaining_ns"]))
    hits = sum(least <= (ends[number] - now) * 1e9 <= most for number, now, (least, most) in forecasts)
    row = at_least(f"Time left within its range: {name}", Figures(), 100 * hits / len(forecasts), 80, "%")
    row.figure += f" of {len(forecasts)} looks"
    return row


def rows(_built: str, _rounds: int) -> list[Row]:
    python = os.environ["NEWEST_PYTHON"]
    [iteration], [call], (ours, added_mb, theirs) = (
        output_of(python, str(HERE / "fit_costs.py"), case) for case in ["pymc", "emcee", "diagnosing"]
    )
    diagnosing = at_least("Diagnosing 4 × 1,000 draws of 10,000 parameters", Figures(), theirs / ours, 5, "× as fast")
    diagnosing.figure += f" as ArviZ's {theirs:.1f} s"
    return [
        at_most("Added to an iteration of PyMC's NUTS", Figures(), iteration, 10, " µs"),
        at_most("Added to a log-probability of emcee's", Figures(), call, 1, " µs"),
        diagnosing,
        at_most("Its memory", Figures(), added_mb, 100, " MB"),
        *(time_left_row(python, name) for name in WAYS),
    ]
