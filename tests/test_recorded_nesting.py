"""Calls from `record` nest by their times. Where a size budget hides that, no answer claims to know it."""

import csv
import gzip
import re
import sys
import time
from pathlib import Path

import duckdb
import ppamltracer
import pytest
from browser import opened
from support import run, summary


@pytest.mark.parametrize("max_size", [None, "100MB"])
def test_a_recorded_call_has_the_calls_within_it_however_late_it_comes(max_size):
    count, start = 200_000, time.time_ns() // 1000 * 1000 - 10**11

    def assert_nested(base):
        result = summary(base, "--tree", "--by", "lane")
        [root] = result["tree"]
        assert (root["name"], root["self_ns"], root["children"][0]["calls"]) == ("outer", count * 2000, count)
        assert [(lane["name"], lane["busy_ns"]) for lane in result["lanes"]] == [("gpu", count * 100_000)]

    with ppamltracer.Tracer(max_size=max_size) as tracer:
        outer, inner = tracer.create_phase("outer"), tracer.create_phase("inner")
        for at in range(start, start + count * 100_000, 100_000):
            inner.record_ns(at + 1000, at + 99_000, lane="gpu", clock="epoch")
        outer.record_ns(start, start + count * 100_000, lane="gpu", clock="epoch")
        assert_nested("t")
    run("ppamltracer", "merge", "t", "-o", "merged")
    assert_nested("t")
    assert_nested("merged")


def record_one_call_around_many(max_size, comes="last", has_other_lane=False):
    """Returns how many inner calls there are. Each leaves 2 µs of self time to the outer one."""
    count, start = 200_000, time.time_ns() // 1000 * 1000 - 2 * 10**10
    calls = [("inner", at + 1000, at + 99_000) for at in range(start, start + count * 100_000, 100_000)]
    calls.insert(0 if comes == "first" else count, ("outer", start, start + count * 100_000))
    with ppamltracer.Tracer(max_size=max_size) as tracer:
        phases = {name: tracer.create_phase(name) for name in ("outer", "inner")}
        if has_other_lane:
            phases["inner"].record_ns(start, start + 98_000, lane="other", clock="epoch", device=0)
            phases["outer"].record_ns(start, start + 100_000, lane="other", clock="epoch", device=0)
        for name, *times in calls:
            phases[name].record_ns(*times, lane="gpu", clock="epoch", device=0)
    return count


@pytest.mark.parametrize("comes", ["first", "last"])
@pytest.mark.parametrize("max_size", ["1MB", "10MB"])
def test_a_recorded_call_whose_inner_calls_were_folded_without_it_has_only_a_bound_for_its_self_time(max_size, comes):
    count = record_one_call_around_many(max_size, comes)
    result = summary("t", "--tree")
    outer, inner = result.phase("outer"), result.phase("inner")
    assert result["kept_calls"] < count and '"outer"' in result.warnings("split_nesting")
    assert outer["is_self_a_bound"] and outer["self_ns"] >= count * 2000 >= outer["net_self_range_ns"][0]
    assert not inner["is_self_a_bound"] and inner["self_ns"] == count * 98_000
    for selection in [[], ["--phase", "outer"]]:
        shown = run("ppamltracer", "summary", "t", *selection).stdout
        share = re.search(r"^outer +1 +20.0 s +<\d.* ([\d.]+)%", shown, re.MULTILINE)[1]
        assert float(share) == pytest.approx(100 * outer["total_ns"] / result["wall_ns"], abs=0.06)
    shown = run("ppamltracer", "summary", "t", "--phase", "inner").stdout
    share = re.search(r"^inner .* ([\d.]+)%", shown, re.MULTILINE)[1]
    assert float(share) == pytest.approx(100 * inner["total_ns"] / result["wall_ns"], abs=0.06)


