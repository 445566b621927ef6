"""Net times: the arithmetic, and where it shows. `ci/bench` measures how true they are."""

import asyncio
import json
import os
import re
from pathlib import Path

import ppamltracer
import pytest
from browser import column, opened
from support import run, summary, whole, write_trace

NET_FIELDS = ["net_total_ns", "net_self_ns"]


def write_costly(base, same_tick_ns=2000, new_tick_ns=2000, pause=0):
    """Call "a" has 1,000 calls of "b", 3 µs long and 2 µs apart. Recording one costs 2 µs, a quarter of it inside."""
    calls = "".join(f"{5 * call + 2:x}\n*1\nE2\n{5 * call + 5:x}\n*1\nL2\n" for call in range(1000))
    ending = f'{5002 + pause:x}\n*1\n#"ppaml pause {2 + pause:x} {pause:x}"\nL1\n'
    notes = [
        "trace format=1 id=1 hz=1000000",
        "writer id=1 pid=1 host=h label= call_ns=0",
        f"cost writer=1 same_tick_ps={same_tick_ns}000 new_tick_ps={new_tick_ns}000 inside_percent=25",
        "stream id=1 writer=1",
        "lane id=1 stream=1",
        "end writer=1",
    ]
    write_trace(base, f"0\n*1\nE1\n{calls}{ending}", more="".join(f'DCMT"ppamltracer {note}"\n' for note in notes))


def net(row):
    return [row[field] for field in NET_FIELDS]


@pytest.mark.parametrize("pause", [0, 700])
def test_a_call_pays_its_inner_cost_and_its_parent_the_rest_and_any_pause(pause):
    write_costly("t", same_tick_ns=1, pause=pause)
    result = summary("t", "--tree", "--by", "lane")
    outer, inner = result.phase("a"), result.phase("b")
    assert (outer["total_ns"], outer["self_ns"]) == (5_002_000 + 1000 * pause, 2_002_000 + 1000 * pause)
    assert (net(outer), net(inner)) == ([3_001_500, 501_500], [2_500_000, 2_500_000])
    assert (net(result["tree"][0]), net(result["tree"][0]["children"][0])) == (net(outer), net(inner))
    assert result["lanes"][0]["net_total_ns"] == outer["net_total_ns"]
    assert net(summary("t", "--phase", "a").phase("a")) == net(outer)
    assert re.search(
        r'about (75|81)% of "a" and 17% of "b", by self time.*about a quarter', result.warnings("overhead")
    )


def test_the_table_shows_net_self_time_and_the_option_puts_net_times_everywhere():
    write_costly("t")
    assert re.search(r"^a +1 +5.00 ms +2.00 ms +502 µs ", run("ppamltracer", "summary", "t").stdout, re.M)
    shown = run("ppamltracer", "summary", "t", "--net").stdout
    assert "with net times" in shown and re.search(r"^a +1 +3.00 ms +502 µs +5.00 ms .* 100.0%", shown, re.M)
    assert summary("t", "--net") == summary("t")
    assert run("ppamltracer", "export", "t", "--format", "folded", "--net").stdout == "a 501500\na;b 2500000\n"
    run("ppamltracer", "report", "t", "--net")
    with opened(Path("t.html")) as page:
        assert column(page, "phases", 3) == ["502 µs", "2.50 ms"]
        widths = [frame.bounding_box()["width"] for frame in page.locator(".flame button").all()]
        assert widths[-1] / widths[0] == pytest.approx(2500 / 3001.5, abs=0.01)
    compared = json.loads(run("ppamltracer", "compare", "--before", "t", "--after", "t", "--net", "--json").stdout)
    assert compared["net"] and [it["after"]["runs_ns"] for it in compared["phases"]] == [[3_001_500], [2_500_000]]
    assert "about a quarter" in compared["warnings"][-1]
    assert "--format folded" in run("ppamltracer", "export", "t", "--format", "csv", "--net", code=2).stderr
    assert "no net times" in run("ppamltracer", "summary", "t", "--by", "n", "--net", code=2).stderr


def test_a_merge_with_a_finer_trace_keeps_the_net_times(driver):
    write_costly("t", same_tick_ns=1, new_tick_ns=500)
    Path("t.1.events").write_text("0\n*1\nE1\n" + "E2\nL2\n" * 1000 + "3e8\n*1\nL1\n")
    driver("many_calls", 0, trace_base="fine", resolution="ns")
    run("ppamltracer", "merge", "t", "fine", "-o", "merged")
    run("ppamltracer", "merge", "merged", "-o", "again")
    assert net(summary("again").phase("a")) == net(summary("merged").phase("a")) == net(summary().phase("a")) > [0, 0]


