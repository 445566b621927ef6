"""Situations within one process."""

import re
import unicodedata
from pathlib import Path

import pytest
from support import (
    KILLED,
    MS,
    THREE_FILES,
    checked,
    files,
    limited,
    on_a_terminal,
    otfprint_events,
    otfprofile,
    peak_kib,
    run,
    summary,
    whole,
    write_trace,
)

SETTINGS = [{}, {"resolution": "ns"}, {"clock": "monotonic"}]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_recursion_counts_once(driver, settings):
    driver("recursion", **settings)
    result = whole()
    phase = result.phase("a")
    assert phase["calls"] == 5 and phase["min_ns"] >= 20 * MS
    assert (
        100 * MS <= phase["total_ns"] == phase["self_ns"] == phase["max_ns"] == phase["first_ns"] <= result["wall_ns"]
    )
    assert otfprofile("t", "total")["a"] >= 300 * MS
    assert files() == THREE_FILES


def test_crossed_calls_keep_their_true_durations(driver):
    driver("crossed")
    result = whole()
    events = otfprint_events()
    assert [f"{record[0]}{function}" for _, record, function, _ in events] == ["E1", "E2", "L2", "L1", "E2", "L2"]
    assert result.calls == {"a": 1, "b": 1}
    assert result.phase("a")["max_ns"] == (events[3][0] - events[0][0]) * 1000 >= 30 * MS
    assert result.phase("b")["max_ns"] == (events[5][0] - events[1][0]) * 1000 >= 50 * MS


def test_extra_stops_are_counted_and_harm_nothing(driver):
    driver("extra_stops")
    result = whole()
    assert result.calls == {"a": 1, "b": 1} and result["unmatched_stops"] == 7
    assert result.phase("b")["self_ns"] >= 10 * MS
    assert '7 stops of "a"' in result.warnings("unmatched_stops")


def test_calls_stop_on_another_thread_in_flat_memory(driver):
    fewer = int(driver("stop_on_another_thread", 20_000))
    assert int(driver("stop_on_another_thread", 100_000)) < fewer + 1024
    result = whole()
    assert (result.calls, result.phase("a")["unfinished"], result["unmatched_stops"]) == ({"a": 100_000}, 0, 0)


def test_calls_outlive_their_thread(driver):
    driver("stop_after_the_thread_ended")
    result = whole()
    assert (result.calls, result.phase("a")["unfinished"], result["lane_count"]) == ({"a": 1000}, 0, 1)


def test_four_threads_share_a_phase(driver):
    driver("threads", 1, 4, 1_000_000)
    assert whole().calls == {"a": 4_000_000}


@pytest.mark.native
def test_a_thread_whose_end_cannot_be_seen_passes_nothing_to_the_next(driver):
    driver("threads_with_no_keys_left", 3, 1, 1000)
    assert whole("t", "--by", "lane").lane_calls == {"thread 2": 1000, "thread 3": 1000, "thread 4": 1000}


@pytest.mark.native
@pytest.mark.parametrize("rounds", [1000, pytest.param(25_000, marks=pytest.mark.slow)])
def test_short_threads_reuse_a_few_files(driver, rounds):
    run(*limited("-n 64", driver.path, "threads", rounds, 4, 1))
    assert whole().calls == {"a": 4 * rounds}
    assert len(files()) <= 7


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_closing_keeps_exactly_the_events_that_succeeded(driver, settings):
    for calls_first in range(1, 40_000, 2000):
        started, stopped = map(int, driver("close_while_recording", calls_first, **settings).split())
        phase = summary().phase("a")
        assert (phase["calls"], phase["unfinished"]) == (started, started - stopped)
    whole()


def test_stops_on_other_threads_while_the_tracer_closes_are_never_called_unmatched(driver):
    for _ in range(40):
        stopped = int(driver("close_while_others_stop"))
        result = summary()
        assert (result["unmatched_stops"], result.phase("a")["unfinished"]) == (
            max(stopped - 20_000, 0),
            max(20_000 - stopped, 0),
        )


@pytest.mark.native
@pytest.mark.parametrize(("count", "on_tasks"), [(1_000_000, 0), (5000, 1)])
def test_stops_of_the_wrong_phase_pile_up_open_calls_without_harm(driver, count, on_tasks):
    driver("stop_the_wrong_phase", count, on_tasks)
    result = summary()
    assert result["unmatched_stops"] == result.phase("a")["unfinished"] == count


