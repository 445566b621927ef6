"""Archives of other writers, against OTF2's own reader."""

import collections
import json
import random
import shutil
from pathlib import Path

import duckdb
import pytest
from archives import (
    START,
    check_with_their_tool,
    their_calls,
    write_big_endian,
    write_like_score_p,
    write_random,
    write_threads,
)
from browser import column, opened, viewed
from ppamltracer import load
from support import Summary, limited, peak_kib, run, summary, write_trace


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_archive_gives_what_their_reader_finds(seed):
    anchor = write_random(seed, 12_000)
    check_with_their_tool(anchor)
    assert Path("t/0.evt").stat().st_size > 256 << 10
    (calls, samples, others), profile = their_calls(anchor), load(anchor)
    zero = 10**18 - (START - 10**6)
    ours = [
        (it.lane, it.phase, it.level, it.start_ns - zero, it.duration_ns, it.self_ns, it.values)
        for it in profile.calls()
    ]
    assert sorted(json.dumps(call, sort_keys=True) for call in ours) == sorted(
        json.dumps(call, sort_keys=True) for call in calls
    )
    own = collections.Counter()
    for _, region, *_, self_ns, _ in calls:
        own[region] += self_ns
    assert {name: phase.self_ns for name, phase in profile.phases.items()} == own and profile["region 4"].line == 5
    energy = profile.counters["energy"]
    assert (energy.samples, energy.min, energy.max) == (
        len(samples["energy"]),
        min(samples["energy"]),
        max(samples["energy"]),
    )
    assert profile.complete and profile.json["skipped_records"] == others > 0


def test_big_endian():
    write_big_endian()
    check_with_their_tool("t.otf2")
    [theirs], [ours] = their_calls("t.otf2")[0], load("t").calls()
    assert (ours.duration_ns, ours.values) == (1000 * theirs[4], theirs[6]) == (300_000, {"short": -300, "real": 1.5})


def test_metrics_of_each_enter_and_leave_are_summed_by_phase():
    write_like_score_p("run")
    profile = load("run")
    assert profile.metrics == {"main": {"PAPI_TOT_CYC": (600, 180)}, "solve": {"PAPI_TOT_CYC": (420, 420)}}
    assert (
        list(profile.lanes) == ["MPI Rank 0, Master thread", "MPI Rank 1, Master thread"]
        and profile["solve"].total_ns == 140_000
    )
    assert "PAPI_TOT_CYC  total  self\nmain            600   180" in run("ppamltracer", "summary", "run").stdout
    assert summary("run", "--phase", "solve").phase("solve")["metrics"][0]["self"] == 420
    assert "metrics" not in summary("run", "--to", "50us").phase("solve")


def test_every_command_takes_an_archive_by_any_of_its_names():
    for side, slowness in [("old", 1), ("new", 2)]:
        Path(side).mkdir()
        for number in range(3):
            write_like_score_p(f"{side}/scorep-{number}", slowness=slowness)
    names = ["", "/traces", "/traces/", "/traces.otf2", "/traces.def", "/traces/1.evt", "/traces/0.def"]
    assert all(summary("old/scorep-0" + name).calls == {"main": 2, "solve": 6} for name in names)
    assert json.loads(run("ppamltracer", "compare", "old", "new", "--json").stdout)["phases"][0][
        "ratio"
    ] == pytest.approx(2)
    archive = "old/scorep-0/traces.otf2"
    run("ppamltracer", "export", archive, "-o", "calls.parquet")
    assert duckdb.sql("select sum(\"PAPI_TOT_CYC (self)\") from 'calls.parquet'").fetchall() == [(600,)]
    run("ppamltracer", "merge", archive, "new/scorep-0", "-o", "merged")
    assert (
        summary("merged").phase("main")["total_ns"] == 600_000
        and "solve" in run("ppamltracer", "watch", archive).stdout
    )
    Path("solver.c").write_text("int main;\nint solve;\n")
    assert "140 µs" in run("ppamltracer", "annotate", archive, "solver.c").stdout
    assert "never changed" in run("ppamltracer", "recover", archive, code=1).stderr
    assert "file of a trace" in run("ppamltracer", "report", archive, "-o", "old/scorep-0/traces.def", code=1).stderr
    run("ppamltracer", "report", archive)
    with opened(Path(archive + ".html")) as page:
        assert column(page, "metrics", 2) == ["180", "420"]


@pytest.mark.parametrize(
    ("at", "byte", "cause"),
    [
        (28, 2, "SION container"),
        (29, 2, "compressed"),
        (8, 3, "later trace format"),
        (13, 9, "damaged"),
        (2, 0, "not an OTF2 anchor"),
    ],
)
def test_what_cannot_be_read_is_named(at, byte, cause):
    write_big_endian()
    anchor = Path("t.otf2").read_bytes()
    Path("t.otf2").write_bytes(anchor[:at] + bytes([byte]) + anchor[at + 1 :])
    message = run("ppamltracer", "summary", "t.otf2", code=1).stderr
    assert "t.otf2: " in message and cause in message