def test_a_cost_that_python_could_not_measure_is_called_an_estimate():
    async def main():
        with ppamltracer.Tracer() as tracer:
            phase = tracer.create_phase("a")
            for _ in range(10_000):
                with phase.running():
                    pass

    asyncio.run(main())
    assert "by an estimate" in summary().warnings("overhead")


def test_a_budget_gives_the_net_times_of_the_whole_trace(driver):
    driver("long_run", 300_000, max_size="300kB")
    result = whole("t", "--tree")
    [note] = re.findall(r"same_tick_ps=(\d+) new_tick_ps=(\d+) inside_percent=(\d+)", Path("t.0.def").read_text())
    least, most = sorted(int(ps) / 1000 * 300_000 * (1 - int(note[2]) / 100) for ps in note[:2])
    rounds = result.phase("b")
    assert min(0.99 * least, rounds["self_ns"]) <= rounds["self_ns"] - rounds["net_self_ns"]
    # The range is a quarter of the calls' cost to each side, whatever pauses there were.
    low, high = rounds["net_self_range_ns"]
    assert high - low <= 1.01 * most / 2
    assert net(result["tree"][0]["children"][0])[1] == rounds["net_self_ns"]
    assert all(0 <= it["net_self_ns"] <= it["net_total_ns"] <= it["total_ns"] for it in result["phases"])


def test_no_more_is_taken_off_than_the_calls_and_the_noted_pauses_cost(driver):
    driver("long_run", 300_000)
    [note] = re.findall(r"same_tick_ps=(\d+) new_tick_ps=(\d+) inside_percent=(\d+)", Path("t.0.def").read_text())
    most_ns = max(map(int, note[:2])) / 1000 * 300_101
    paused_ns = 1000 * sum(int(it, 16) for it in re.findall(r'ppaml pause \w+ (\w+)"', Path("t.1.events").read_text()))
    outer = whole().phase("a")
    assert 0 < outer["total_ns"] - outer["net_total_ns"] <= 1.001 * most_ns + paused_ns


def write_hooked(base):
    """Of the 100 ms of "a", 80 are said to be hooks. "b" takes 30 ms, and "c" 50, of which 10 are hooks."""
    write_costly(base)
    ends = [(100_000, 1, 80_000), (130_000, 2, 0), (180_000, 3, 10_000)]
    calls = (f'E{id}\n{end:x}\n*1\n#"ppaml hooks {hooks:x} {hooks:x}"\nL{id}\n' for end, id, hooks in ends)
    Path(f"{base}.1.events").write_text("0\n*1\n" + "".join(calls))


def test_a_time_that_may_be_all_hooks_is_a_bound_and_ranks_by_what_is_sure():
    write_hooked("t")
    run("ppamltracer", "merge", "t", "-o", "merged")
    run("ppamltracer", "export", "t", "-o", "archive.otf2")
    for base in ["t", "merged", "archive.otf2"]:
        ranges = {it["name"]: [round(ns / 1e6) for ns in it["net_self_range_ns"]] for it in summary(base)["phases"]}
        assert list(ranges.items()) == [("c", [35, 45]), ("b", [30, 30]), ("a", [0, 60])]
    for options in [[], ["--net"], ["--sort=net-self"], ["--tree"]]:
        rows = re.findall(r"^([abc]) .*", run("ppamltracer", "summary", "t", *options).stdout, re.M)
        assert rows == ["c", "b", "a"]
    assert re.search(r"^a +1 +100 ms +100 ms +<60.0 ms ", run("ppamltracer", "summary", "t").stdout, re.M)
    assert re.search(r"^a +1 +<60.0 ms +<60.0 ms ", run("ppamltracer", "summary", "t", "--net").stdout, re.M)
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert column(page, "phases", 4) == ["40.0 ms", "30.0 ms", "<60.0 ms"]


def noted_costs():
    return [int(ps) for ps in re.findall(r"new_tick_ps=(\d+)", Path("t.0.def").read_text())]


@pytest.mark.parametrize("resolution", ["us", "ns"])
def test_a_part_of_the_measured_cost_is_inside_the_call(resolution):
    ppamltracer.Tracer(resolution=resolution).open().close()
    assert 0 < int(re.findall(r"inside_percent=(\d+)", Path("t.0.def").read_text())[-1]) < 100


def test_measuring_the_cost_leaves_no_calls_and_a_forked_child_keeps_it():
    with ppamltracer.Tracer() as tracer:
        phase = tracer.create_phase("a")
        if os.fork() == 0:
            with phase.running():
                pass
            os._exit(0)
        os.wait()
    *_, parents, childs = noted_costs()
    assert summary().calls == {"a": 1} and parents == childs > 0