def test_misuse_gives_error_codes_and_a_whole_trace(driver):
    driver("misuse")
    assert whole().calls == {"a": 1, "b": 1}
    assert files() == THREE_FILES


def test_an_empty_trace_is_valid(driver):
    driver("no_events")
    result = whole()
    assert (result["phases"], result["warnings"], files()) == ([], [], THREE_FILES)
    assert "No calls" in run("ppamltracer", "summary", "t").stdout


@pytest.mark.parametrize("count", [2, 9])
def test_tracers_alternate(driver, count):
    driver("alternating_tracers", count)
    assert [whole(f"t{t}").calls for t in range(count)] == [{f"t{t}": 1000 * (t + 1)} for t in range(count)]


def columns(line):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def test_names_stay_text_and_stay_distinct(driver):
    names = [
        "",
        " ",
        'a"b',
        "a b",
        "a\nb",
        "a\rb",
        "a,b",
        "<script>",
        "=1+1",
        "提案",
        "عينة",
        "%41",
        "\x1b[2J",
        "\u202eab",
    ]
    names += ["x" * 30_000 + "1" + "x" * 30_000, "x" * 30_000 + "2" + "x" * 30_000]
    encoded = [name.encode() for name in names] + [b"\xff", b"\xfe"]
    driver("names", stdin=b"".join(name + b"\0" for name in encoded))
    expected = {name: calls for calls, name in enumerate([*names, "\\xff", "\\xfe"], 1)}
    result = whole("t", "--by", "lane")
    assert result.calls == result.lane_calls == expected

    for view in [[], ["--tree"], ["--by", "lane"]]:
        done = run("ppamltracer", "summary", "t", *view)
        assert not {"\x1b", "\r", "\u202e"} & set(done.stdout + done.stderr)
        assert view == ["--by", "lane"] or names[-1] in done.stdout
        assert max(map(columns, on_a_terminal("ppamltracer", "summary", "t", *view, NO_COLOR="1").splitlines())) <= 100
    rows = run("ppamltracer", "summary", "t").stdout.split("\n\n")[1].splitlines()[1:]
    assert len({row.split("  ")[0] for row in rows}) == len(rows) == len(expected)

    run("ppamltracer", "merge", "t", "-o", "merged")
    assert whole("merged").calls == expected


def test_a_semicolon_in_a_name_and_the_limit_on_length(driver):
    driver("names", stdin=b"a;b\0")
    assert summary().calls == {"a;b": 1}
    run("otfinfo-trace", "-a", "t")
    refusal = run(driver.path, "names", stdin=b"x" * (2**20 + 1) + b"\0", code=99).stderr
    assert "at most 1048576 bytes" in refusal


def test_nests_within_one_tick_keep_their_order(driver):
    driver("empty_nests")
    result = whole("t", "--tree")
    assert [function for _, _, function, _ in otfprint_events()] == [1, 2, 3, 3, 2, 1] * 10_000
    assert sum(phase["self_ns"] for phase in result["phases"]) == result.phase("a")["total_ns"]
    assert result["tree"][0]["children"][0]["children"][0]["calls"] == 10_000
    assert "PPAMLTRACER_RESOLUTION=ns" in result.warnings("short_calls")


@pytest.mark.native
def test_overhead_is_reported_only_where_it_matters(driver):
    driver("many_calls", 200_000, resolution="ns")
    assert '% of "a"' in summary().warnings("overhead")
    driver("recursion")
    assert summary()["warnings"] == []


def test_calls_beyond_the_depth_limit_are_counted_as_lost(driver):
    assert "10 events were lost: more than 1048576 calls" in driver("too_deep")
    result = summary("t", "--tree")
    assert (result.calls, result["lost_events"], result["unmatched_stops"]) == ({"a": 2**20}, 10, 0)
    assert not result["complete"] and "too many calls were open" in result.warnings("lost_events")
    assert "disk" not in result.warnings("lost_events")


def test_a_start_beyond_the_depth_limit_takes_no_other_calls_stop(driver):
    driver("too_deep_and_never_stopped")
    result = summary()
    assert (result.calls, result["lost_events"], result.warnings("unfinished")) == ({"a": 2**20, "b": 1}, 1, "")


