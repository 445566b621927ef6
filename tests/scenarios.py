"""Has a driver perform one of conformance/scenarios.json, and checks its trace.

A driver opens the base in the environment, or exits with 3. Each line of its input is

    OPERATION xNAME NUMBER KIND xVALUE

with the name and the value's text in hex. KIND is none, int, float or text, and the key is "key".
NUMBER is the index of the span to end, or the nanoseconds that a recorded call lasts from the 10^18th
since 1970. Spans use the lane "spans", and recorded calls "past". It answers "ok" or "error".
"""

import json

from ppamltracer import load
from support import TESTS, THREE_FILES, files, run, whole

SCENARIOS = json.loads((TESTS / "conformance" / "scenarios.json").read_text())


def line(operation, subject, value=None, microseconds=0):
    name, number = ("", subject) if operation == "end" else (subject, microseconds * 1000)
    kind = {type(None): "none", int: "int", float: "float", str: "text"}[type(value)]
    text = value.replace("TOO LONG", "x" * 257) if kind == "text" else json.dumps(value)
    return f"{operation} x{name.encode().hex()} {number} {kind} x{text.encode().hex()}\n"


def script(name):
    return "".join(line(*step) for step in SCENARIOS[name]["do"]).encode()


def perform(driver, name):
    scenario = SCENARIOS[name]
    answers = run(*driver, stdin=script(name)).stdout.split()
    assert answers == ["error" if step in scenario.get("errors", []) else "ok" for step in range(len(scenario["do"]))]
    result, calls = whole(), load("t").calls()
    found = [[call.lane, call.phase, call.level, *call.values.values()] for call in calls]
    # As text, so that NaN equals itself and 1 differs from 1.0.
    assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, scenario["calls"]))
    assert sum(call.unfinished for call in calls) == scenario.get("unfinished", 0)
    assert (result["unmatched_stops"], result["counters"]) == (
        scenario.get("unmatched", 0),
        scenario.get("counters", []),
    )
    assert all("river." in phase["file"] and phase["line"] > 0 for phase in result["phases"])
    assert all(call.start_ns == 10**18 for call in calls if call.lane == "past")
    if name == "nesting":
        assert files() == THREE_FILES
