"""The timeline where it cannot hold every call, in a file and from `view`."""

import json
import random
import socket
import time
import urllib.error
import urllib.parse
import urllib.request

import ppamltracer
import pytest
from browser import column, firefox, opened, settle, viewed
from samples import FIRST_ROW, coloured_shares, details, report, tip, write_calls, write_small_trace
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from support import run, summary, write_trace


def lanes(page):
    return page.evaluate("pageData().overview.lanes.map((lane) => [lane.name, lane.rows.length])")


def test_a_joined_block_shows_its_mix():
    loop = [(0, 45), (45, 85), (85, 100)]
    calls = [(100 * i + start, 100 * i + end, 1, id) for i in range(140_000) for id, (start, end) in enumerate(loop, 1)]
    write_calls(calls, ["propose", "score", "save"])
    with opened(report()) as page:
        assert coloured_shares(page) == pytest.approx({"propose": 0.45, "score": 0.40, "save": 0.15}, abs=0.005)
        title, *parts, _ = tip(page, page.locator(".stage"), 0.5, FIRST_ROW)
        assert title.endswith("joined") and {part.split()[0] for part in parts} == {"propose", "score", "save"}
        assert "without their values" in page.inner_text(".reduced")


def random_calls(seed, count, phases):
    """On two lanes, with stretches of their own mix, pace and idleness."""
    choose, calls = random.Random(seed), []
    for lane in [1, 2]:
        now = 0
        for _ in range(20):
            weights, pace, idleness = (
                [choose.random() ** 4 for _ in phases],
                10 ** choose.uniform(0.5, 2),
                choose.random(),
            )
            for phase in choose.choices(range(1, len(phases) + 1), weights, k=count // 40):
                start = now + int(choose.expovariate(1) * pace * idleness)
                calls.append((start, now := start + int(choose.paretovariate(1.5) * pace), lane, phase))
    return calls


def assert_shares_are_true(page, calls, phases, lengths, seed):
    choose, first = random.Random(seed), min(call[0] for call in calls)
    whole = max(call[1] for call in calls) - first
    for length in [max(50, int(whole * part)) for part in lengths]:
        start = first + choose.randint(0, whole - length)
        times = dict.fromkeys(phases, 0)
        for call in calls:
            if call[0] < start + length and call[1] > start:
                times[phases[call[3] - 1]] += min(call[1], start + length) - max(call[0], start)
        if any(times.values()):
            page.evaluate(f"location.hash = 'from={(start - first) * 1000}&to={(start - first + length) * 1000}'")
            settle(page)
            shares = coloured_shares(page)
            assert shares == pytest.approx({name: times[name] / sum(times.values()) for name in shares}, abs=0.02), (
                length
            )


@pytest.mark.parametrize(
    ("seed", "count", "phase_count"),
    [(1, 2000, 4), (2, 100_000, 40), pytest.param(3, 300_000, 9, marks=pytest.mark.slow)],
)
def test_each_phase_has_its_share_of_the_coloured_area_at_any_zoom(seed, count, phase_count):
    phases = [f"phase {id}" for id in range(phase_count)]
    write_calls(calls := random_calls(seed, count, phases), phases)
    zooms = [10 ** (-step / 2) for step in range(13)]
    with opened(report()) as page:
        # Within a joined block, a file knows only the mix of the whole block.
        is_joined = page.locator(".reduced").count() > 0
        assert is_joined == (count > 150_000)
        assert_shares_are_true(page, calls, phases, zooms[:5] if is_joined else zooms, seed)
    with viewed("t") as address, opened(address) as page:
        assert_shares_are_true(page, calls, phases, zooms, seed)


@pytest.fixture
def many_phases():
    """200,000 calls of 300 phases, each with its number. The slowest of the rarest is number 123,456."""
    choose = random.Random(4)
    calls = [(20 * n, 20 * n + choose.randint(1, 9), 1, choose.randint(1, 299), n) for n in range(200_000)]
    for n, length in [(100, 2), (123_456, 17), (150_000, 3)]:
        calls[n] = (20 * n, 20 * n + length, 1, 300, n)
    write_calls(calls, [f"phase {id}" for id in range(1, 300)] + ["rare"])


def go_to_the_slowest(page):
    page.get_by_role("searchbox").fill("rare")
    page.keyboard.press("Enter")
    assert page.locator("#chosen .chart").count() == 2 and column(page, "slowest", 3)[0] == "n = 123456"
    page.locator("#slowest button").first.click()
    assert (
        details(page)[:3] == tip(page, page.locator(".stage"), 0.5, FIRST_ROW)[:3] == ["rare", "17.0 µs", "n = 123456"]
    )


def test_the_slowest_call_of_the_smallest_phase_is_one_click_away(many_phases):
    with opened(report()) as page:
        go_to_the_slowest(page)
        assert tip(page, page.locator(".stage"), 0.9, FIRST_ROW)[0].endswith("joined")
    with viewed("t") as address, opened(address) as page:
        go_to_the_slowest(page)
        page.keyboard.press("ArrowRight")
        assert details(page)[2] == "n = 123457"


def test_a_chart_reaches_its_peak():
    write_calls([(10_000 * n, 10_000 * n + (9000 if n == 5000 else 10), 1, 1) for n in range(10_000)], "a")
    with opened(report().absolute().as_uri() + "#phase=a") as page:
        page.locator("#chosen canvas").nth(1).wait_for()
        top, peak = (
            page.locator("#chosen .chart")
            .nth(1)
            .evaluate("(chart) => [plots.get(chart).scales.y.max, Math.max(...plots.get(chart).data[1])]")
        )
        assert 10**top > 10**peak == pytest.approx(9e6)


def test_recorded_calls_that_never_overlap_are_one_row_with_all_their_values():
    with ppamltracer.Tracer() as tracer:
        step, start = tracer.create_phase("step"), time.time_ns()
        for n in range(160_000):
            step.record_ns(start + 4000 * n, start + 4000 * n + 2000, clock="epoch")
        values = {f"value_number_{n}": f"some text {n}" for n in range(6)}
        step.record_ns(start + 10**9, start + 2 * 10**9, clock="epoch", **values)
    with opened(report()) as page:
        assert lanes(page) == [["recorded", 1]]
        assert tip(page, page.locator(".stage"), 0.9, FIRST_ROW)[2:-1] == [
            f"{key} = {it}" for key, it in values.items()
        ]


def test_a_call_keeps_its_values_in_a_trace_of_sixty_thousand():
    write_calls([(10 * n, 10 * n + 10, 1, 1, n) for n in range(60_000)], "a")
    with opened(report().absolute().as_uri() + "#from=500000000&to=500010000") as page:
        assert tip(page, page.locator(".stage"), 0.5, FIRST_ROW)[2] == "n = 50000"


def slice_of_the_slowest_call(phase, after_ns=0):
    """The tooltip of the slice so long after its start. A fixed place may be blank, if the test was held up."""
    file = report()
    with opened(file) as page:
        start = page.evaluate(f"pageData().overview.slowest[{phase}][0].start") * 1000 + after_ns
    with opened(file.absolute().as_uri() + f"#from={start}&to={start + 1000}") as page:
        return tip(page, page.locator(".stage"), 0.5, FIRST_ROW)


def test_a_size_budget_gets_a_row_for_all_calls(monkeypatch):
    monkeypatch.setenv("PPAMLTRACER_MAX_SIZE", "1MB")
    with ppamltracer.Tracer() as tracer:
        phases = [(tracer.create_phase(name), work) for name, work in [("light", 20), ("heavy", 100)]]
        for phase, work in phases * 150_000:
            with phase.running():
                sum(range(work))
    light, heavy = (summary().phase(name)["self_ns"] for name in ["light", "heavy"])
    with opened(report()) as page:
        assert lanes(page) == [["main", 1], ["main", 1]] and "size budget kept" in page.inner_text(".reduced")
        assert coloured_shares(page, only_first_row=True)["heavy"] == pytest.approx(heavy / (light + heavy), abs=0.1)
    assert slice_of_the_slowest_call(0)[0].startswith("Self time in a slice")


def test_under_a_budget_a_long_call_is_neither_smeared_nor_repeated(monkeypatch):
    monkeypatch.setenv("PPAMLTRACER_MAX_SIZE", "1MB")
    with ppamltracer.Tracer() as tracer, tracer.create_phase("main").running():
        time.sleep(0.5)
        step = tracer.create_phase("step")
        for n in range(300_000):
            with step.running():
                n == 200_000 and time.sleep(0.2)
    assert slice_of_the_slowest_call(0, after_ns=250_000_000)[1:-1] == ["main 100.0%"]
    assert slice_of_the_slowest_call(1, after_ns=100_000_000)[1:-1] == ["step 100.0%"]
    with opened(report()) as page:
        assert page.evaluate("pageData().overview.phases[1].series.filter((step) => step[4] >= 200_000).length") == 1


def test_ten_million_calls_are_reduced_to_under_ten_megabytes(driver):
    driver("many_calls", 10_000_000)
    assert report().stat().st_size < 10_000_000
    with opened(report()) as page:
        assert column(page, "phases", 1) == ["10,000,000"] and "joins calls" in page.inner_text(".reduced")
        assert (
            page.evaluate("unpackRow(pageData().overview.lanes[0].rows[0]).reduce((sum, it) => sum + it.calls, 0)")
            == 10**7
        )


def test_very_many_lanes_phases_and_levels_are_reduced_too():
    calls = (f"{2 * id:x}\n*{id:x}\nE{id:x}\n{2 * id + 1:x}\n*{id:x}\nL\n" for id in range(2, 30_000))
    write_trace("t", "1\n*1\n" + "E1\nE2\n" * 50 + "".join(calls))
    with opened(report()) as page:
        said = page.inner_text(".reduced")
        assert all(words in said for words in ["200 busiest lanes", "40 deep", "5,000 largest", "frames under"])
        assert len(column(page, "phases", 0)) == 500
        page.get_by_role("searchbox").fill("13999")
        page.keyboard.press("Enter")
        assert "not in the timeline" in page.inner_text("#slowest") and page.locator("#chosen .chart").count() == 2


def fetch(address, **headers):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(address, headers=headers)
        ) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_view_serves_only_its_trace_only_to_this_machine_and_only_with_the_token():
    write_small_trace()
    with viewed("t") as address, viewed("t") as another:
        _, place, path, *_ = parts = urllib.parse.urlsplit(address)
        assert len(path) == 34 and path not in another
        assert json.loads(fetch(address + "rows/0/0/1/0/100000/1000")[1]) == [[[0, 100_000, 0], []]]
        assert (
            fetch(address, Host="localhost:9999")[0] == 200
            and fetch(address, Host=f"example.invalid:{parts.port}")[0] == 403
        )
        assert [fetch(f"http://{place}{it}")[0] for it in ["/", "/t.otf", "/" + "0" * 32 + "/", path[:-2] + "/"]] == [
            403
        ] * 4
        assert [fetch(address + it)[0] for it in ["t.otf", "../t.otf", "rows/0/x", "report"]] == [404] * 4
        assert fetch(address + f"rows/0/9/2/{2**64 - 1}/0/0") == (200, "[]")
        with open("/proc/net/tcp") as table:
            assert f"0100007F:{parts.port:04X} 00000000:0000" in table.read()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "cannot listen on port" in run("ppamltracer", "view", "t", "--port", taken.getsockname()[1], code=1).stderr
        )


