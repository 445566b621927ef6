"""Our archives, in OTF2's own tools, and read back."""

import os
import sys
from pathlib import Path

import ppamltracer
import pytest
from archives import check_with_their_tool, their_calls
from support import KILLED, files, limited, run, summary


def exported(*options):
    warnings = run("ppamltracer", "export", "t", "-o", "out.otf2", *options).stderr
    check_with_their_tool("out.otf2")
    return warnings


def test_recursion_crossings_tasks_threads_values_and_waits_read_back_the_same(driver):
    scenarios = ["recursion", "crossed", "overlapping", "named_lanes", "values", "finished_calls"]
    for scenario in scenarios:
        driver(scenario, trace_base=scenario, resolution="ns")
    run("ppamltracer", "merge", *scenarios, "-o", "t")
    exported()
    views = ["--tree", "--by", "lane"]
    assert summary("out.otf2", *views) == summary("t", *views)
    assert any(phase["cpu_ns"] for phase in summary()["phases"])
    tree = run("otf2-print", "-G", "out.otf2").stdout
    assert f'Name: "{os.uname().nodename}"' in tree and tree.count("\nLOCATION_GROUP ") == len(scenarios)
    exported("--phase", summary()["phases"][0]["name"], "--to", "1ms")
    assert summary("out.otf2").calls == summary("t", "--phase", summary()["phases"][0]["name"], "--to", "1ms").calls


def test_several_chunks_and_many_lanes_with_few_files_open():
    with ppamltracer.Tracer() as tracer:
        step = tracer.create_phase("step")
        for n in range(30_000):
            with step.running(n=n, text=f"{n:0200}"):
                pass
        spans = [step.begin(lane=f"lane {n}") for n in range(100)]
        [span.end() for span in spans]
    run(*limited("-n 64", "ppamltracer", "export", "t", "--format", "otf2", "-o", "out"))
    check_with_their_tool("out.otf2")
    assert Path("out/0.evt").stat().st_size > 256 << 10 and Path("out.def").stat().st_size > 4 << 20
    assert [call[-1] for call in their_calls("out.otf2")[0] if call[-1]] == [
        {"n": n, "text": f"{n:0200}"} for n in range(30_000)
    ]
    assert summary("out")["phases"] == summary()["phases"]


def test_a_killed_trace_keeps_its_warnings():
    script = (
        "import os, ppamltracer\nwith ppamltracer.Tracer() as it: it.create_phase('a').start(); os.kill(os.getpid(), 9)"
    )
    run(sys.executable, "-c", script, code=KILLED)
    assert "did not close the trace" in exported()
    result = summary("out")
    assert result["phases"] == summary()["phases"] and result.warnings("unclosed") and result.warnings("unfinished")


def test_a_budgeted_trace_says_that_it_has_only_the_kept_calls(driver):
    driver("many_calls", 1_000_000, max_size="1MB")
    assert "size budget kept" in exported()
    result = summary("out")
    assert sum(result.calls.values()) == summary()["kept_calls"] and "of its 1000000 calls" in result.warnings(
        "damaged"
    )


@pytest.mark.parametrize("other", ["out.otf2", "out.def", "out/notes.txt"])
def test_only_an_archive_is_replaced(driver, other):
    driver("many_calls", 1)
    Path(other).parent.mkdir(exist_ok=True)
    Path(other).write_text("mine")
    before = files()
    assert "would replace this" in run("ppamltracer", "export", "t", "-o", "out.otf2", code=1).stderr
    assert Path(other).read_text() == "mine" and files() == before


def test_an_archive_is_no_stream_and_never_its_own_input(driver):
    driver("many_calls", 1)
    assert "several files" in run("ppamltracer", "export", "t", "--format", "otf2", code=2).stderr
    for _ in range(2):
        run("ppamltracer", "export", "t", "-o", "t.otf2")
    assert "both the input and the output" in run("ppamltracer", "export", "t.otf2", "-o", "t.otf2", code=1).stderr
    assert files() == ["t", "t.0.def", "t.1.events", "t.def", "t.otf", "t.otf2"] and summary(".") == summary("t.otf2")
