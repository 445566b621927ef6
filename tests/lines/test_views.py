"""How measured lines are shown, from notes whose figures are known."""

import json
from pathlib import Path
from urllib.parse import quote

from browser import opened, serious_faults
from support import run, summary, write_measured

SECOND = 10**9
SOURCE = ["model {", "  for (n in 1:N)", "    y[n] ~ normal(<b>mu</b>, 1);", "  L = root(K);", "  z = draw();", "}"]


def note(kind, **fields):
    return "gradient json=" + quote(json.dumps({kind: fields}))


def write(loop_ns=1_200_000, scale=1, base="t", reverse_operation="cholesky"):
    """A fit of 16 s with 8,000 gradients."""
    Path("m.stan").write_text("\n".join(SOURCE))
    file = str(Path("m.stan").absolute())

    def line(number, *costs, **more):
        costs = [{**cost, "ns": cost["ns"] * scale} for cost in costs]
        return note(
            "line", place=number and [file, number], text=SOURCE[number - 1] if number else "", costs=costs, **more
        )

    evidence = quote(json.dumps({"caller": "cmdstan", "parameters": 3, "chains": 1, "draws": 1000}))
    times = f"at={16 * SECOND} ns={16 * SECOND} gradient_ns={16 * SECOND} gradients=8000"
    write_measured(
        base,
        "0\n*1\n",
        f"command name=m ns={25 * SECOND}",
        "fit writer=1 fit=0 at=0",
        "chain writer=1 fit=0 name=c",
        f"progress writer=1 fit=0 chain=0 version=1 iterations=2000 planned=2000 warm_up=1000 {times}",
        f"fit_end writer=1 fit=0 at={16 * SECOND} ess_bulk=2000 ess_tail=2000 r_hat=1.001 evidence={evidence}",
        note(
            "model", name="m.stan", backend="CmdStan", fit_began_ns=0, draws=20, saved_draws=1000, delay_ns=5 * SECOND
        ),
        line(None, {"ns": 100_000}),
        line(2),
        line(3, {"ns": loop_ns}, variables=["y"], vectorised={"loop_line": 2, "code": "y ~ normal(mu, 1);"}),
        line(
            4, {"ns": 100_000, "operation": "dot"}, {"ns": 200_000, "operation": reverse_operation, "work": "reverse"}
        ),
        line(5, {"ns": 50_000, "work": "draw"}),
    )


def test_the_json_has_shares_passes_variables_and_generated_quantities():
    write()
    [model] = summary()["models"]
    assert [(line["line"], line["share"]) for line in model["lines"]] == [(3, 0.75), (4, 0.1875), (None, 0.0625)]
    root = model["lines"][1]
    assert (root["forward_ns"], root["reverse_ns"], root["operations"]) == (100_000, 200_000, ["cholesky", "dot"])
    assert [(it["name"], it["gradient_ns"]) for it in model["variables"]] == [
        ("y", 1_200_000),
        ("(shared work)", 400_000),
    ]
    assert [(it["line"], it["run_ns"]) for it in model["generated_quantities"]] == [(5, 50_000_000)]
    assert sum(stage["ns"] for stage in summary()["stages"]) == 20 * SECOND


def test_the_finding_names_the_line_and_its_remedy():
    write()
    [finding] = summary()["findings"]
    assert (finding["kind"], finding["line"]) == ("dear_gradient", 3) and "75% of it is at m.stan:3" in finding[
        "message"
    ]
    assert finding["remedy"] == "Replace the loop at line 2 with one vectorised statement:\ny ~ normal(mu, 1);"
    text = " ".join(run("ppamltracer", "summary", "t").stdout.split())
    assert "18.8% 300 µs m.stan:4 L = root(K); cholesky, dot; 67% reverse" in text
    assert "80% of the run's 2.00 ms" in text and "z = draw(); m.stan:5 50.0 µs 50.0 ms" in text


def test_a_gradient_that_is_cheap_by_itself_is_not_blamed():
    write(scale=0.1)
    assert summary()["findings"] == []
    assert "\n    y ~ normal(mu, 1);\n" in run("ppamltracer", "summary", "t").stdout


def test_annotate_and_the_page_have_the_margin():
    write()
    [row] = [row for row in run("ppamltracer", "annotate", "t").stdout.split("\n") if "L = root" in row]
    assert row.split()[:4] == ["300", "µs", "18.8%", "4"]
    Path("m.stan").unlink()
    run("ppamltracer", "report", "t", "-o", "t.html")
    with opened(Path("t.html")) as page:
        row = page.locator("#models tr", has_text="<b>mu</b>")
        assert row.inner_text().split()[:4] == ["3", "75.0%", "1.20", "ms"]
        assert "for (n in 1:N)" in page.inner_text("#models") and not serious_faults(page)


def test_compare_matches_lines_by_their_text():
    for side, loop_ns in [("before", 1_200_000), ("after", 300_000)]:
        Path(side).mkdir()
        write(loop_ns, base=f"{side}/t")
    change = json.loads(run("ppamltracer", "compare", "before", "after", "--json").stdout)["lines"][0]
    assert change == {"source": SOURCE[2].strip(), "before_ns": 1_200_000, "after_ns": 300_000}
    assert "1.20 ms 300 µs 0.250×" in " ".join(run("ppamltracer", "compare", "before", "after").stdout.split())


def test_the_variables_of_an_earlier_format_still_show():
    write_measured("t", "0\n*1\n", "model name=m ns=900 call_ns=5", "term name=y ns=800 file=m.py line=3")
    [model] = summary()["models"]
    assert model["variables"] == [{"name": "y", "gradient_ns": 800, "file": "m.py", "line": 3}]
    assert model["sum_ns"] == 800 and "m.py:3" in run("ppamltracer", "summary", "t").stdout


def test_a_wait_for_chains_and_those_chains_are_not_both_in_the_whole():
    events = f"0\n*1\nE4\n0\n*2\nE5\n{8 * 10**6:x}\n*2\nL\n{10**7:x}\n*1\nL\n"
    names = 'DF4G0NM"waiting for the chains"\nDF5G0NM"sampling"\n'
    progress = f"progress writer=1 fit=0 chain=0 version=1 iterations=9 at={8 * SECOND} ns={8 * SECOND}"
    write_measured("t", events, "fit writer=1 fit=0 at=0", "chain writer=1 fit=0 name=c", progress, more=names)
    [row] = [row for row in run("ppamltracer", "summary", "t").stdout.split("\n") if row.startswith("sampling")]
    assert "80.0%" in row


def test_only_a_plain_product_gets_the_remedy_for_one():
    for operation in ["dot", "cholesky"]:
        write(loop_ns=1000, scale=5, reverse_operation=operation)
        [finding] = [it for it in summary()["findings"] if it["kind"] == "dear_gradient"]
        assert finding["line"] == 4 and finding["remedy"].startswith("Make that product") == (operation == "dot")
