"""Unusual programs, which must stay within the stated bounds of memory and disk and keep their figures."""

import os
import re
import time

import ppamltracer
import pytest
from support import MS, TESTS, compile_c, files, peak_kib, run, summary, whole


@pytest.fixture(scope="module")
def strains(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "strains"
    compile_c(path, TESTS / "c" / "strains.c")
    return path


def size():
    return sum(map(os.path.getsize, files()))


@pytest.mark.parametrize(("what", "phases", "threads", "calls"), [("paths", 4000, 1, 2e6), ("threads", 50, 100, 4e6)])
def test_paths_that_seldom_repeat_prune_the_tree_and_leave_the_phases_exact(strains, what, phases, threads, calls):
    assert peak_kib("env", "PPAMLTRACER_MAX_SIZE=40MB", strains, phases, what) < 1000 * (64 + threads)
    result = summary("t", "--tree")
    assert sum(result.calls.values()) == calls and result["complete"] and result.warnings("tree_pruned")
    assert sum(node["total_ns"] for node in result["tree"]) == sum(phase["self_ns"] for phase in result["phases"])
    assert size() <= 40e6


def test_a_host_that_has_used_up_its_memory_goes_on_and_the_loss_is_counted(strains):
    run(strains, 4000, "memory", max_size="100MB", code=1)
    result = summary()
    assert "memory ran out" in result.warnings("lost_events")
    events = sum(2 * phase["calls"] - phase["unfinished"] for phase in result["phases"])
    assert events + result["lost_events"] == 2 * 1_020_000


@pytest.mark.parametrize("max_size", ["", "100MB"])
def test_a_brief_lack_of_memory_loses_nothing_even_at_a_flush_or_the_close(strains, max_size):
    run(strains, 1, "memory briefly", max_size=max_size)
    assert whole().calls == {"f0": 125_000}


@pytest.mark.parametrize("what", ["descriptors", "descriptors to the end", "descriptors after the fact"])
def test_nothing_is_lost_if_no_descriptor_is_free_at_the_first_fold(strains, what):
    run(strains, 1, what, max_size="100MB")
    assert whole().calls == {"f0": 2_000_000}


def test_a_brief_lack_of_descriptors_folds_nothing(strains):
    run(strains, 1, "descriptors briefly", max_size="100MB")
    assert whole()["kept_calls"] == 1_010_000


def test_many_short_processes_fit_in_the_budget(strains):
    script = 'for process in $(seq 300); do "$0" 100 3000 || exit; done'
    run("ppamltracer", "run", "-q", "--max-size", "4MB", "--", "sh", "-c", script, strains)
    result = summary()
    assert set(result.calls.values()) == {9000} and result["lane_count"] == 300 and result["complete"]
    assert size() <= 4e6 and result["kept_calls"] < 450_000


def test_calls_that_are_stopped_in_the_order_of_their_starts_take_linear_room(strains):
    run(strains, 4000, "in order")
    result = whole()
    assert size() < 200 * 4000 and set(result.calls.values()) == {1} and result["unmatched_stops"] == 0
    assert min(phase["total_ns"] for phase in result["phases"]) >= 20 * MS
    assert result.phase("f3999")["self_ns"] >= 20 * MS
    assert sum(phase["self_ns"] for phase in result["phases"]) <= result["wall_ns"]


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


@pytest.mark.parametrize("comes", ["first", "last"])
@pytest.mark.parametrize("max_size", ["1MB", "10MB"])
def test_a_recorded_call_whose_inner_calls_were_folded_without_it_has_only_a_bound_for_its_self_time(max_size, comes):
    count, start = 200_000, time.time_ns() // 1000 * 1000 - 2 * 10**10
    calls = [("inner", at + 1000, at + 99_000) for at in range(start, start + count * 100_000, 100_000)]
    calls.insert(0 if comes == "first" else count, ("outer", start, start + count * 100_000))
    with ppamltracer.Tracer(max_size=max_size) as tracer:
        phases = {name: tracer.create_phase(name) for name in ("outer", "inner")}
        for name, *times in calls:
            phases[name].record_ns(*times, lane="gpu", clock="epoch")
    result = summary("t", "--tree")
    outer, inner = result.phase("outer"), result.phase("inner")
    assert result["kept_calls"] < count and '"outer"' in result.warnings("split_nesting")
    assert outer["is_self_a_bound"] and outer["self_ns"] >= count * 2000 >= outer["net_self_range_ns"][0]
    assert not inner["is_self_a_bound"] and inner["self_ns"] == count * 98_000
    for selection in [[], ["--phase", "outer"]]:
        shown = run("ppamltracer", "summary", "t", *selection).stdout
        share = re.search(r"^outer +1 +20.0 s +<\d.* ([\d.]+)%", shown, re.MULTILINE)[1]
        assert float(share) == pytest.approx(100 * outer["total_ns"] / result["wall_ns"], abs=0.06)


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
