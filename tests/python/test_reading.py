"""`load`, and the command that the package carries."""

import sys
from pathlib import Path

import pytest
from ppamltracer import ReadError, Tracer, load
from support import run, summary, write_trace

NAMES = ["", "<script>alert(1)</script>", 'a"b', "a\nb", "提案", "\x1b[2J"]


@pytest.fixture
def traced():
    with Tracer() as tracer:
        outer = tracer.create_phase("outer")
        with outer.running(phase="first"):
            for depth, name in enumerate(NAMES):
                with tracer.create_phase(name).running(depth=depth):
                    pass
        outer.stop()


def test_a_profile_has_the_commands_figures(traced):
    profile = load(Path("."), by="depth")
    assert [vars(phase) for phase in profile.phases.values()] == summary()["phases"]
    assert profile.complete and profile.unmatched_stops == 1 and "outer" in profile
    assert list(profile) == list(profile.phases)
    assert profile.lanes["main"]["outer"].total_ns == profile["outer"].total_ns
    assert "unmatched_stops" in [warning.kind for warning in profile.warnings]
    assert str(profile).startswith(run("ppamltracer", "summary", "t", "--by", "depth").stdout)


def test_names_stay_text_in_a_notebook(traced):
    profile = load(b"t")
    page = profile._repr_html_()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<tr>") == len(NAMES) + 2
    assert "\x1b" not in repr(profile)


def test_data_frames_of_phases_and_of_calls(traced, monkeypatch):
    profile = load("t")
    monkeypatch.chdir("..")
    phases, calls = profile.to_pandas(), profile.to_pandas("calls")
    assert sorted(phases.index) == sorted([*NAMES, "outer"])
    assert calls["phase"].tolist() == ["outer", *NAMES] and calls["level"].tolist() == [0] + [1] * len(NAMES)
    assert calls["depth"].tolist()[1:] == list(range(len(NAMES))) and calls["value.phase"][0] == "first"
    assert calls.groupby("phase")["self_ns"].sum().to_dict() == phases["self_ns"].to_dict()


def test_integers_stay_integers_in_a_column_with_gaps():
    with Tracer() as tracer:
        for values in [{"seed": 2**62 + 1, "always": 1, "real": 0.5}, {"always": 2, "text": "x"}]:
            with tracer.create_phase("a").running(**values):
                pass
    calls = load("t").to_pandas("calls")
    assert calls["seed"][0] == 2**62 + 1 and calls["seed"].isna()[1]
    assert [str(calls[key].dtype) for key in ["seed", "always", "real"]] == ["Int64", "int64", "float64"]
    write_trace("u", "1\n*1\nE1\nL1\nE4\nL4\n", more='DSF1NM"f"\nDS1F1LN2\nDF4G0NM"d"X1\n')
    assert [str(kind) for kind in load("u").to_pandas().dtypes[["calls", "line"]]] == ["int64", "Int64"]


def test_an_empty_a_missing_and_a_replaced_trace():
    with pytest.raises(ReadError, match="t: no such trace"):
        load("t")
    with Tracer():
        running = load("t")
    assert not running.complete and running.to_pandas().empty and running.to_pandas("calls").empty
    Tracer().open().close()
    with pytest.raises(ReadError, match="replaced"):
        running.calls()


@pytest.mark.parametrize(
    "command", [[Path(sys.executable).with_name("ppamltracer")], [sys.executable, "-m", "ppamltracer"]]
)
def test_the_package_carries_the_command(traced, command):
    assert run(*command, "summary", "t").stdout == run("ppamltracer", "summary", "t").stdout
    assert "Usage: ppamltracer" in run(*command, code=2).stderr
    script = "import ppamltracer; ppamltracer.Tracer().open().create_phase('child').start(); exit(5)"
    assert "child" in run(*command, "run", "--", sys.executable, "-c", script, code=5).stdout


def test_calls_that_start_in_one_tick_are_listed_in_their_order():
    write_trace("t", "0\n*1\nE1\nE2\nL2\nL1\nE3\n5\n*1\nL3\n")
    assert [call.phase for call in load("t").calls()] == ["a", "b", "c"]
