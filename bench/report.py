"""Runs the benchmark's cases in interleaved rounds, and holds each one's best against its target."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import reading
from rows import Row, at_most, clean_environment, print_table

CALLS = 2_000_000


@dataclass
class Case:
    """A command that makes `calls` calls, and prints the nanoseconds taken and its peak memory in KiB."""

    command: Sequence[str]
    calls: int = CALLS
    best_ns: float = float("inf")
    peak_kib: int = 0

    def measure(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            output = subprocess.check_output(
                [*self.command, str(self.calls)], cwd=folder, env=clean_environment(), text=True
            )
        elapsed_ns, peak_kib = map(int, output.split())
        self.best_ns = min(self.best_ns, elapsed_ns / max(self.calls, 1))
        self.peak_kib = max(self.peak_kib, peak_kib)


def over_clock(what: str, ns: float, clock_ns: float, limit: float) -> Row:
    return at_most(what, ns, ns / clock_ns, limit, "× the clock reads")


def at_least(peer: str, ns: float, our_ns: float, least: float) -> Row:
    return Row(peer, ns, f"{ns / our_ns:.2f}× our call", f"at least {least:g}", ns / our_ns >= least)


def measure(cases: dict[str, Case], rounds: int) -> dict[str, float]:
    for done in range(rounds):
        if sys.stderr.isatty():
            print(f"round {done + 1} of {rounds}", end="\r", file=sys.stderr)
        for case in cases.values():
            case.measure()
    return {name: case.best_ns for name, case in cases.items()}


def c_rows(program: str, rounds: int) -> list[Row]:
    names = "floor clock libotf otf2 plain nanoseconds disabled disabled-by-pointer one-thread two-threads"
    cases = {name: Case([program, name]) for name in f"{names} one-task new-tasks spans integer float text".split()}
    cases["empty"] = Case([program, "plain"], calls=0)
    ns = measure(cases, rounds)
    memory = {count: Case([program, "sixteen-threads"], calls=count) for count in (100_000, 3_000_000)}
    for case in memory.values():
        case.measure()

    def over_floor(what: str, name: str, limit: float) -> Row:
        return at_most(what, ns[name], ns[name] / ns["floor"], limit, "× the floor")

    def peer(what: str, name: str, least: float) -> Row:
        return at_least(what, ns[name], ns["plain"], least)

    def with_value(what: str, name: str) -> Row:
        return at_most(what, ns[name], ns[name] - ns["plain"], 15, " ns more")

    def per_thread(calls: int) -> Row:
        mebibytes = (memory[calls].peak_kib - cases["empty"].peak_kib) / 16 / 1024
        return at_most(f"Memory per thread, after {calls:,} calls each", None, mebibytes, 1, " MiB")

    return [
        Row("Two cycle-counter reads (the floor)", ns["floor"]),
        over_floor("**A call**", "plain", 1.25),
        peer("Two `clock_gettime` calls", "clock", 1),
        peer("libotf's writer with `clock_gettime`, as in 0.2.1", "libotf", 3),
        peer("OTF2's writer on the cycle counter, 1 MiB buffer", "otf2", 1),
        at_most("A call on each of two threads", ns["two-threads"], ns["two-threads"] / ns["one-thread"], 1.2, "× one"),
        over_floor("A call at nanosecond resolution", "nanoseconds", 2),
        at_most("A call with tracing disabled", ns["disabled"], ns["disabled"], 5, " ns"),
        Row("The same through a function pointer", ns["disabled-by-pointer"]),
        over_floor("A call on a task", "one-task", 2),
        over_floor("A call on a new task each time", "new-tasks", 2),
        over_floor("A span", "spans", 2),
        with_value("A call with an integer", "integer"),
        with_value("A call with a float", "float"),
        with_value("A call with six bytes of text", "text"),
        at_most("Opening, defining a phase and closing", None, ns["empty"] / 1e6, 2, " ms"),
        *map(per_thread, memory),
    ]


def python_rows(rounds: int) -> list[Row]:
    script = [sys.executable, str(Path(__file__).with_name("calls.py"))]
    names = "clock lock start_stop start_stop+asyncio running running+asyncio in_task with_value"
    cases = {name: Case([*script, name], calls=1_000_000) for name in names.split()}
    cases.update({name: Case([*script, name], calls=20_000) for name in ["viztracer", "opentelemetry"]})
    timed_import = "from time import perf_counter_ns as now; t = now(); import ppamltracer; print(now() - t, 0)"
    cases["import"] = Case([sys.executable, "-c", timed_import], calls=1)
    ns = measure(cases, rounds)

    def start_stop(what: str, name: str) -> Row:
        return over_clock(what, ns[name], ns["clock"], 0.75)

    def running(what: str, name: str) -> Row:
        return at_most(what, ns[name], ns[name] / ns["lock"], 1.25, "× the lock")

    def peer(what: str, name: str) -> Row:
        return Row(what, ns[name], f"{ns[name] / ns['running']:.0f}× our `with`")

    return [
        Row("Two `time.perf_counter_ns()` calls", ns["clock"]),
        start_stop("**`start(); stop()`**", "start_stop"),
        start_stop("The same with asyncio imported", "start_stop+asyncio"),
        Row("The same inside an asyncio task", ns["in_task"], f"{ns['in_task'] / ns['clock']:.2f}× the clock reads"),
        Row("`with` on an existing `threading.Lock`", ns["lock"]),
        running("**`with phase.running():`**", "running"),
        running("The same with asyncio imported", "running+asyncio"),
        Row("`with phase.running(depth=3):`", ns["with_value"]),
        peer("viztracer's `log_event`, saved", "viztracer"),
        peer("An OpenTelemetry span, not exported", "opentelemetry"),
        at_most("`import ppamltracer`", None, ns["import"] / 1e6, 15, " ms"),
    ]


def java_rows(rounds: int) -> list[Row]:
    ns: dict[str, float] = {}
    # Each run of JMH warms up, and then times five iterations of each case.
    for _ in range(max(1, rounds // 5)):
        with tempfile.TemporaryDirectory() as folder:
            jmh = ["java", "org.openjdk.jmh.Main", "-foe", "true", "-rf", "json", "-rff", "result.json"]
            subprocess.run(jmh, cwd=folder, env=clean_environment(), stdout=subprocess.DEVNULL, check=True)
            for result in json.loads(Path(folder, "result.json").read_text()):
                name, best = result["benchmark"].split(".")[-1], min(result["primaryMetric"]["rawData"][0])
                ns[name] = min(best, ns.get(name, best))
    return [
        Row("Two `System.nanoTime()` calls", ns["clock"]),
        over_clock("**`try (Span call = phase.running())`**", ns["running"], ns["clock"], 1),
        at_least("A JFR event without a stack trace, saved", ns["jfr"], ns["running"], 1),
    ]


def node_rows(rounds: int) -> list[Row]:
    script = ["node", str(Path(__file__).with_name("calls.js"))]
    ns = measure({name: Case([*script, name]) for name in ["clock", "start_stop", "run"]}, rounds)
    return [
        Row("Two `performance.now()` calls", ns["clock"]),
        over_clock("**`phase.start(); phase.stop()`**", ns["start_stop"], ns["clock"], 1),
        Row("`phase.run(work)`", ns["run"], f"{ns['run'] / ns['clock']:.2f}× the clock reads"),
    ]


def haskell_rows(program: str, rounds: int) -> list[Row]:
    cases = {name: Case([program, name]) for name in ["clock", "running"]}
    ns = measure({**cases, "eventlog": Case([program, "+RTS", "-l-au", "-RTS", "eventlog"])}, rounds)
    return [
        Row("Two `getMonotonicTimeNSec` calls", ns["clock"]),
        over_clock("**`withPhaseRunning`**", ns["running"], ns["clock"], 1.4),
        at_least("Two `traceEventIO` calls, logged", ns["eventlog"], ns["running"], 6),
    ]


def version_of(*command: str) -> str:
    return str(re.findall(r"\d+\.[\d.]+", subprocess.check_output(command, text=True))[0])


def processor() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return models[0].split(": ")[1] if models else platform.machine()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", required=True, help="the folder of the compiled programs")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--only", nargs="+", choices=["c", "python", "java", "node", "haskell", "reading"])
    arguments = parser.parse_args()
    print(f"{processor()}, {os.cpu_count()} cores, Linux {platform.release()}; best of {arguments.rounds} rounds")
    tables: dict[str, tuple[str, Callable[[], list[Row]]]] = {
        "c": ("C, through the shared library", lambda: c_rows(f"{arguments.built}/calls", arguments.rounds)),
        "python": (f"Python {platform.python_version()}", lambda: python_rows(arguments.rounds)),
        "java": (f"Java {version_of('java', '--version')}", lambda: java_rows(arguments.rounds)),
        "node": (f"Node {version_of('node', '--version')}", lambda: node_rows(arguments.rounds)),
        "haskell": (
            f"GHC {version_of('ghc', '--version')}",
            lambda: haskell_rows(f"{arguments.built}/Calls", arguments.rounds),
        ),
        "reading": ("Reading, by the call", lambda: reading.rows(arguments.built, arguments.rounds)),
    }
    all_met = True
    for title, measure_rows in (table for name, table in tables.items() if name in (arguments.only or tables)):
        rows = measure_rows()
        print_table(title, rows)
        all_met &= all(row.is_met for row in rows)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
