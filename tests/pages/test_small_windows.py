"""What the reader has just chosen or focused is in view, however low or narrow the window."""

from pathlib import Path

import pytest
from browser import opened, settle
from samples import report, write_calls, write_small_trace


def write_many_lanes(slow_lane):
    write_calls([(0, 5000 if lane == slow_lane else 100, lane, 1) for lane in range(1, 31)], "a")
    with Path("t.0.def").open("a") as definitions:
        definitions.writelines(f'DP{lane:x}NM"lane {lane:02}"\n' for lane in range(3, 31))
    Path("t.otf").write_text("1:" + ",".join(f"{lane:x}" for lane in range(1, 31)) + "\n")


@pytest.mark.parametrize("height", [650, 400])
@pytest.mark.parametrize("slow_lane", [3, 30])
def test_a_slowest_call_that_is_clicked_comes_into_view(height, slow_lane):
    write_many_lanes(slow_lane)
    with opened(report()) as page:
        page.set_viewport_size({"width": 1240, "height": height})
        page.locator("#phases").get_by_role("button", name="a", exact=True).click()
        page.locator("#slowest button").first.click()
        settle(page)
        top = page.evaluate(
            "timeline.frame.getBoundingClientRect().top + timeline.picked().row.top - timeline.frame.scrollTop"
        )
        assert page.locator("#toolbar").bounding_box()["height"] <= top <= height - 19


def test_the_toolbar_hides_no_focus_and_columns_that_are_off_screen_have_a_sign():
    write_small_trace()
    with opened(report(), width=400) as page:
        page.set_viewport_size({"width": 400, "height": 500})
        page.locator("#phases").get_by_role("button", name="c", exact=True).click()
        page.locator("#counters button").first.focus()
        is_hidden = """() => {
            const [focused, toolbar] = [document.activeElement, document.getElementById('toolbar')];
            const bottom = (element) => element.getBoundingClientRect().bottom;
            return !toolbar.contains(focused) && bottom(focused) <= bottom(toolbar);
        }"""
        for _ in range(60):
            page.keyboard.press("Shift+Tab")
            if page.evaluate("document.activeElement.type") == "search":
                break
            assert not page.evaluate(is_hidden)
        sign = page.locator("#phases .more-columns")
        sign.wait_for()
        page.set_viewport_size({"width": 1240, "height": 500})
        sign.wait_for(state="hidden")
