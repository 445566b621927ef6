"""Tasks, spans, named lanes, values, counters and finished calls."""

import re

import pytest
from support import (
    KILLED,
    MS,
    assert_two_overlapping_calls,
    checked,
    files,
    otfprint_events,
    run,
    summary,
    whole,
)


@pytest.mark.parametrize("as_spans", [0, 1])
def test_overlapping_calls_keep_their_own_durations(driver, as_spans):
    driver("overlapping", as_spans)
    assert_two_overlapping_calls("a")


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_a_thousand_tasks_move_between_threads(driver, clock):
    driver("migrating_tasks", clock=clock)
    result = whole("t", "--tree")
    assert result.calls == {"a": 1000, "b": 1000} and result["unmatched_stops"] == 0
    assert result.phase("b")["min_ns"] >= 10 * MS
    assert [(child["name"], child["calls"]) for child in result["tree"][0]["children"]] == [("b", 1000)]


def test_lanes_follow_concurrency_and_not_the_number_of_tasks(driver):
    driver("short_tasks")
    result = whole()
    assert result.calls == {"a": 100_000, "b": 100_000} and result["lane_count"] <= 17


def test_ending_a_span_twice_leaves_its_successor_alone(driver):
    driver("span_ended_twice")
    result = whole()
    assert (result["unmatched_stops"], result.phase("a")["unfinished"], result.phase("b")["unfinished"]) == (1, 0, 1)


def test_threads_tasks_and_spans_name_their_lanes(driver):
    driver("named_lanes")
    lanes = whole("t", "--by", "lane").lane_calls
    named = {name: calls for name, calls in lanes.items() if not name.startswith("task ")}
    assert named == {"chain 0": 1, "chain 1": 2, "chain 2": 3, "green": 4, "request": 1}
    assert sum(lanes.values()) == 12


def test_values_and_counters_reach_both_readers(driver):
    driver("values")
    result = whole("t", "--by", "n")
    groups = {phase["name"]: [(g["label"], g["calls"]) for g in phase["groups"]] for phase in result["by"]["phases"]}
    labels = ["-inf", str(-(2**63)), "-1.5", str(2**63 - 1), "inf", "NaN", "", 'say "é"\n', "x" * 256]
    assert groups == {"a": [(label, 1) for label in labels], "b": [("1", 1), ("2", 2), ("(no value)", 2)]}
    assert result["counters"] == [
        {"name": "energy", "samples": 4, "min": -1, "mean": 1.5, "max": 4, "last": 1.5, "last_sum": 1.5}
    ]
    assert result["unmatched_stops"] == result.phase("b")["unfinished"] == 0

    printed = run("otfprint", "t").stdout
    for value in [f"4:{-(2**63)}", "4:-1.500", "4:inf", "4:nan", "4:byte-array(257)", "value -1.000000"]:
        assert value in printed
    run("ppamltracer", "merge", "t", "-o", "merged")
    merged = whole("merged", "--by", "n")
    assert (merged["by"], merged["counters"]) == (result["by"], result["counters"])
    assert '"x"; try "n", "lane"' in run("ppamltracer", "summary", "t", "--by", "x", code=1).stderr


@pytest.mark.parametrize("killed", [0, 1])
@pytest.mark.parametrize(("resolution", "tick_ns"), [("us", 1000), ("ns", 1)])
def test_finished_calls_land_in_the_right_place(driver, killed, resolution, tick_ns):
    slack = int(driver("finished_calls", killed, resolution=resolution, code=KILLED if killed else 0)) + 50_000
    result = summary("t", "--by", "lane")
    assert result.lane_calls == {"main": 1, "by monotonic": 2, "by epoch": 1}
    assert (result.phase("a")["total_ns"], result.phase("a")["self_ns"]) == (50 * MS, 40 * MS)
    run("ppamltracer", "recover", "t")
    assert checked()["phases"] == result["phases"]
    starts = [(function, tick * tick_ns) for tick, record, function, _ in otfprint_events() if record == "Enter"]
    assert [function for function, _ in starts] == [1, 1, 2, 3]
    for (_, start), lead in zip(starts, [30 * MS, 30 * MS, 20 * MS]):
        assert abs(starts[-1][1] - start - lead) <= slack


@pytest.mark.parametrize("killed", [0, 1])
def test_finished_calls_may_come_backwards_and_overlap(driver, killed):
    driver("finished_calls_backwards", 400_000, killed, code=KILLED if killed else 0)
    before = summary("t", "--by", "lane")
    assert before.lane_calls == {"past": 400_000} and before.phase("a")["total_ns"] == 400_000 * 3000
    run("ppamltracer", "recover", "t")
    assert checked()["phases"] == before["phases"]
    assert len(files()) == 6


@pytest.mark.native
@pytest.mark.parametrize(("unclosed", "budget"), [(0, {}), (0, {"max_size": "20kB"}), (1, {})])
def test_a_finished_call_costs_about_the_same_however_many_overlap_it(driver, unclosed, budget):
    def instructions(*command):
        counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
        return int(re.search(r"I +refs: +([\d,]+)", run(*counter, *command, **budget).stderr)[1].replace(",", ""))

    def costs(calls):
        recording = instructions(driver.path, "finished_calls_at_once", calls, unclosed)
        assert summary().calls == dict.fromkeys("abc", calls // 3)
        return recording, instructions("ppamltracer", "summary", "t")

    for few, many in zip(costs(3000), costs(12_000)):
        assert many < 6 * few


def test_finished_calls_take_bounded_memory(driver):
    fewer = int(driver("finished_calls_backwards", 500_000))
    assert int(driver("finished_calls_backwards", 2_000_000)) < 1.5 * fewer
