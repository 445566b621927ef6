"""Each language's call, beside its floor and its peers."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import real_calls
from cases import Case, LttngCase, measure, slowdown_percent
from real_calls import SPACED_CALLS, spaced_rows
from rows import Figures, Row, at_least, at_most, clean_environment

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"


class Table:
    """The measured cases of one language. `clock` is two reads of its clock, and `ours` the call that peers face."""

    def __init__(self, cases: dict[str, Case], rounds: int, ours: str) -> None:
        self.of = measure(cases, rounds)
        self.rounds, self.ours = rounds, ours

    def ratio(self, name: str, base: str) -> float:
        return self.of[name].ns / self.of[base].ns

    def row(self, what: str, name: str) -> Row:
        return Row(what, self.of[name])

    def over(self, what: str, name: str, base: str, limit: float | None) -> Row:
        unit = {"clock": "× the clock reads", "one-thread": "× one"}.get(base, f"× the {base}")
        ratio = self.ratio(name, base)
        return (
            at_most(what, self.of[name], ratio, limit, unit)
            if limit
            else Row(what, self.of[name], f"{ratio:.2f}{unit}")
        )

    def peer(self, what: str, name: str, least: float | None = None) -> Row:
        ratio = self.ratio(name, self.ours)
        return (
            at_least(what, self.of[name], ratio, least, "× ours")
            if least
            else Row(what, self.of[name], f"{ratio:.2f}× ours")
        )

    def sampler(self, *command: str) -> Row:
        percent, noise = slowdown_percent(command, self.rounds)
        return Row("The example sampler, traced", Figures(), f"{percent:+.1f}% ± {noise:.1f}")


def cases_of(command: Sequence[str], detailed: str, others: str = "", calls: int = 2_000_000) -> dict[str, Case]:
    return {name: Case([*command, name], calls, name in detailed.split()) for name in f"{detailed} {others}".split()}


def c_rows(built: str, rounds: int) -> list[Row]:
    program = [f"{built}/calls"]
    others = "disabled disabled-by-pointer one-thread two-threads one-task new-tasks spans integer float text"
    cases = cases_of(program, "floor clock libotf otf2 plain nanoseconds", others)
    cases["empty"] = Case([*program, "plain"], calls=0)
    cases["creations"] = Case([*program, "creations"], calls=100_000)
    table = Table(cases, rounds, "plain")
    table.of |= measure({"lttng": LttngCase([f"{built}/lttng", "calls"], is_detailed=True)}, max(1, rounds // 5))

    def with_value(what: str, name: str) -> Row:
        return at_most(what, table.of[name], table.of[name].ns - table.of["plain"].ns, 15, " ns more")

    def per_thread(calls: int) -> Row:
        peak_kib = Case([*program, "sixteen-threads"]).run(calls).output[1]
        mebibytes = (peak_kib - cases["empty"].peak_kib) / 16 / 1024
        return at_most(f"Memory per thread, after {calls:,} calls each", Figures(), mebibytes, 1, " MiB")

    def growth(what: str, name: str, count: int) -> Row:
        few, many = measure({str(n): Case([*program, name], n) for n in [count, 10 * count]}, 2).values()
        return at_most(f"{what}, among {10 * count:,}", many, many.ns / few.ns, 2, f"× one among {count:,}")

    return [
        table.row("Two cycle-counter reads (the floor)", "floor"),
        table.over("**A call**", "plain", "floor", 1.25).toward(table.ratio("plain", "floor"), 1.1),
        table.peer("Two `clock_gettime` calls", "clock", 1),
        table.peer("libotf's writer with `clock_gettime`, as in 0.2.1", "libotf", 3),
        table.peer("OTF2's writer on the cycle counter", "otf2", 1),
        table.peer("Two LTTng-UST tracepoints", "lttng"),
        *real_calls.c_rows(built, rounds),
        *real_calls.budget_rows(built, max(1, rounds // 3)),
        table.over("A call in nanoseconds", "nanoseconds", "floor", 2).toward(table.ratio("nanoseconds", "floor"), 1.5),
        table.over("A call on each of two threads", "two-threads", "one-thread", 1.2),
        at_most("A call with tracing disabled", table.of["disabled"], table.of["disabled"].ns, 5, " ns"),
        table.row("The same through a function pointer", "disabled-by-pointer"),
        table.over("A call on a task", "one-task", "floor", 2),
        table.over("A call on a new task each time", "new-tasks", "floor", 2),
        table.over("A span", "spans", "floor", 2),
        with_value("A call with an integer", "integer"),
        with_value("A call with a float", "float"),
        with_value("A call with six bytes of text", "text"),
        at_most("Opening, defining a phase and closing", Figures(), table.of["empty"].ns / 1e6, 2, " ms"),
        at_most("Creating a phase, among 100,000", table.of["creations"], table.of["creations"].ns / 1e3, 2, " µs"),
        growth("A start and a stop of another phase", "wrong-stops", 10_000),
        growth("A forked child that joins and closes", "children", 300),
        *map(per_thread, [100_000, 3_000_000]),
        table.sampler(f"{built}/sampler"),
    ]


def rust_rows(built: str, rounds: int) -> list[Row]:
    program, rounds = [f"{built}/rust/release/calls"], max(1, rounds // 2)
    table = Table(cases_of(program, "clock scope measureme fastrace tracy", "one-thread two-threads"), rounds, "scope")
    peers = {name: Case([*program, name.lower()], SPACED_CALLS) for name in ["measureme", "fastrace", "Tracy"]}
    return [
        table.row("Two `Instant::now()` calls", "clock"),
        table.over("**`phase.scope()`**", "scope", "clock", 1),
        table.peer("measureme's interval event", "measureme"),
        table.peer("fastrace's local span, not saved", "fastrace"),
        table.peer("Tracy's zone, queued in memory", "tracy"),
        *spaced_rows(program, "scope", peers, rounds),
        table.over("A call with a value by name, on each of two threads", "two-threads", "one-thread", 1.2),
        table.sampler(f"{built}/../release/sampler"),
    ]


def python_rows(_: str, rounds: int) -> list[Row]:
    script = [sys.executable, str(HERE / "calls.py")]
    others = "lock start_stop+asyncio running+asyncio in_task with_value undecorated decorated sample span record"
    cases = cases_of(script, "clock start_stop running", others, 1_000_000)
    timed_import = "from time import perf_counter_ns as now; t = now(); import ppamltracer; print(now() - t, 0)"
    table = Table({**cases, "import": Case([sys.executable, "-c", timed_import], calls=1)}, rounds, "running")
    table.of |= measure(cases_of(script, "viztracer", "opentelemetry", 50_000), max(1, rounds // 5))
    extra, clock = table.of["decorated"].ns - table.of["undecorated"].ns, table.of["clock"].ns
    peers = {name: Case([*script, name.lower()], 12_000) for name in ["viztracer", "OpenTelemetry"]}
    return [
        table.row("Two `time.perf_counter_ns()` calls", "clock"),
        table.over("**`start(); stop()`**", "start_stop", "clock", 0.75),
        table.over("The same with asyncio imported", "start_stop+asyncio", "clock", 0.75),
        table.over("The same inside an asyncio task", "in_task", "clock", None),
        table.over("**`with phase.running():`**", "running", "clock", None).toward(table.ratio("running", "clock"), 1),
        table.row("`with` on an existing `threading.Lock`", "lock"),
        table.over("Our `with` again", "running", "lock", 1.25),
        table.over("The same with asyncio imported", "running+asyncio", "lock", 1.25),
        table.over("`with phase.running(depth=3):`", "with_value", "clock", 2).toward(
            table.ratio("with_value", "clock"), 1.25
        ),
        at_most("What a decorator adds to a function", Figures(extra), extra / clock, 1, "× the clock reads"),
        table.over("A counter's sample", "sample", "clock", 1),
        table.over("A span", "span", "clock", None),
        table.over("`record`", "record", "clock", None),
        table.peer("viztracer's `log_event`, saved", "viztracer"),
        table.peer("An OpenTelemetry span, not exported", "opentelemetry"),
        *spaced_rows(script, "running", peers, rounds),
        at_most("`import ppamltracer`", Figures(), table.of["import"].ns / 1e6, 15, " ms"),
        table.sampler(sys.executable, str(EXAMPLES / "python" / "sampler.py")),
    ]


def java_rows(_: str, rounds: int) -> list[Row]:
    table = Table(cases_of(["java", "bench.Calls"], "clock running jfr", calls=10_000_000), 2, "running")
    table.rounds, best = rounds, dict.fromkeys(table.of, float("inf"))
    # The wall time is JMH's. Each of its runs warms up, and then times five iterations of each case.
    for _round in range(max(1, rounds // 5)):
        with tempfile.TemporaryDirectory() as folder:
            jmh = ["java", "org.openjdk.jmh.Main", "-foe", "true", "-rf", "json", "-rff", "result.json"]
            subprocess.run(jmh, cwd=folder, env=clean_environment(), stdout=subprocess.DEVNULL, check=True)
            for result in json.loads(Path(folder, "result.json").read_text()):
                name = result["benchmark"].split(".")[-1]
                table.of[name].wall_ns = best[name] = min(best[name], *result["primaryMetric"]["rawData"][0])
    return [
        table.row("Two `System.nanoTime()` calls", "clock"),
        table.over("**`try (Span call = phase.running())`**", "running", "clock", 1),
        table.peer("A JFR event without a stack trace, saved", "jfr", 1),
        *spaced_rows(
            ["java", "bench.Spaced"],
            "running",
            {"JFR": Case(["java", "bench.Spaced", "jfr"], 600_000)},
            max(1, rounds // 3),
            600_000,
        ),
        table.sampler("java", "Sampler"),
    ]


def node_rows(_: str, rounds: int) -> list[Row]:
    script = ["node", str(HERE / "calls.js")]
    table = Table(cases_of(script, "clock start_stop", "run"), rounds, "start_stop")
    table.of |= measure(cases_of(script, "mark"), max(1, rounds // 5))
    return [
        table.row("Two `performance.now()` calls", "clock"),
        table.over("**`phase.start(); phase.stop()`**", "start_stop", "clock", 1),
        table.over("`phase.run(work)`", "run", "clock", None),
        table.peer("Two `performance.mark` calls, not saved", "mark"),
        *spaced_rows(script, "start_stop", {"`performance.mark`": Case([*script, "mark"], SPACED_CALLS)}, rounds),
        table.sampler("node", str(EXAMPLES / "node" / "sampler.js")),
    ]


def haskell_rows(built: str, rounds: int) -> list[Row]:
    table = Table(cases_of([f"{built}/Calls"], "clock running"), rounds, "running")
    logging = [f"{built}/Calls", "+RTS", "-l-au", "-RTS"]
    table.of |= measure(cases_of(logging, "eventlog"), max(1, rounds // 5))
    return [
        table.row("Two `getMonotonicTimeNSec` calls", "clock"),
        table.over("**`withPhaseRunning`**", "running", "clock", 1.4).toward(table.ratio("running", "clock"), 1),
        table.peer("Two `traceEventIO` calls, logged", "eventlog", 6),
        *spaced_rows(
            [f"{built}/Calls"], "running", {"`traceEventIO`": Case([*logging, "eventlog"], SPACED_CALLS)}, rounds
        ),
        table.sampler(f"{built}/Sampler"),
    ]
