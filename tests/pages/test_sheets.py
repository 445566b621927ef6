"""The pages of `compare` and `cache`."""

from pathlib import Path

from browser import column, opened, serious_faults
from samples import HOSTILE
from support import run, write_runs


def is_in_view(element, width):
    box = element.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= width


def test_the_page_of_a_comparison():
    write_runs("old", [{HOSTILE[0]: 1000 + i, "b": 5000 + i} for i in range(5)])
    write_runs("new", [{HOSTILE[0]: 2000 + i, "b": 2500 + i} for i in range(5)])
    run("ppamltracer", "compare", "--before", "old", "--after", "new", "-o", "page.html")
    with opened(Path("page.html")) as page:
        page.get_by_role("button", name="ratio", exact=True).click()
        assert column(page, "changes", 0) == [HOSTILE[0], "b", "(whole trace)"]
        assert column(page, "changes", 1) == ["slower", "faster", "faster"]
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
        assert lines.nth(1).locator("td").all_text_contents() == ["2", "90", "80", f"    {HOSTILE[0]}"]
        colours = lines.evaluate_all("(lines) => lines.map((line) => getComputedStyle(line).backgroundColor)")
        cold, hot, warm = (float(colour.strip(")").split(",")[3]) for colour in colours)
        assert 0 == cold < warm < hot and "simulated" in page.inner_text("body")


def test_a_phase_in_half_the_runs_and_a_wide_tolerance_on_a_narrow_screen():
    name = "model.likelihood.log_density_gradient"
    write_runs("old", [{name: 1000 + i, **({"rare": 75_000} if i % 2 else {})} for i in range(6)])
    write_runs("new", [{name: 9000 + i, **({"rare": 75_000} if i % 2 else {})} for i in range(6)])
    run("ppamltracer", "compare", "old", "new", "--tolerance", "150", "-o", "page.html")
    with opened(Path("page.html"), width=400) as page:
        assert column(page, "changes", 6)[:2] == ["some", "1"] and "NaN" not in page.inner_html("main")
        assert (
            all(is_in_view(verdict, 400) for verdict in page.locator(".verdict").all()) and serious_faults(page) == []
        )


def test_a_sorted_cache_table_has_true_running_shares_and_its_remainder_last():
    Path("a.c").write_text(f"int {'long_' * 40};\nint b;\nint c;\nint d;\n")
    costs = {"f": "1 100 0 50", "g": "2 600 0 30", "h": "3 90 0 20", **{f"small{n}": "4 42 0 0" for n in range(5)}}
    Path("profile").write_text(
        "events: Dr Dw D1mr D1mw\nfl=a.c\n" + "".join(f"fn={f}\n{it}\n" for f, it in costs.items())
    )
    run("ppamltracer", "cache", "profile", "--threshold", "5", "-o", "page.html")
    with opened(Path("page.html"), width=400) as page:
        functions = page.locator("section", has_text="Functions")
        functions.get_by_role("button", name="references").dispatch_event("click")
        names, running = (column(page, functions.get_attribute("id"), index) for index in [0, 3])
        assert [name[0] for name in names] == list("gfh5") and running == ["60.0%", "70.0%", "79.0%", "100.0%"]
        page.locator(".source").evaluate("(source) => source.scrollTo(500, 0)")
        number = page.locator(".source tbody tr:not(.note) td").first
        assert number.inner_text() == "1" and is_in_view(number, 400) and serious_faults(page) == []


def test_a_cache_difference_tells_gains_from_losses_and_a_failed_gate_first():
    Path("a.c").write_text("int gains;\nint loses;\n")
    for name, (gains, loses) in {"old": (900, 100), "new": (100, 2000)}.items():
        Path(name).write_text(f"events: Dr Dw D1mr D1mw\nfl=a.c\nfn=f\n1 5000 0 {gains}\n2 5000 0 {loses}\n")
    command = ["ppamltracer", "cache", "--diff", "old", "new", "--fail-above", "5"]
    text = run(*command, "-o", "page.html", code=3, CLICOLOR_FORCE="1").stdout.splitlines()
    assert "\x1b[31mThe gate failed." in text[1]
    assert [line[:5] for line in text if "int gains" in line] == ["\x1b[32m"]
    with opened(Path("page.html")) as page:
        assert page.locator("#top + p.slower").inner_text().startswith("The gate failed.")
        colours = page.locator(".source tbody tr:not(.note)").evaluate_all(
            "(lines) => lines.map((line) => getComputedStyle(line).backgroundColor.match(/\\d+/g).map(Number))"
        )
        assert [green > red for red, green, *_ in colours] == [True, False]


def test_a_narrow_screen_has_a_time_beside_its_phase():
    Path("m.py").write_text(
        "import ppamltracer\nwith ppamltracer.Tracer() as tracer:\n"
        "    with tracer.create_phase('the gradient of the log density').running():\n        pass\n"
    )
    run("python", "m.py")
    run("ppamltracer", "annotate", "t", "-o", "page.html")
    with opened(Path("page.html"), width=400) as page:
        cells = page.locator(".source tbody tr", has_text="create_phase").locator("td").all()
        assert cells[1].inner_text() == "1" and all(is_in_view(cell, 400) for cell in cells)


def test_a_narrow_screen_has_a_growth_plot_whose_labels_can_be_read():
    program = (
        "import ppamltracer as p; t = p.Tracer().open(); s = t.create_phase('s'); s.start(); sum(range({n})); s.stop()"
    )
    run(
        "ppamltracer",
        "bench",
        "--runs",
        3,
        "--param",
        "n=10000,11000,900000",
        f'python -c "{program}"',
        "-o",
        "page.html",
    )
    with opened(Path("page.html"), width=400) as page:
        labels = page.locator(".growth text").all()
        assert len(labels) > 4 and all(is_in_view(it, 400) and it.bounding_box()["height"] >= 11 for it in labels)