def test_recorded_calls_that_follow_each_other_keep_exact_self_times_when_folded():
    start = time.time_ns() // 1000 * 1000 - 10**11
    with ppamltracer.Tracer(max_size="1MB") as tracer:
        phases = [tracer.create_phase("copy"), tracer.create_phase("kernel")]
        for call in range(200_000):
            at = start + call // 2 * 100_000
            phases[call // 2 % 2].record_ns(at, at + 90_000, lane=f"gpu {call % 2}", clock="epoch")
    result = summary()
    assert not result.warnings("split_nesting")
    assert [(phase["self_ns"], phase["is_self_a_bound"]) for phase in result["phases"]] == [(9 * 10**9, False)] * 2


def test_lanes_that_are_recorded_one_after_another_keep_exact_self_times_when_folded():
    start = time.time_ns() // 1000 * 1000 - 10**11
    with ppamltracer.Tracer(max_size="1MB") as tracer:
        phases = [tracer.create_phase("copy"), tracer.create_phase("kernel")]
        for lane in ["gpu 0", "gpu 1"]:
            for call, at in enumerate(range(start, start + 10**10, 100_000)):
                phases[call % 2].record_ns(at, at + 90_000, lane=lane, clock="epoch")
    result = summary()
    assert result["kept_calls"] < 200_000 and not result.warnings("split_nesting")
    assert [phase["self_ns"] for phase in result["phases"]] == [9 * 10**9] * 2


def test_the_tree_and_the_groups_say_what_is_not_known():
    record_one_call_around_many("1MB")
    assert re.search(r"^inner \(caller unknown\) +200,000", run("ppamltracer", "summary", "t", "--tree").stdout, re.M)
    grouped = run("ppamltracer", "summary", "t", "--by", "device").stdout
    assert re.search(r"^  0 +1 +20.0 s +<\d", grouped, re.M) and re.search(
        r"^  0 +200,000 +19.6 s +19.6 s", grouped, re.M
    )
    hidden = run("ppamltracer", "summary", "t", "--sort", "calls", "--top", "1").stdout
    assert re.search(r"1 more phase, with 1 call and <\d", hidden)
    run("ppamltracer", "report", "t", "-o", "page.html")
    with opened(Path("page.html")) as page:
        page.locator(".flame").get_by_role("button", name="inner (caller unknown)").wait_for()
        page.locator(".flame").get_by_role("button", name="outer").click()
        assert re.search(r"<[\d.]+ s self", page.locator("#flame .details").inner_text())
        assert re.search(r"<[\d.]+ s self", page.locator("#chosen").inner_text())


def test_flame_graphs_name_what_is_not_known():
    record_one_call_around_many("1MB")
    labels = ["outer (self time at most)", "inner (caller unknown)"]
    stacks = run("ppamltracer", "export", "t", "--format", "folded").stdout
    assert [line.rpartition(" ")[0] for line in stacks.splitlines() if ";" not in line] == labels
    run("ppamltracer", "export", "t", "--format", "pprof", "-o", "profile")
    assert all(label.encode() in gzip.decompress(Path("profile").read_bytes()) for label in labels)


def test_tables_of_calls_have_gaps_for_what_is_not_known():
    record_one_call_around_many("1MB")
    expected = {("outer", None, 0), ("inner", 98_000, None)}
    with pytest.warns(UserWarning, match="size budget kept"):
        assert {(call.phase, call.self_ns, call.level) for call in ppamltracer.load("t").calls()} == expected
    rows = csv.DictReader(run("ppamltracer", "export", "t", "--format", "csv").stdout.splitlines())
    assert {(row["phase"], row["self_ns"], row["depth"]) for row in rows} == {
        ("outer", "", "0"),
        ("inner", "98000", ""),
    }
    run("ppamltracer", "export", "t", "-o", "calls.parquet")
    assert set(duckdb.sql("select phase, self_ns, depth from 'calls.parquet'").fetchall()) == expected


def test_a_stretch_and_the_lanes_use_no_bound_as_a_figure():
    record_one_call_around_many("1MB", has_other_lane=True)
    assert summary("t", "--from", "5s", "--to", "10s").phase("outer")["is_self_a_bound"]
    result = summary("t", "--by", "lane")
    assert [row["phase"] for row in result["imbalance"]] == ["inner"] and "slowest" not in result
    assert (
        ppamltracer.load("t").lanes["gpu"]["outer"].is_self_a_bound and result["lanes"][0]["net_total_range_ns"][0] == 0
    )
    shown = run("ppamltracer", "summary", "t", "--by", "lane").stdout
    share = re.search(r"^  outer +1 +20.0 s .* ([\d.]+)%", shown, re.MULTILINE)[1]
    assert float(share) == pytest.approx(100 * 20e9 / result["wall_ns"], abs=0.06)


def record(calls):
    with ppamltracer.Tracer(max_size="1MB") as tracer:
        start, phases = time.time_ns() // 1000 * 1000 - 2 * 10**10, {}
        for name, first, last in calls:
            phase = phases.get(name) or phases.setdefault(name, tracer.create_phase(name))
            phase.record_ns(start + first, start + last, lane="gpu", clock="epoch")


def inner_calls(first, last):
    return [("inner", at + 1000, at + 99_000) for at in range(first, last, 100_000)]


def paths():
    stacks = run("ppamltracer", "export", "t", "--format", "folded").stdout.replace(" (self time at most)", "")
    return {line.rpartition(" ")[0] for line in stacks.splitlines()}


def test_a_phase_whose_callers_are_in_doubt_is_not_shown_under_any():
    end = 2 * 10**10
    record([("outer", 0, end), *inner_calls(0, end), ("middle", 500, end - 500)])
    assert "inner (caller unknown)" in paths() and not any(";inner" in path for path in paths())
    [inner] = [node for node in summary("t", "--tree")["tree"] if node["name"] == "inner"]
    assert (inner["calls"], inner["total_ns"]) == (200_000, 200_000 * 98_000)


def shares(*arguments):
    shown = run("ppamltracer", "summary", *arguments).stdout
    return {name: float(share) for name, share in re.findall(r"^(\w+) .* ([\d.]+)%", shown, re.MULTILINE)}


@pytest.mark.parametrize("outer_length", [10**10, 10**8])
@pytest.mark.parametrize("stretch", [[], ["--from", "2s", "--to", "6s"]])
def test_shares_on_several_lanes_are_right_or_absent(outer_length, stretch):
    start = time.time_ns() // 1000 * 1000 - 10**10
    for base, max_size in [("whole", None), ("folded", "1MB")]:
        with ppamltracer.Tracer(base, max_size=max_size) as tracer:
            outer, inner = tracer.create_phase("outer"), tracer.create_phase("inner")
            for lane, length in [("gpu 0", 10**10), ("gpu 1", 7 * 10**9)]:
                for _, first, last in inner_calls(start, start + length):
                    inner.record_ns(first, last, lane=lane, clock="epoch")
                for first in range(start, start + length, outer_length):
                    outer.record_ns(first, min(first + outer_length, start + length), lane=lane, clock="epoch")
    if stretch:
        assert (
            shares("folded", *stretch) == {} and " lane" not in run("ppamltracer", "summary", "folded", *stretch).stdout
        )
    else:
        assert shares("folded") == pytest.approx(shares("whole"), abs=2) and shares("whole")


def test_the_few_calls_that_a_batchs_end_cuts_from_their_caller_are_marked_alone():
    step = 10**8
    record(call for at in range(0, 200 * step, step) for call in [*inner_calls(at, at + step), ("step", at, at + step)])
    assert paths() == {"step", "step;inner", "inner (caller unknown)"}
    run("ppamltracer", "report", "t", "-o", "page.html")
    with opened(Path("page.html")) as page:
        page.locator(".flame").get_by_role("button", name="inner", exact=True).click()
        assert "(unknown)" in page.inner_text("#callers")


GROWING = """
import sys, time, ppamltracer
length = int(sys.argv[1]) * 100_000
start = time.time_ns() - length
with ppamltracer.Tracer(max_size="1MB") as tracer:
    outer, even, odd, tiny = map(tracer.create_phase, ["outer", "even", "odd", "tiny"])
    for call, at in enumerate(range(start, start + length, 100_000)):
        [even, odd][call % 2].record_ns(at + 1000, at + 99_000, lane="gpu", clock="epoch")
    outer.record_ns(start, start + length, lane="gpu", clock="epoch")
    tiny.record_ns(start, start + length // 1000, lane="other", clock="epoch")
"""


def test_bounds_give_no_forecast_of_which_phase_will_dominate():
    Path("growing.py").write_text(GROWING)
    options = ["--runs", 2, "--warmup", 0, "--param", "n=100000,200000,400000"]
    shown = run("ppamltracer", "bench", *options, f"{sys.executable} growing.py {{n}}").stdout
    assert "tiny" in shown and "dominate" not in shown
