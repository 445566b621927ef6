"""The report's page, in Chromium."""

import io
import re
from pathlib import Path

import ppamltracer
import pypdf
import pytest
from browser import column, opened, serious_faults, settle
from samples import FIRST_ROW, HOSTILE, ROW, coloured_shares, details, report, tip, write_calls, write_small_trace
from support import ROOT, write_trace


@pytest.fixture
def trace():
    write_small_trace()


def press(page, name, section="body"):
    page.locator(section).get_by_role("button", name=name, exact=True).first.click()


def chart(page, card, index):
    card.scroll_into_view_if_needed()
    return card.locator(".u-over").nth(index)


def test_the_table_sorts_and_the_warnings_show(trace):
    with opened(report()) as page:
        assert "12 calls on 2 lanes in 100 ms" in page.inner_text("header") and page.locator(".reduced").count() == 0
        assert "matched no start" in page.inner_text(".warning")
        assert column(page, "phases", 0) == ["a", "c", "b"] and column(page, "phases", 3)[0] == "60.0 ms"
        for heading, order in [("calls", "cab"), ("phase", "abc"), ("phase", "cba"), ("mean", "abc")]:
            press(page, heading, "#phases")
            assert column(page, "phases", 0) == list(order)


def test_the_timeline_zooms_and_tells_what_is_under_the_pointer(trace):
    with opened(report()) as page:
        stage, shown = page.locator(".stage"), page.locator("#timeline output")
        assert tip(page, stage, 0.7, FIRST_ROW + ROW) == ["b", "40.0 ms", "depth = 3", "one, at 50.00 ms"]
        picture = stage.screenshot()
        press(page, "Zoom in on the timeline")
        assert shown.inner_text() == "25.0 ms to 75.0 ms" and stage.screenshot() != picture
        press(page, "All of the timeline")
        width = stage.bounding_box()["width"]
        stage.drag_to(stage, source_position={"x": 0.6 * width, "y": 40}, target_position={"x": 0.8 * width, "y": 40})
        assert re.match(r"(59\.9|60\.0)", shown.inner_text()) and tip(page, stage, 0.1, FIRST_ROW + ROW)[0] == "b"
        page.mouse.wheel(0, 40)
        page.get_by_role("tooltip").wait_for(state="detached")
        stage.dblclick(position={"x": 5, "y": 5})
        assert shown.inner_text() == "0 to 100 ms"
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.wait_for_selector("#timeline output:not(:text-is('0 to 100 ms'))")


def test_the_flame_graph_and_the_charts(trace):
    with opened(report()) as page:
        frame = page.locator("#flame").get_by_role("button", name="b", exact=True)
        whole = page.locator(".flame").bounding_box()["width"]
        assert frame.bounding_box()["width"] == pytest.approx(whole * 40 / 155, abs=1)
        assert tip(page, frame, 0.5, 5) == ["b", "40.0 ms total, 25.8% of all", "40.0 ms self, 1 call"]
        frame.click()
        assert frame.bounding_box()["width"] == whole
        card = page.locator("#durations .card").nth(1)
        assert tip(page, chart(page, card, 0), 0.01, 20) == ["1 call", "from 1.00 ms to under 1.06 ms"]
        assert [tip(page, chart(page, card, 1), x, 20)[1] for x in [0.01, 0.99]] == ["1.00 ms", "10.0 ms"]
        assert column(page, "counters", 3) == ["4.5"]
        assert tip(page, chart(page, page.locator("#counters"), 0), 0.5, 20)[1] == "two: 5"


def test_a_search_and_a_choice_reach_every_part_and_the_address_holds_them(trace):
    with opened(report()) as page:
        page.get_by_role("searchbox").fill("C")
        assert column(page, "phases", 0) == ["c"] and page.locator("#durations h3 bdi").all_inner_texts() == ["c"]
        assert page.locator(".flame button:not(.faded)").all_inner_texts() == ["all", "c"]
        page.get_by_role("searchbox").fill("")
        for choose in [
            lambda: press(page, "b", "#phases"),
            lambda: page.locator(".stage").click(position={"x": 800, "y": FIRST_ROW + ROW}),
            lambda: press(page, "b", "#flame"),
        ]:
            page.keyboard.press("Escape")
            assert page.inner_text("#chosen") == "" and min(coloured_shares(page).values()) > 0.2
            choose()
            assert page.inner_text("#chosen h2") == "b" and coloured_shares(page)["b"] == 1
            assert page.locator("#phases [aria-pressed=true]").all_inner_texts() == ["b"]
        assert page.locator("#callers td").all_inner_texts() == ["a", "1", "40.0 ms", "100.0%"]
        press(page, "a", "#callers")
        assert page.locator("#callees td").all_inner_texts() == ["b", "1", "40.0 ms", "40.0%"]
        press(page, "c", "#phases")
        assert column(page, "slowest", 0) == ["10.0 ms", "9.00 ms", "8.00 ms", "7.00 ms", "6.00 ms"]
        page.locator("#slowest button").nth(2).click()
        press(page, "calls", "#phases")
        page.wait_for_function("() => location.hash.includes('sort')")
        state = [
            details(page),
            page.inner_text("#timeline output"),
            column(page, "phases", 0),
            page.inner_text(".flame"),
        ]
        assert state[:2] == [["c", "8.00 ms", "two, at 70.00 ms"], "62.0 ms to 86.0 ms"]
        address = page.url
    with opened(address) as page:
        assert state == [
            details(page),
            page.inner_text("#timeline output"),
            column(page, "phases", 0),
            page.inner_text(".flame"),
        ]


