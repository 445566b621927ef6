"""Runs the commands that are measured."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rows import Rounds

HERE = Path(__file__).parent


def clean_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("PPAMLTRACER_", "PAUSES", "SHAPE"))
    }


def run(folder: str, *command: str | Path) -> str:
    """Returns what it has printed."""
    environment = clean_environment()
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout


def numbers_from(*command: str | Path) -> list[float]:
    """Those that it prints on lines of their own, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        return [float(line) for line in run(folder, *command).split("\n") if line.lstrip("-")[:1].isdigit()]


def seconds(folder: str, *command: str | Path) -> float:
    began = time.perf_counter()
    run(folder, *command)
    return time.perf_counter() - began


def seconds_and_megabytes(folder: str, *command: str | Path) -> tuple[float, float]:
    taken = seconds(folder, "/usr/bin/time", "-f", "%M", "-o", "peak", *command)
    return taken, int(Path(folder, "peak").read_text()) * 1024 / 1e6


def in_turns(measures: dict[str, Callable[[], float]], rounds: int) -> dict[str, Rounds]:
    """They take turns, so that a busy minute slows them all alike."""
    results: dict[str, Rounds] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            results[name].append(measure())
    return results
