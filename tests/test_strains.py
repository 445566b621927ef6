"""Unusual programs, which must stay within the stated bounds of memory and disk and keep their figures."""

import os
from pathlib import Path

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


@pytest.mark.parametrize(
    ("what", "phases", "threads", "calls"),
    [
        ("paths", 4000, 1, 2e6),
        ("100 threads", 50, 100, 4e6),
        pytest.param("500 threads", 50, 500, 2e7, marks=pytest.mark.slow),
    ],
)
def test_paths_that_seldom_repeat_prune_the_tree_and_leave_the_phases_exact(strains, what, phases, threads, calls):
    max_size = 100_000_000 if threads > 100 else 40_000_000
    assert peak_kib("env", f"PPAMLTRACER_MAX_SIZE={max_size}", strains, phases, what) < 1000 * (64 + threads)
    result = summary("t", "--tree")
    assert sum(result.calls.values()) == calls and result["complete"] and result.warnings("tree_pruned")
    assert sum(node["total_ns"] for node in result["tree"]) == sum(phase["self_ns"] for phase in result["phases"])
    assert size() <= max_size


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


@pytest.mark.slow
def test_so_do_as_many_as_a_large_build_has(strains):
    script = 'for process in $(seq 1300); do "$0" 100 30000 || exit; done'
    run("ppamltracer", "run", "-q", "--max-size", "100MB", "--", "sh", "-c", script, strains, timeout=600)
    result = summary()
    assert set(result.calls.values()) == {390_000} and result["lane_count"] == 1300 and result["complete"]
    assert size() <= 100e6 and peak_kib("ppamltracer", "summary", "t") < 200_000


def test_calls_that_are_stopped_in_the_order_of_their_starts_take_linear_room(strains):
    run(strains, 4000, "in order")
    result = whole()
    assert size() < 200 * 4000 and set(result.calls.values()) == {1} and result["unmatched_stops"] == 0
    assert min(phase["total_ns"] for phase in result["phases"]) >= 20 * MS
    assert result.phase("f3999")["self_ns"] >= 20 * MS
    assert sum(phase["self_ns"] for phase in result["phases"]) <= result["wall_ns"]


@pytest.mark.parametrize("max_size", [None, "10kB"])
def test_words_that_another_program_has_overwritten_are_not_dropped_in_silence(max_size):
    tracer = ppamltracer.Tracer(max_size=max_size)
    tracer.open()
    phase = tracer.create_phase("step")
    for _ in range(20_000):
        with phase.running():
            pass
    [side] = Path().glob("t.*.side")
    with side.open("r+b") as file:
        header = file.read(64)
        base, end = (int.from_bytes(header[at : at + 8], "little") for at in (24, 32))
        file.seek(64 + end - base - 800)
        file.write(bytes(800))
    with pytest.raises(ppamltracer.TracerError, match="its side file has been overwritten"):
        tracer.close()
    assert not summary()["complete"]