def test_enter_prefers_the_whole_name_and_a_click_leaves_the_timeline_in_place():
    write_calls([(0, 70, 1, 1), (70, 100, 1, 2)], ["density_gradient", "density"])
    with opened(report()) as page:
        before = page.locator(".stage").bounding_box()
        page.locator(".stage").click(position={"x": 50, "y": FIRST_ROW})
        assert page.inner_text("#chosen h2") == "density_gradient"
        assert page.locator(".stage").bounding_box()["y"] == pytest.approx(before["y"], abs=1)
        page.get_by_role("searchbox").fill("density")
        page.keyboard.press("Enter")
        assert page.inner_text("#chosen h2") == "density"


def test_a_crossed_call_leads_to_its_last_piece_and_callers_beyond_the_tree_get_a_row():
    write_trace("t", "0\n*1\nE1\n14\n*1\nE2\n32\n*1\nL1\n5a\n*1\nL2\n" + "E1\nE2\n" * 30 + "E3\n5b\n*1\n")
    with opened(report()) as page:
        press(page, "b", "#phases")
        page.locator("#slowest button").first.click()
        assert column(page, "slowest", 0)[0] == "70.0 µs" and details(page)[:2] == ["b", "40.0 µs"]
        press(page, "c", "#phases")
        assert page.locator("#callers td").all_inner_texts()[:2] == ["(others, not listed)", "1"]


def test_keys_give_details_zoom_and_reset_and_keep_the_focus(trace):
    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    with opened(report()) as page:
        page.locator(".stage").focus()
        keys("ArrowRight", "ArrowDown")
        assert details(page)[:3] == ["b", "40.0 ms", "depth = 3"]
        keys("ArrowDown", "ArrowLeft", "ArrowLeft", "ArrowRight", "Enter", "+")
        assert details(page)[:2] == ["c", "7.00 ms"] and page.inner_text("#chosen h2") == "c"
        zoomed = page.inner_text("#timeline output")
        keys("Shift+ArrowLeft")
        assert page.inner_text("#timeline output") not in (zoomed, "0 to 100 ms")
        keys("0")
        assert page.inner_text("#timeline output") == "0 to 100 ms" and page.locator(".stage:focus").count() == 1

        page.locator(".flame button").first.focus()
        keys("ArrowDown", "ArrowRight", "ArrowLeft", "ArrowDown", "Enter")
        assert details(page, "flame")[0] == page.inner_text(".flame :focus") == "b"
        assert page.locator(".flame button").count() == 3
        keys("0")
        assert page.locator(".flame button").count() == 4 and page.inner_text(".flame :focus") == "all"

        press(page, "c", "#phases")
        drift = chart(page, page.locator("#chosen"), 1)
        drift.focus()
        settle(page)
        keys("ArrowRight", "ArrowRight")
        assert page.get_by_role("tooltip").inner_text().split("\n")[1] == "2.00 ms"
        keys("+", "+")
        assert tip(page, drift, 0.99, 20)[1] == "4.00 ms"
        keys("0")
        assert tip(page, drift, 0.98, 20)[1] == "10.0 ms"


def test_touch_gives_details_zoom_and_reset(trace):
    def swipe(element, *fingers):
        """Each finger moves between two fractions of the width."""
        element.scroll_into_view_if_needed()
        box, session = element.bounding_box(), page.context.new_cdp_session(page)
        for step in range(6):
            places = [box["x"] + box["width"] * (a + (b - a) * step / 5) for a, b in fingers]
            points = [{"id": id, "x": x, "y": box["y"] + 40} for id, x in enumerate(places)]
            session.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
        # A finger that leaves in motion is a fling, and the next tap would only stop that.
        page.wait_for_timeout(200)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        settle(page)

    def shown():
        return [float(it) for it in re.findall(r"[\d.]+", page.inner_text("#timeline output"))]

    with opened(report(), width=400, has_touch=True) as page:
        stage = page.locator(".stage")
        stage.tap(position={"x": 270, "y": FIRST_ROW + ROW})
        assert details(page)[:3] == ["b", "40.0 ms", "depth = 3"]
        swipe(stage, (0.4, 0.1), (0.6, 0.9))
        assert shown() == pytest.approx([37.5, 62.5], abs=2)
        swipe(stage, (0.9, 0.1))
        assert shown() == pytest.approx([57.5, 82.5], abs=3)
        page.get_by_role("button", name="All of the timeline").tap()
        page.wait_for_selector("#timeline output:text-is('0 to 100 ms')")
        page.locator("#flame").get_by_role("button", name="c", exact=True).tap()
        assert details(page, "flame")[:2] == ["c", "55.0 ms total, 35.5% of all"]
        drift = chart(page, page.locator("#chosen"), 1)
        swipe(drift, (0.4, 0.1), (0.6, 0.9))
        drift.tap(position={"x": 2, "y": 20})
        assert page.get_by_role("tooltip").inner_text().split("\n")[1] == "5.00 ms"


