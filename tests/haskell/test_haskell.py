"""The installed Haskell package."""

from pathlib import Path

import pytest
from support import MS, THREE_FILES, compile_haskell, files, run, whole

SOURCE = Path(__file__).with_name("Scenarios.hs")


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return compile_haskell(tmp_path_factory.mktemp("build"), SOURCE)


def test_a_thousand_migrating_threads_sleep_in_nested_phases(scenarios):
    run(scenarios, "threads")
    result = whole("t", "--tree")
    assert result.calls == {"a": 1000, "b": 1000} and result["unmatched_stops"] == 0
    assert result.phase("b")["min_ns"] >= 10 * MS and result["tree"][0]["children"][0]["calls"] == 1000


def test_only_with_phase_running_forces_its_result_and_times_that(scenarios):
    assert run(scenarios, "laziness").stdout == "forced\nbetween\n"
    assert whole().phase("a")["total_ns"] >= 50 * MS


def test_asynchronous_exceptions_end_every_call(scenarios):
    run(scenarios, "interrupts")
    result = whole()
    assert result.calls["b"] > 0 and not result.warnings("unfinished") and result["unmatched_stops"] == 0


def test_a_handler_for_any_ancestor_catches(scenarios):
    caught = run(scenarios, "exceptions").stdout.splitlines()
    assert caught == ["tracer otf writer", "tracer base", "tracer otf writer", "tracer otf manager", "tracer timing"]


def test_it_works_in_the_interpreter():
    run("runghc", SOURCE, "plain")
    assert whole("t", "--by", "lane").lane_calls == {"main": 1} and files() == THREE_FILES
