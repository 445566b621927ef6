"""The HTML pages, in a real browser."""

from pathlib import Path

import ppamltracer
import pytest
from browser import column, opened
from support import ROOT, run, write_runs, write_trace

HOSTILE = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--"]


def report(*options):
    run("ppamltracer", "report", "t", "-o", "page.html", *options)
    return Path("page.html")


@pytest.fixture
def trace():
    """In 100 ms: a on lane one throughout, with b from 50 to 90 ms in it; ten calls of c on lane two, 1 to 10 ms."""
    events = [(0, 1, "E1"), (50, 1, "KbY7V3\nE2"), (90, 1, "L2"), (100, 1, "L1")]
    events += [event for i in range(10) for event in [(10 * i, 2, f"E3\nCNT1V{i:x}"), (11 * i + 1, 2, "L3")]]
    text = "".join(f"{1000 * ms:x}\n*{lane}\n{record}\n" for ms, lane, record in sorted(events))
    write_trace("t", text + "L3\n", more='DKbY7NM"depth"T""\nDCNT1G0NM"energy"P5U""\n')


def tip(page, element, x, y):
    element.scroll_into_view_if_needed()
    element.hover(position={"x": x * element.bounding_box()["width"], "y": y})
    return page.get_by_role("tooltip").inner_text().split("\n")


def test_the_table_sorts_and_the_warnings_show(trace):
    with opened(report()) as page:
        assert "12 calls on 2 lanes in 100 ms" in page.inner_text("header") and page.locator(".reduced").count() == 0
        assert "matched no start" in page.inner_text(".warning")
        assert column(page, "phases", 0) == ["a", "c", "b"] and column(page, "phases", 3)[0] == "60.0 ms"
        for heading, order in [("calls", "cab"), ("phase", "abc"), ("phase", "cba"), ("mean", "abc")]:
            page.locator("#phases").get_by_role("button", name=heading).click()
            assert column(page, "phases", 0) == list(order)


def test_the_timeline_zooms_and_tells_what_is_under_the_pointer(trace):
    with opened(report()) as page:
        canvas, shown = page.locator("#timeline canvas"), page.locator("#timeline output")
        assert tip(page, canvas, 0.7, 55) == ["b", "40.0 ms", "depth = 3", "one, at 50.00 ms"]
        picture = canvas.screenshot()
        page.get_by_role("button", name="Zoom in").click()
        assert shown.inner_text() == "25.0 ms to 75.0 ms" and canvas.screenshot() != picture
        page.get_by_role("button", name="All", exact=True).click()
        width = canvas.bounding_box()["width"]
        canvas.drag_to(canvas, source_position={"x": 0.6 * width, "y": 40}, target_position={"x": 0.8 * width, "y": 40})
        assert shown.inner_text().startswith("58.") and tip(page, canvas, 0.1, 55)[0] == "b"
        canvas.dblclick()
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
        histogram, drift = page.locator("#durations .card").nth(1).locator(".u-over").all()
        assert tip(page, histogram, 0.01, 20) == ["1 call", "from 1.00 ms to under 1.06 ms"]
        assert [tip(page, drift, x, 20)[1] for x in [0.01, 0.99]] == ["1.00 ms", "10.0 ms"]
        assert column(page, "counters", 3) == ["4.5"]
        assert tip(page, page.locator("#counters .u-over"), 0.5, 20)[1] == "two: 5"


def test_the_theme_follows_the_system_and_can_be_switched(trace):
    with opened(report(), color_scheme="dark") as page:
        paper = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(paper) == "rgb(20, 23, 28)"
        page.get_by_role("button", name="Light or dark").click()
        assert page.evaluate(paper) == "rgb(255, 255, 255)"


def test_a_part_and_an_empty_part(trace):
    with opened(report("--from", "60ms", "--to", "80ms", "--phase", "b")) as page:
        assert column(page, "phases", 2) == ["20.0 ms"] and page.inner_text("#timeline output") == "60.0 ms to 80.0 ms"
    with opened(report("--from", "1h")) as page:
        assert "There are no calls." in page.inner_text("body")


