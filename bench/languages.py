"""What a recorded call costs in each language, beside its peers."""

from __future__ import annotations

import dataclasses
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases import Case, LttngCase
from commands import HERE, in_turns, numbers_from, run
from rows import Rounds, Row, shown

CALLS, SPACED_CALLS = 2_100_000, 120_000
MANY, SPACED = {"SHAPE": "many"}, {"SHAPE": "spaced"}
FENCED = SPACED | {"FENCES": "1"}
CLOCK = "two clock reads"
CALLS_IN_R = """
library(ppamltracer, warn.conflicts = FALSE)
nanoseconds <- function(loop) 1e9 * system.time(loop(2e5))[["elapsed"]] / 2e5
with_tracer(base = "trace", function(tracer) {
  step <- phase(tracer, "step")
  marked <- function(count) for (i in seq_len(count)) with_phase(step, NULL)
  clocks <- function(count) for (i in seq_len(count)) { Sys.time(); Sys.time() }
  cat(replicate(5, c(nanoseconds(marked), nanoseconds(clocks))), sep = "\\n")
})
"""


def beside_the_clock(what: str, measured: dict[str, Rounds], most: float | None) -> Row:
    """`measured` has "ours", "clock" and the rivals. The target is a multiple of the clock's cost."""
    ours, clock = measured.pop("ours"), measured.pop("clock")
    row = Row(what, ours, "ns", measured, f"{CLOCK} {shown(clock, 'ns')}")
    return row if most is None else row.at_most(most, (CLOCK, clock))


def with_earlier_commit(cases: dict[str, Case]) -> dict[str, Case]:
    """Adds our case on the C library of the commit that was given to `--against`."""
    if "REFERENCE_LIBRARY" not in os.environ:
        return cases
    variables = cases["ours"].variables | {"LD_PRELOAD": os.environ["REFERENCE_LIBRARY"]}
    return cases | {os.environ["REFERENCE_COMMIT"]: dataclasses.replace(cases["ours"], variables=variables)}


def c_rows(built: str, rounds: int) -> Iterator[Row]:
    def case(name: str, calls: int = CALLS, variables: dict[str, str] | None = None) -> Case:
        return Case([f"{built}/calls", name], calls, variables or {})

    def measure(cases: dict[str, Case]) -> dict[str, Rounds]:
        return in_turns(dict(with_earlier_commit(cases)), rounds)

    shapes = [
        ("Empty calls", MANY, CALLS, 0.7),
        ("Calls a microsecond apart", SPACED, SPACED_CALLS, 1.15),
        ("Calls a microsecond apart, between fences", FENCED, SPACED_CALLS, 1.15),
    ]
    for what, shape, calls, most in shapes:
        names = {"ours": "plain", "clock": "clock", "OTF2": "otf2", "libotf": "libotf"}
        cases = {title: case(name, calls, shape) for title, name in names.items()}
        cases["LTTng"] = LttngCase([f"{built}/lttng", "calls"], calls, shape)
        yield beside_the_clock(what, measure(cases), most)

    usual = {
        name: case(it, SPACED_CALLS, FENCED | {"USUAL_BLOCK": "1"})
        for name, it in [("ours", "plain"), ("floor", "floor")]
    }
    ours, floor = in_turns(dict(usual), rounds).values()
    more = [ns - statistics.median(floor) for ns in ours]
    yield Row("The same outside the drains, beyond two reads of the cycle counter", more, "ns").at_most(12)

    for what, shape, _, _ in shapes[1:]:
        budgeted = case("plain", 4 * SPACED_CALLS, shape | {"PPAMLTRACER_MAX_SIZE": "2MB"})
        cases = {"ours": budgeted, "clock": case("clock", 4 * SPACED_CALLS, shape)}
        yield beside_the_clock(f"{what}, past a size budget", measure(cases), 1)

    kinds = {
        "plain": "Empty calls of one phase",
        "nanoseconds": "The same at a resolution of 1 ns",
        "two-threads": "The same on each of two threads",
        "one-task": "The same on a task",
        "spans": "The same as spans",
        "integer": "The same with an integer value",
        "disabled": "The same with tracing turned off",
    }
    for name, what in kinds.items():
        measured = measure({"ours": case(name)})
        yield Row(what, measured.pop("ours"), "ns", measured, case(name).details() if name == "plain" else "")


