"""What CPU times cost, and how true net times are."""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cases import Case, measure
from rows import Figures, Row, at_least, at_most, clean_environment

#: Functions whose true times are within this fraction of the tenth's may change places with it.
NEAR_TIE = 0.1


def traced(command: Sequence[str], **settings: str) -> tuple[list[int], dict[str, Any]]:
    """What the program prints, and its phases."""
    with tempfile.TemporaryDirectory() as folder:
        ours = {f"PPAMLTRACER_{name.upper()}": value for name, value in {"trace_base": "t", **settings}.items()}
        output = subprocess.check_output(command, cwd=folder, env=clean_environment() | ours, text=True)
        summary = subprocess.run(["ppamltracer", "summary", "--json", folder], capture_output=True, check=True)
    return list(map(int, output.split())), {phase["name"]: phase for phase in json.loads(summary.stdout)["phases"]}


def cost_rows(built: str, rounds: int) -> list[Row]:
    of = measure({it: Case([f"{built}/calls", "plain"], variables={"PPAMLTRACER_CPU": it}) for it in "01"}, rounds)
    rows = [at_most("What CPU times add to an empty call", of["1"], of["1"].ns - of["0"].ns, 1, " ns")]

    def slowdown(ns: int, cpu: str) -> float:
        marked, unmarked = traced([f"{built}/net", "gaps", str(ns)], cpu=cpu)[0]
        return 100 * marked / unmarked

    for us in [6, 30, 105, 1000]:
        added = statistics.median(
            slowdown(1000 * us, "1") - slowdown(1000 * us, "0") for _ in range(max(3, rounds // 3))
        )
        rows.append(at_most(f"The same to calls of {us:,} µs", Figures(), added, 1, "%"))
    return rows


def twins_row(what: str, command: Sequence[str], resolution: str, rounds: int) -> Row:
    def removed() -> float:
        phases = traced(command, resolution=resolution)[1]
        truth, marked = phases["twin"]["total_ns"], phases["marked"]
        return float(100 - 100 * abs(marked["net_total_ns"] - truth) / max(marked["total_ns"] - truth, 1))

    low, median, _ = statistics.quantiles(removed() for _ in range(max(2, rounds)))
    row = at_least(f"Error that net time removes: {what}, `{resolution}`", Figures(), median, 75, "%")
    row.figure += f"; lower quartile {low:.0f}%"
    return row


def ranks_row(built: str, resolution: str, rounds: int) -> Row:
    def found() -> tuple[int, int]:
        truth, phases = traced([f"{built}/net", "ranks"], resolution=resolution)
        tenth = sorted(truth)[-10]

        def right(field: str) -> int:
            top = sorted(phases, key=lambda name: phases[name][field])[-10:]
            return sum(truth[int(name)] >= (1 - NEAR_TIE) * tenth for name in top)

        return right("net_self_ns"), right("self_ns")

    net, measured = map(statistics.median_low, zip(*(found() for _ in range(max(1, rounds // 3)))))
    row = at_least(f"True top ten of 100 functions, by net self time, `{resolution}`", Figures(), net, 10, "")
    row.figure = f"{net}; by measured time {measured}"
    return row


def interval_row(built: str) -> Row:
    """The program shares its core with one that works and sleeps by turns, and another keeps the other core busy."""
    core, *others = sorted(os.sched_getaffinity(0))
    fitful = "import random, time\nwhile True:\n time.sleep(random.random() / 5)\n sum(range(random.randrange(10**7)))"
    loads = [["taskset", "-c", str(it), sys.executable, "-c", "while True: pass"] for it in others[:1]]
    neighbours = [subprocess.Popen(it) for it in [*loads, ["taskset", "-c", str(core), sys.executable, "-c", fitful]]]
    try:
        with tempfile.TemporaryDirectory() as folder:
            bench = ["ppamltracer", "bench", "--runs", "20", "--keep", folder, *[f"{built}/net steady"] * 2]
            subprocess.run(bench, env=clean_environment(), capture_output=True, check=True)

            def width(metric: str) -> float:
                compare = [
                    "ppamltracer",
                    "compare",
                    "--json",
                    "--metric",
                    metric,
                    "--before",
                    "before",
                    "--after",
                    "after",
                ]
                [work] = json.loads(subprocess.run(compare, cwd=folder, capture_output=True).stdout)["phases"]
                return math.log(work["high"] / work["low"])

            ratio = width("cpu") / width("wall")
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()
    return at_most("Intervals of `--metric cpu` on a busy machine", Figures(), ratio, 0.5, "× wall time's")


def rows(built: str, rounds: int) -> list[Row]:
    python = [sys.executable, str(Path(__file__).with_name("twins.py"))]
    programs = {
        "C": [f"{built}/net", "twins"],
        "Python's `with`": [*python, "with"],
        "Python's `start(); stop()`": [*python, "start"],
        "Python's decorator": [*python, "decorator"],
    }
    return [
        *cost_rows(built, rounds),
        *(twins_row(what, command, it, rounds) for what, command in programs.items() for it in ["us", "ns"]),
        *(ranks_row(built, it, rounds) for it in ["us", "ns"]),
        interval_row(built),
    ]