def test_a_cut_or_garbled_file_gives_its_whole_records_and_is_named():
    write_random(3, 12_000, location_ids=[5])
    whole, choose = summary(), random.Random(0)
    for name in ["t/5.evt", "t/5.def", "t.def"]:
        data = Path(name).read_bytes()
        cuts = [data[: choose.randrange(len(data) - 2)] for _ in range(6)] + [b"", data[: 256 << 10]][
            : 1 + (name == "t/5.evt")
        ]
        holes = [
            data[:at] + filler * 60 + data[at + 60 :]
            for filler in [b"\0", b"\xff"]
            for at in [choose.randrange(20, len(data) // 2)]
        ]
        for spoilt in [*cuts, *holes, None]:
            Path(name).unlink() if spoilt is None else Path(name).write_bytes(spoilt)
            result = summary()
            assert name in result.warnings("damaged") or (spoilt, name) == (None, "t/5.def"), (
                name,
                spoilt and len(spoilt),
            )
            calls = sum(result.calls.values())
            assert (
                calls == 12_000
                if name != "t/5.evt"
                else calls >= 12_000 * len(spoilt or b"") // len(data) * 0.9 * (spoilt in cuts)
            )
        Path(name).write_bytes(data)
    assert summary() == whole


def test_a_size_field_decides_no_allocation():
    write_big_endian()
    huge = b"\x08\x7f" + b"\xff" * 7
    for name, record in [
        ("t/258.def", b"\5\x0b\3" + huge + b"\0"),
        ("t/258.evt", b"\x1f\xff\x7f" + b"\xff" * 7),
        ("t.def", b"\n\xff" + b"\x7f" * 8),
    ]:
        data = Path(name).read_bytes()
        Path(name).write_bytes(data[:-2] + record + data[-2:])
        assert name in summary().warnings("damaged") and peak_kib("ppamltracer", "summary", "t") < 50_000


def test_many_locations_are_read_with_few_files_open():
    write_like_score_p("run", ranks=200)
    assert (
        Summary(json.loads(run(*limited("-n 64", "ppamltracer", "summary", "run", "--json")).stdout))["lane_count"]
        == 200
    )
    shutil.move("run/traces/7.evt", "elsewhere")
    assert "traces/7.evt is missing" in summary("run").warnings("damaged")


def test_a_metric_reaches_its_enter_or_leave_across_the_end_of_a_chunk():
    steps = [(time, "leave" if time % 2 else "enter", "step") for time in range(60_000)]
    write_threads("run", [steps], chunk_size_events=256 << 10)
    assert Path("run/traces/0.evt").stat().st_size > 4 << 18
    assert load("run").metrics == {"step": {"cycles": (90_000, 90_000)}}


def test_metrics_and_parameters_stay_with_their_call_past_a_stray_or_crossed_leave():
    stray = [(0, "enter", "main"), (1, "size", 7), (10, "leave", "unseen"), (20, "leave", "main")]
    crossed = [(0, "enter", "a"), (1, "size", 1), (10, "enter", "b"), (11, "size", 2), (30, "leave", "a")]
    write_threads("run", [stray, [*crossed, (70, "leave", "b")]])
    profile = load("run")
    assert {it.phase: it.values["size"] for it in profile.calls()} == {"main": 7, "a": 1, "b": 2}
    times = {name: (3 * it.total_ns, 3 * it.self_ns) for name, it in profile.phases.items()}
    assert {name: it["cycles"] for name, it in profile.metrics.items()} == times and times["a"] == (90, 30)


def test_each_thread_has_its_own_running_total():
    write_threads("run", [[(0, "enter", "a"), (end, "leave", "a")] for end in [10, 20, 30]])
    assert summary("run")["counters"][0]["last_sum"] == 3 * 60


@pytest.mark.parametrize(
    ("pause", "words"),
    [
        ([(10**6, "flush", 3 * 10**6)], "2.0 ms writing its buffer"),
        ([(10**6, "switch", "OFF"), (5 * 10**6, "switch", "ON")], "off for 4.0 ms"),
        ([(10**6, "flush", 10**6 + 10), (10**7, "switch", "OFF")], None),
    ],
    ids=["flush", "off", "trifles"],
)
def test_time_in_which_the_tracer_paused_is_pointed_out(pause, words):
    write_threads("run", [[(0, "switch", "ON"), (0, "enter", "a"), *pause, (10**7, "leave", "a")]])
    result = summary("run")
    assert result["complete"] and result.phase("a")["total_ns"] == 10**7
    assert words in result.warnings("tracer_paused") if words else result["warnings"] == []


def test_regions_of_one_name_in_different_files_are_told_apart():
    regions = ["src/a.c:init", "src/b.c:init", "x/c.c:read", "y/c.c:read", "src/a.c:main"]
    write_threads("run", [[(time, action, it) for time, it in enumerate(regions) for action in ["enter", "leave"]]])
    assert set(summary("run").calls) == {"init (a.c)", "init (b.c)", "read (x/c.c)", "read (y/c.c)", "main"}


def test_an_archive_that_is_exported_again_keeps_its_processes_and_says_what_it_lost():
    write_random(4, 100)
    assert "left out" in run("ppamltracer", "export", "t.otf2", "-o", "again.otf2").stderr
    assert run("otf2-print", "-G", "again.otf2").stdout.count("\nLOCATION_GROUP ") == 1


def test_view_notices_that_an_archive_is_replaced():
    for name in ["first", "second"]:
        write_trace(name, "0\n*1\nE1\n5\n*1\nL\n", [name])
    run("ppamltracer", "export", "first", "-o", "run.otf2")
    with viewed("run.otf2") as address, opened(address) as page:
        run("ppamltracer", "export", "second", "-o", "run.otf2")
        page.locator("#phases").get_by_role("button", name="second").wait_for()