def test_one_short_call_is_no_cause_for_a_warning():
    write_trace("t", "1\n*1\nE1\nL1\n")
    assert summary()["warnings"] == []


@pytest.mark.parametrize("calls", [3_000_000, pytest.param(100_000_000, marks=pytest.mark.slow)])
def test_memory_is_flat_in_the_writer_and_the_reader(driver, calls):
    writer = int(driver("many_calls", 100_000))
    # Enough for the reader to use all its threads, each of which has a buffer.
    driver("many_calls", 700_000)
    reader = peak_kib("ppamltracer", "summary", "t")
    assert int(driver("many_calls", calls)) < writer + 512
    assert peak_kib("ppamltracer", "summary", "t") < reader + 1024
    assert summary().calls == {"a": calls}
    run("otfinfo-trace", "-a", "t")
    assert otfprofile("t")["a"] == pytest.approx(summary().phase("a")["self_ns"], rel=1e-5)
    Path("t.1.events").unlink()


# qemu's counter moves in steps of a microsecond.
@pytest.mark.parametrize(("resolution", "tick_ns"), [("us", 1000), pytest.param("ns", 1, marks=pytest.mark.native)])
@pytest.mark.parametrize("run_ms", [1500, pytest.param(60_000, marks=pytest.mark.slow)])
def test_durations_agree_with_the_monotonic_clock(driver, resolution, tick_ns, run_ms):
    bounds = [
        tuple(map(int, line.split())) for line in driver("timed_calls", run_ms, resolution=resolution).splitlines()
    ]
    ticks = [tick for tick, *_ in otfprint_events()]
    assert len(ticks) == 2 * len(bounds) > 20
    for (inner, outer), start, stop in zip(bounds, ticks[::2], ticks[1::2]):
        tolerance = 2 * tick_ns + 20e-6 * outer
        assert inner - tolerance <= (stop - start) * tick_ns <= outer + tolerance


@pytest.mark.parametrize("scenario", ["recursion", "values", "named_lanes", "overlapping 1", "fork_pool"])
def test_a_disabled_tracer_needs_no_base_and_writes_nothing(driver, scenario):
    done = run(driver.path, *scenario.split(), enabled=0, trace_base="", code=None)
    # The one thing that `values` misses is a refusal.
    assert done.returncode == 0 or (scenario == "values" and "too_long" in done.stderr)
    assert files() == []


def test_the_base_is_resolved_at_open(driver):
    driver("change_folder", trace_base="t.otf")
    assert whole().calls == {"a": 200_000}


def test_the_exit_hook_runs_after_the_programs_own(driver):
    driver("close_in_atexit")
    assert whole().phase("a")["unfinished"] == 0
    driver("never_close")
    result = whole()
    assert result.calls == {"a": 1, "b": 3} and '1 unfinished call of "a"' in result.warnings("unfinished")
    assert files() == THREE_FILES


def test_errno_survives_and_cancellation_never_unwinds_through_us(driver):
    calls = int(driver("cancel_thread"))
    assert whole().calls == {"a": calls}


@pytest.mark.parametrize("opens_too", [0, 1])
def test_a_pending_cancellation_is_not_acted_on_inside_any_function(driver, opens_too):
    driver("cancellation_pending", opens_too)
    assert whole().calls == {"a": 3}


def test_our_files_never_take_the_place_of_stdout(driver):
    driver("print_with_stdout_closed")
    assert whole().calls == {"a": 100_000}


def test_events_in_signal_handlers_are_recorded_or_counted(driver):
    made, handled, refused = map(int, driver("record_in_signal_handler").split())
    result = checked()
    assert (result.calls, result["lost_events"]) == ({"a": made, "b": handled - refused // 2}, refused)


@pytest.mark.parametrize("use", range(4), ids=["thread", "task", "record", "child"])
def test_phases_created_in_a_burst_are_defined_before_their_first_call(driver, use):
    driver("burst", use, code=KILLED)
    result = summary()
    assert result.calls == {"a": 3, "f4999": 1} and not result.warnings("damaged")
    assert (result.phase("f4999")["file"], result.phase("f4999")["line"]) == ("a.c", 5000)
    defined = re.findall(r'^DF(\w+)G0NM"(f\d+)"', Path("t.0.def").read_text(), re.MULTILINE)
    assert len(defined) == len(dict(defined)) == len({name for _, name in defined}) == 5000