def test_view_follows_a_running_trace():
    with ppamltracer.Tracer() as tracer, viewed("t") as address, opened(address) as page:
        assert "There are no calls." in page.inner_text("body")
        with tracer.create_phase("early").running():
            time.sleep(0.01)
        page.locator("#phases").get_by_role("button", name="early").click()
        with tracer.create_phase("second").running(n=2):
            time.sleep(0.5)
        page.locator("#phases").get_by_role("button", name="second").wait_for()
        assert page.inner_text("#chosen h2") == "early" and page.locator("#phases :focus").count() == 1
        tracer.close()
        page.locator(".warning", has_text="still").wait_for(state="detached")
        page.keyboard.press("Escape")
        assert coloured_shares(page)["second"] > 0.9


def test_view_goes_on_after_the_server_has_been_out_of_reach():
    with ppamltracer.Tracer() as tracer, viewed("t") as address, opened(address) as page:
        page.evaluate("() => { window.realFetch = fetch; fetch = () => Promise.reject(new Error('no route')); }")
        page.get_by_role("alert").filter(has_text="no route").wait_for()
        with tracer.create_phase("later").running():
            page.evaluate("() => { fetch = realFetch; }")
            page.locator("#phases").get_by_role("button", name="later").wait_for()
        assert "no route" not in page.inner_text("body")


def test_the_main_paths_in_firefox(many_phases):
    with viewed("t") as address, firefox() as browser:

        def find(selector):
            return browser.find_element("css selector", selector)

        def shows(selector, text):
            WebDriverWait(browser, 8).until(lambda _: text in find(selector).text)

        for place in [report().absolute().as_uri(), address]:
            browser.get(place)
            find("input").send_keys("rare", Keys.ENTER)
            find("#slowest button").click()
            shows("#timeline .details", "rare · 17.0 µs · n = 123456")
            ActionChains(browser).move_to_element_with_offset(
                find(".stage"), 0, FIRST_ROW - find(".stage").size["height"] // 2
            ).perform()
            shows(".tooltip", "n = 123456")
            WebDriverWait(browser, 8).until(lambda _: "call=" in browser.current_url)
            find("header button").click()
            theme = find("html").get_attribute("data-theme")
            browser.refresh()
            shows("#timeline .details", "n = 123456")
            assert find("html").get_attribute("data-theme") == theme and find("#chosen canvas").size["width"] > 300
            find(".stage").send_keys("0", Keys.ESCAPE)
            shows("#timeline output", "0 to 4.00 s")
            find(".flame button").send_keys(Keys.ARROW_DOWN)
            shows("#flame .details", "self")
