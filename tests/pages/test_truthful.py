"""What a page draws and says is so, while it is updated and on paper too."""

import contextlib
import json
import socket
import time
import urllib.parse
import urllib.request

import ppamltracer
import pytest
from browser import column, opened, settle, viewed
from samples import FIRST_ROW, details, report, tip, write_calls


@contextlib.contextmanager
def following():
    """A page of a running trace, and a function that records a call and waits until the page has it."""
    with ppamltracer.Tracer() as tracer, viewed("t") as address, opened(address) as page:
        start, count = time.time_ns() - 10**10, iter(range(1, 10))

        def record(name, from_ms, to_ms, lane="m"):
            tracer.create_phase(name).record_ns(
                start + from_ms * 10**6, start + to_ms * 10**6, clock="epoch", lane=lane
            )
            page.locator("header", has_text=f"{next(count)} call").wait_for()
            settle(page)

        yield page, record


def test_a_chart_that_is_in_use_is_updated_and_keeps_its_zoom_and_focus():
    with following() as (page, record):
        record("step", 0, 100)
        record("step", 200, 250)
        page.locator("#phases").get_by_role("button", name="step").click()
        chart = page.locator("#chosen .chart").nth(1)
        chart.locator(".u-over").click()
        page.keyboard.press("+")
        zoom = "(chart) => [plots.get(chart).scales.x.min, plots.get(chart).scales.x.max]"
        zoomed = chart.evaluate(zoom)
        record("step", 1000, 1910)
        assert column(page, "slowest", 0)[0] == "910 ms"
        assert chart.evaluate(zoom) == zoomed and chart.locator(":focus").count() == 1


def test_an_update_keeps_the_picked_call_and_the_order_of_each_table():
    with following() as (page, record):
        # A process that has closed its tracer has a CPU time, for which the page has a second table of the phases.
        ppamltracer.Tracer().open().close()
        record("b", 0, 4000)
        record("c", 4000, 5000)
        stage = page.locator(".stage")
        stage.click(position={"x": 20, "y": FIRST_ROW})
        picked = details(page)[:2]
        page.locator("#work").get_by_role("button", name="phase", exact=True).click()
        # It has a lane above the others, and the first rank.
        record("d", 100, 9000, lane="a")
        assert details(page)[:2] == picked == ["b", "4.00 s"]
        assert column(page, "work", 0)[:3] == ["b", "c", "d"]


def test_a_page_that_is_one_update_behind_still_gets_its_rows():
    def ask(path):
        with urllib.request.urlopen(address + path, timeout=30) as response:
            return json.load(response)

    with ppamltracer.Tracer() as tracer:
        with tracer.create_phase("step").running():
            pass
        with viewed("t") as address:
            version = ask("report/1000000")["version"]
            while ask(f"report/{version}") is None:
                time.sleep(0.1)
            assert len(ask(f"rows/{version}/0/1/0/{10**12}/500")) == 1


def test_stalled_connections_shut_nobody_out():
    write_calls([(0, 10, 1, 1)], "a")
    with viewed("t") as address, contextlib.ExitStack() as connections:
        for _ in range(200):
            stalled = socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(address).port), timeout=10)
            connections.enter_context(stalled).sendall(b"GET /")
        with opened(address) as page:
            assert column(page, "phases", 0) == ["a"]


def chart_over_the_run(page, expression):
    page.locator("#chosen canvas").nth(1).wait_for()
    return (
        page.locator("#chosen .chart")
        .nth(1)
        .evaluate(f"(chart) => {{ const plot = plots.get(chart); return {expression}; }}")
    )


def test_a_mean_under_a_tick_is_drawn_where_it_is():
    """One call in ten lasts a tick in the first half, and four in ten in the second. The others last none."""
    calls = [(100 * n, 100 * n + (n % 10 < (1 if n < 10_000 else 4)), 1, 1) for n in range(20_000)]
    write_calls([(0, 50, 2, 1), *calls], "a")
    with opened(report().absolute().as_uri() + "#phase=a") as page:
        foot, means = chart_over_the_run(page, "[plot.scales.y.min, plot.data[3]]")
        assert [10 ** means[step] for step in [50, 150]] == pytest.approx([100, 400], rel=0.1) and foot < means[50]


def test_the_labels_of_an_axis_say_where_its_marks_are():
    for seconds in [9, 11, 12, 14, 15, 17]:
        write_calls([(0, seconds * 10**6 // 2, 1, 1), (seconds * 10**6 // 2, seconds * 10**6, 1, 1)], "a")
        with opened(report().absolute().as_uri() + "#phase=a") as page:
            for marks, labels in chart_over_the_run(page, "plot.axes.map((axis) => [axis._splits, axis._values])"):
                units = {"s": 1e9, "ms": 1e6}
                said = [float(label.split()[0]) * units[label.split()[1]] if label != "0" else 0 for label in labels]
                assert said == pytest.approx(marks)


def test_the_shares_of_a_slice_never_exceed_the_whole():
    """A slice has the calls that started in it, and some of these reach far into the next."""
    with ppamltracer.Tracer(max_size="100kB") as tracer:
        phases, now = [tracer.create_phase(name) for name in "ab"], time.time_ns()
        for call in range(300_000):
            length = 1000 * (20_000 if call % 1000 == 0 else 1)
            phases[call % 1000 == 0].record_ns(now, now := now + length, clock="epoch")
    with opened(report()) as page:
        for x in range(1, 20):
            title, *parts, _ = tip(page, page.locator(".stage"), x / 20, FIRST_ROW)
            assert "slice" in title and sum(float(part.split()[-1].rstrip("%")) for part in parts) <= 100.1


@pytest.mark.parametrize("is_served", [False, True])
def test_a_printed_timeline_has_every_lane_with_its_bars(is_served):
    with ppamltracer.Tracer() as tracer:
        phase, now = tracer.create_phase("a"), time.time_ns()
        for lane in range(64):
            phase.record_ns(now, now + 10**9, clock="epoch", lane=f"chain {lane}")
    with viewed("t") as address, opened(address if is_served else report()) as page:
        settle(page)
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        bars = page.evaluate("""() => {
          let bars = 0;
          for (const canvas of [...document.querySelectorAll('#timeline canvas')].filter((it) => it.offsetHeight)) {
            const { data } = canvas.getContext('2d').getImageData(canvas.width * 0.9, 0, 1, canvas.height);
            const isBar = (row) => data[4 * row] === 0x6f && data[4 * row + 3] === 255;
            for (let row = 1; row < canvas.height; row++) bars += isBar(row) && !isBar(row - 1);
          }
          return bars;
        }""")
        assert bars == 64