def test_names_stay_text():
    write_trace("t", "1\n*1\nE1\nE2\nE3\n9\n*1\n", HOSTILE)
    with opened(report()) as page:
        assert sorted(column(page, "phases", 0)) == sorted(HOSTILE) and page.locator("img").count() == 0
        assert tip(page, page.locator("#timeline canvas"), 0.5, 40)[0] == HOSTILE[0]


def test_ten_million_calls_are_reduced_to_under_ten_megabytes(driver):
    driver("many_calls", 10_000_000)
    assert report().stat().st_size < 10_000_000
    with opened(Path("page.html")) as page:
        assert column(page, "phases", 1) == ["10,000,000"] and "joins calls" in page.inner_text(".reduced")
        assert (
            page.evaluate("pageData().overview.lanes[0].rows[0].reduce((sum, block) => sum + (block[3] ?? 1), 0)")
            == 10**7
        )


def test_very_many_lanes_phases_and_levels_are_reduced_too():
    calls = (f"{2 * id:x}\n*{id:x}\nE{id:x}\n{2 * id + 1:x}\n*{id:x}\nL\n" for id in range(2, 30_000))
    write_trace("t", "1\n*1\n" + "E1\nE2\n" * 50 + "".join(calls))
    with opened(report()) as page:
        said = page.inner_text(".reduced")
        assert all(
            words in said for words in ["200 busiest lanes", "40 deep", "100 largest", "frames under", "1,000 rows"]
        )
        page.locator("#durations .card").last.scroll_into_view_if_needed()
        page.locator("#durations .card").last.locator("canvas").first.wait_for()


def test_the_page_of_a_comparison():
    write_runs("old", [{HOSTILE[0]: 1000 + i, "b": 5000 + i} for i in range(5)])
    write_runs("new", [{HOSTILE[0]: 2000 + i, "b": 2500 + i} for i in range(5)])
    run("ppamltracer", "compare", "--before", "old", "--after", "new", "-o", "page.html")
    with opened(Path("page.html")) as page:
        page.get_by_role("button", name="ratio", exact=True).click()
        assert column(page, "changes", 0) == [HOSTILE[0], "(whole trace)", "b"]
        assert column(page, "changes", 6) == ["slower", "faster", "faster"]
        page.locator("tbody tr").first.locator("circle").last.hover()
        assert "after, run 5: 2.00 ms" in page.get_by_role("tooltip").inner_text()


def test_the_page_of_a_cache_report():
    Path("a.c").write_text(f"int cold;\n\t{HOSTILE[0]}\nint warm;\n")
    Path("profile").write_text(f"events: Dr Dw D1mr D1mw\nfl=a.c\nfn={HOSTILE[1]}\n2 90 0 80\nfn=g\n3 900 0 9\n")
    run("ppamltracer", "cache", "profile", "-o", "page.html")
    with opened(Path("page.html")) as page:
        functions = page.locator("section", has_text="Functions")
        assert functions.locator("td.text").all_text_contents() == [f"{HOSTILE[1]} (a.c)", "g (a.c)"]
        functions.get_by_role("button", name="references").click()
        assert functions.locator("td.text").first.text_content() == "g (a.c)"
        lines = page.locator(".source tbody tr:not(.note)")
        assert lines.nth(1).locator("td").all_text_contents() == ["90", "80", "2", f"    {HOSTILE[0]}"]
        colours = lines.evaluate_all("(lines) => lines.map((line) => getComputedStyle(line).backgroundColor)")
        cold, hot, warm = (float(colour.strip(")").split(",")[3]) for colour in colours)
        assert 0 == cold < warm < hot and "simulated" in page.inner_text("body")


def test_a_notebook_shows_the_page(trace):
    Path("cell.html").write_text('<meta charset="utf-8">' + ppamltracer.load("t")._repr_html_())
    with opened(Path("cell.html")) as page:
        frame = page.frame_locator("iframe")
        frame.get_by_role("button", name="Zoom in").click()
        assert column(frame, "phases", 0) == ["a", "c", "b"]


def test_the_chart_library_is_its_published_release():
    published = ROOT / "ci/node/node_modules/uplot"
    for name in ["LICENSE", "dist/uPlot.min.css", "dist/uPlot.iife.min.js"]:
        assert (ROOT / "cli/page/uplot" / Path(name).name).read_bytes() == (published / name).read_bytes()
