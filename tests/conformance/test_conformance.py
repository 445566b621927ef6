"""Every language performs the scenarios, and one checker must find the same trace."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from archives import check_with_their_tool, their_calls
from ppamltracer import load
from scenarios import SCENARIOS, perform, script
from support import ROOT, compile_c, compile_haskell, compile_java, files, run, summary, whole

HERE = Path(__file__).parent
LANGUAGES = ["rust", "c", "python", "java", "node", "haskell", "r"]


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    build = tmp_path_factory.mktemp("drivers")
    compile_c(build / "c", HERE / "driver.c")
    options = ["--release", "--locked", "--package=ppamltracer-conformance", "--message-format=json"]
    built = run("cargo", "build", *options, cwd=ROOT, timeout=600)
    return {
        "rust": [re.search(r'"executable":"(.*?)"', built.stdout)[1]],
        "c": [build / "c"],
        "python": [sys.executable, HERE / "driver.py"],
        "java": [*compile_java(build, HERE / "Driver.java"), "Driver"],
        "node": ["node", HERE / "driver.js"],
        "haskell": [compile_haskell(build, HERE / "Driver.hs")],
        "r": [os.environ["RSCRIPT"], "-e", f'source("{HERE / "driver.R"}", keep.source = TRUE)'],
    }


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_scenario_gives_its_trace(drivers, language, name):
    perform(drivers[language], name)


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
    assert result.calls == {"a": 7, "b": 7, "c": 7} and result["lane_count"] == 7


def test_all_packages_have_one_version():
    version = run("ppamltracer", "--version").stdout.split()[1]
    manifests = [
        "java/pom.xml",
        "node/package.json",
        "package.json",
        "haskell/ppamltracer.cabal",
        "haskell/rust/Cargo.toml",
        "r/DESCRIPTION",
        "r/src/rust/Cargo.toml",
    ]
    for name in manifests:
        assert re.search(r"^\s*\W?version\W+([\d.]+)", (ROOT / name).read_text(), re.M | re.I)[1] == version, name
    assert Path(os.environ["WHEELS"], next(iter(os.listdir(os.environ["WHEELS"])))).name.split("-")[1] == version
