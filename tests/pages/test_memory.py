"""The page's section on memory."""

import sys

import pytest
from browser import opened
from samples import report
from support import TESTS, limited, run


def test_memory_is_charted_with_its_limit_and_divided_among_the_phases():
    program = limited("-v 3000000", sys.executable, TESTS / "memory" / "hungry.py", "error")
    truth = 1024 * int(run("ppamltracer", "run", "--", *program, code=1).stdout.split()[0])
    with opened(report()) as page:
        assert "Memory ran out" in page.locator("#answer .finding").inner_text()
        chart = page.locator("#memory .chart")
        chart.scroll_into_view_if_needed()
        chart.locator("canvas").wait_for()
        _, sizes, limits = chart.evaluate("(chart) => plots.get(chart).data")
        assert max(sizes) == pytest.approx(truth, rel=0.02) and set(limits) == {3000000 * 1024}
        name, growth, _ = page.locator("#memory tbody tr").first.inner_text().split()
        assert name == "planted" and float(growth) == pytest.approx(800, rel=0.02)