def test_the_theme_follows_the_system_and_a_switch_survives_a_reload(trace):
    with opened(report(), color_scheme="dark") as page:
        paper = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(paper) == "rgb(20, 23, 28)"
        press(page, "Light or dark")
        assert page.evaluate(paper) == "rgb(255, 255, 255)"
        page.reload()
        assert page.evaluate(paper) == "rgb(255, 255, 255)"


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_nothing_serious(trace, theme):
    with opened(report().absolute().as_uri() + "#phase=b", color_scheme=theme) as page:
        chart(page, page.locator("#chosen"), 0).wait_for()
        assert serious_faults(page) == []


def test_printing_shows_every_chart():
    write_calls([(10 * id, 10 * id + 5, 1, id) for id in range(1, 42)], [f"phase {id}" for id in range(41)])
    with opened(report()) as page:
        assert page.locator("#durations canvas").count() < 82
        printed = "".join(sheet.extract_text() for sheet in pypdf.PdfReader(io.BytesIO(page.pdf())).pages)
        # Each chart over the run has this on its axis, and so has the timeline.
        assert printed.count("300 µs") == 41 + 1


def test_a_part_and_an_empty_part(trace):
    with opened(report("--from", "60ms", "--to", "80ms", "--phase", "b")) as page:
        assert column(page, "phases", 2) == ["20.0 ms"] and page.inner_text("#timeline output") == "60.0 ms to 80.0 ms"
    with opened(report("--from", "1h")) as page:
        assert "There are no calls." in page.inner_text("body")


def test_names_stay_text():
    write_trace("t", "1\n*1\nE1\nE2\nE3\n9\n*1\n", HOSTILE)
    with opened(report()) as page:
        assert sorted(column(page, "phases", 0)) == sorted(HOSTILE)
        assert tip(page, page.locator(".stage"), 0.5, FIRST_ROW)[0] == HOSTILE[0]
        press(page, HOSTILE[1], "#phases")
        assert page.inner_text("#chosen h2") == HOSTILE[1] and page.locator("img").count() == 0


@pytest.mark.parametrize("width", [400, 1280])
def test_names_that_differ_look_different_and_stay_in_view(width):
    names = [
        "model.likelihood.log_density",
        "model.likelihood.log_density_gradient",
        " ",
        "  ",
        "a",
        " a",
        "a ",
        "a b",
        "a\xa0b",
    ]
    names += [f"{'x' * 300}{middle}{'x' * 300}" for middle in "12"]
    write_calls([(10 * id, 10 * id + 5, 1, id) for id in range(1, len(names) + 1)], names)
    with opened(report(), width=width) as page:
        page.locator("#phases .scroller").evaluate("(table) => table.scrollTo(1000, 0)")
        cells = page.locator("#phases td:first-child bdi").all()
        assert len({cell.screenshot() for cell in cells}) == len(names)
        assert all(0 <= box["x"] < box["x"] + box["width"] < width / 2 for box in (it.bounding_box() for it in cells))
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_counter_has_no_value_for_a_lane_without_a_sample_nearby():
    samples = [(tick, 1, 1) for tick in range(0, 1000, 10)] + [(0, 2, 7)]
    text = "".join(f"{tick:x}\n*{lane}\nCNT1V{value}\n" for tick, lane, value in sorted(samples))
    write_trace("t", text, more='DCNT1G0NM"energy"P5U""\n')
    with opened(report()) as page:
        counter = chart(page, page.locator("#counters"), 0)
        assert tip(page, counter, 0.002, 20)[1:] == ["one: 1", "two: 7"]
        assert tip(page, counter, 0.5, 20)[1:] == ["one: 1", "two: no sample here"]


def test_a_notebook_shows_the_page(trace):
    Path("cell.html").write_text('<meta charset="utf-8">' + ppamltracer.load("t")._repr_html_())
    with opened(Path("cell.html")) as page:
        frame = page.frame_locator("iframe")
        frame.get_by_role("button", name="Zoom in on the timeline").click()
        frame.get_by_role("button", name="Light or dark").click()
        assert column(frame, "phases", 0) == ["a", "c", "b"]


def test_the_chart_library_is_its_published_release():
    published = ROOT / "ci/node/node_modules/uplot"
    for name in ["LICENSE", "dist/uPlot.min.css", "dist/uPlot.iife.min.js"]:
        assert (ROOT / "cli/page/uplot" / Path(name).name).read_bytes() == (published / name).read_bytes()
