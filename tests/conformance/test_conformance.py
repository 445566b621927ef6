"""Every language performs scenarios.json, and one checker must find the same trace.

A driver opens the base in the environment, or exits with 3. Each line of its input is

    OPERATION xNAME NUMBER KIND xVALUE

with the name and the value's text in hex. KIND is none, int, float or text, and the key is "key".
NUMBER is the index of the span to end, or the nanoseconds that a recorded call lasts from the 10^18th
since 1970. Spans use the lane "spans", and recorded calls "past". It answers "ok" or "error".
"""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from archives import check_with_their_tool, their_calls
from ppamltracer import load
from support import ROOT, THREE_FILES, compile_c, compile_haskell, compile_java, files, run, summary, whole

HERE = Path(__file__).parent
SCENARIOS = json.loads((HERE / "scenarios.json").read_text())
LANGUAGES = ["rust", "c", "python", "java", "node", "haskell"]


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    build = tmp_path_factory.mktemp("drivers")
    compile_c(build / "c", HERE / "driver.c")
    built = run("cargo", "build", "--locked", "-p", "ppamltracer-conformance", "--message-format=json", cwd=ROOT)
    return {
        "rust": [re.search(r'"executable":"(.*?)"', built.stdout)[1]],
        "c": [build / "c"],
        "python": [sys.executable, HERE / "driver.py"],
        "java": [*compile_java(build, HERE / "Driver.java"), "Driver"],
        "node": ["node", HERE / "driver.js"],
        "haskell": [compile_haskell(build, HERE / "Driver.hs")],
    }


def line(operation, subject, value=None, microseconds=0):
    name, number = ("", subject) if operation == "end" else (subject, microseconds * 1000)
    kind = {type(None): "none", int: "int", float: "float", str: "text"}[type(value)]
    text = value.replace("TOO LONG", "x" * 257) if kind == "text" else json.dumps(value)
    return f"{operation} x{name.encode().hex()} {number} {kind} x{text.encode().hex()}\n"


def script(name):
    return "".join(line(*step) for step in SCENARIOS[name]["do"]).encode()


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_scenario_gives_its_trace(drivers, language, name):
    scenario = SCENARIOS[name]
    answers = run(*drivers[language], stdin=script(name)).stdout.split()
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


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_is_the_same_as_otf2(name):
    run(sys.executable, HERE / "driver.py", stdin=script(name))
    run("ppamltracer", "export", "t", "-o", "out.otf2")
    check_with_their_tool("out.otf2")
    assert summary("out.otf2", "--tree", "--by", "lane") == summary("t", "--tree", "--by", "lane")
    theirs = [
        [lane, region, 1000 * length, 1000 * own, values]
        for lane, region, _, _, length, own, values in their_calls("out.otf2")[0]
    ]
    expected = [[it.lane, it.phase, it.duration_ns, it.self_ns, it.values] for it in load("t").calls()]
    assert sorted(map(json.dumps, theirs)) == sorted(map(json.dumps, expected))


@pytest.mark.parametrize("language", LANGUAGES)
def test_opening_fails_with_the_path_and_disabling_writes_nothing(drivers, language):
    assert "missing/t.0.def" in run(*drivers[language], stdin=b"", trace_base="missing/t", code=3).stderr
    assert "error" not in run(*drivers[language], stdin=script("spans and finished calls"), enabled=0).stdout
    assert files() == []


def test_all_languages_write_one_trace_under_run(drivers):
    Path("../input").write_bytes(script("nesting"))
    commands = [" ".join(f"'{word}'" for word in drivers[language]) + " < ../input" for language in LANGUAGES]
    run("ppamltracer", "run", "--", "sh", "-c", " & ".join(commands[:3]) + "; " + "; ".join(commands[3:]) + "; wait")
    result = whole()
    assert result.calls == {"a": 6, "b": 6, "c": 6} and result["lane_count"] == 6


def test_all_packages_have_one_version():
    version = run("ppamltracer", "--version").stdout.split()[1]
    manifests = [
        "java/pom.xml",
        "node/package.json",
        "package.json",
        "haskell/ppamltracer.cabal",
        "haskell/rust/Cargo.toml",
    ]
    for name in manifests:
        assert re.search(r"^\s*\W?version\W+([\d.]+)", (ROOT / name).read_text(), re.M)[1] == version, name
    assert Path(os.environ["WHEELS"], next(iter(os.listdir(os.environ["WHEELS"])))).name.split("-")[1] == version