def language_rows(language: str, cases: dict[str, Case], spaced_calls: int, rounds: int) -> Iterator[Row]:
    """`cases` are for empty calls."""
    row = beside_the_clock(f"{language}, empty", in_turns(dict(cases), rounds), 1)
    row.note += f"; {cases['ours'].details()}"
    yield row
    spaced = {name: Case(case.command, min(case.calls, spaced_calls), SPACED) for name, case in cases.items()}
    yield beside_the_clock(f"{language}, a microsecond apart", in_turns(dict(spaced), rounds), 1)


def python_rows(rounds: int) -> Iterator[Row]:
    def case(name: str, calls: int = 1_000_000) -> Case:
        return Case([sys.executable, str(HERE / "calls.py"), name], calls)

    peers = {name: case(name.lower(), 12_000) for name in ["viztracer", "OpenTelemetry"]}
    yield from language_rows(
        "Python's `with`", {"ours": case("running"), "clock": case("clock"), **peers}, SPACED_CALLS, rounds
    )
    measured = in_turns({name: case(name) for name in ["clock", "with_value", "decorated", "undecorated"]}, rounds)
    clock, plain = measured["clock"], statistics.median(measured["undecorated"])
    yield beside_the_clock("Python's `with`, with a value", {"ours": measured["with_value"], "clock": clock}, 2)
    yield beside_the_clock(
        "Python's decorator", {"ours": [ns - plain for ns in measured["decorated"]], "clock": clock}, 1
    )


def java_rows(rounds: int) -> Iterator[Row]:
    names = {"running": "ours", "clock": "clock", "jfr": "JFR"}
    # JMH warms up, and then times five iterations of each case.
    with tempfile.TemporaryDirectory() as folder:
        run(folder, "java", "org.openjdk.jmh.Main", "-foe", "true", "-rf", "json", "-rff", "result.json")
        results = json.loads(Path(folder, "result.json").read_text())
    measured = {names[it["benchmark"].split(".")[-1]]: it["primaryMetric"]["rawData"][0] for it in results}
    row = beside_the_clock("Java, empty", measured, 1)
    row.note += f"; {Case(['java', 'bench.Calls', 'running'], 10_000_000).details()}"
    yield row
    spaced = {title: Case(["java", "bench.Spaced", name], 600_000, SPACED) for name, title in names.items()}
    yield beside_the_clock("Java, a microsecond apart", in_turns(dict(spaced), rounds), 1)


def other_rows(built: str, all_rounds: int) -> Iterator[Row]:
    def cases(command: list[str], names: dict[str, str]) -> dict[str, Case]:
        return {title: Case([*command, name], 1_000_000) for title, name in {"clock": "clock", **names}.items()}

    rounds = 1 + all_rounds // 2
    yield from python_rows(rounds)
    in_r = numbers_from(os.environ["RSCRIPT"], "-e", CALLS_IN_R)
    yield beside_the_clock("R, empty", {"ours": in_r[::2], "clock": in_r[1::2]}, 1)
    rust = {"ours": "scope", "Tracy": "tracy", "measureme": "measureme", "fastrace": "fastrace"}
    yield from language_rows("Rust", cases([f"{built}/rust/release/calls"], rust), SPACED_CALLS, rounds)
    yield from java_rows(rounds)
    node = {"ours": "start_stop", "`performance.mark`": "mark"}
    yield from language_rows("Node", cases(["node", str(HERE / "calls.js")], node), SPACED_CALLS, rounds)
    haskell = cases([f"{built}/Calls"], {"ours": "running"})
    haskell["`traceEventIO`"] = Case([f"{built}/Calls", "+RTS", "-l-au", "-RTS", "eventlog"], 1_000_000)
    yield from language_rows("Haskell", haskell, SPACED_CALLS, rounds)
