"""The rules and the answer, on draws whose shape is known by construction."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import ppamltracer
import pytest
from browser import opened, serious_faults
from support import ROOT, run, summary, write_measured

MADE_UP = Path(__file__).parent / "made_up.py"
FIELDS = ["kind", "fit", "message", "remedy", "parameters", "file", "line"]


def shown(*arguments, options=(), **more):
    shutil.copy(MADE_UP, "model.py")
    return run("ppamltracer", "run", *options, "--", "python", "model.py", *arguments, **more)


def one_line(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("shape", "kinds", "parameters", "words"),
    [
        ("funnel", ["funnel", "not_converged"], {"effects", "scale"}, "effects narrows"),
        ("log_funnel", ["funnel", "not_converged"], {"effects", "log_scale"}, "SCALE * pm.Normal"),
        ("unlike_spreads", ["not_converged"], {"mean"}, "is the limit. The chains mix well, but disagree"),
        ("ridge", ["correlation"], {"level", "slope"}, "has a mean of about 200"),
        ("hidden_ridge", ["correlation"], {"many"}, "many[777]"),
        ("non_centred", ["correlation", "not_converged"], {"z", "scale", "mean"}, "in place of mean + scale * z"),
        ("stuck_chain", ["stuck", "not_converged"], {"mean", "effects"}, "chain 2 hardly moves"),
        ("stuck_parameter", ["stuck", "not_converged"], {"effects"}, "effects[4] never moves"),
        ("modes", ["not_converged"], {"mean"}, "more draws would not help"),
        ("too_few", ["not_converged"], {"mean"}, "More draws would do"),
    ],
)
def test_a_cause_comes_first_with_its_parameters(shape, kinds, parameters, words):
    text, findings = shown(shape).stdout, summary()["findings"]
    assert [finding["kind"] for finding in findings] == kinds and list(findings[0]) == FIELDS
    assert set(findings[0]["parameters"]) == parameters and findings[0]["fit"] == "fit 1"
    assert words in one_line(text) and len(text.splitlines()) <= 24
    assert [vars(finding) for finding in ppamltracer.load("t").findings] == findings


@pytest.mark.parametrize("shape", ["sound", "harmless_funnel", "harmless_ridge", "many_parameters", "simplex"])
def test_a_shape_without_a_symptom_or_a_symptom_without_a_shape_gets_no_advice(shape):
    assert "This run is sound and quick" in shown(shape).stdout and summary()["findings"] == []


def test_a_slope_that_widens_a_group_is_no_funnel():
    shown("pulled_apart")
    assert "funnel" not in [finding["kind"] for finding in summary()["findings"]]


def test_fits_that_take_turns_all_count_as_sampling_and_crowd_no_core():
    with ppamltracer.Tracer() as tracer:
        fits = [tracer.begin_fit(chains=1, draws=5) for _ in range(6)]
        for _ in range(5):
            for fit in fits:
                fit.chains[0].start()
                time.sleep(0.02)
                fit.chains[0].advance()
        for fit in fits:
            with tracer.create_phase("fit").running():
                fit.end()
    profile = ppamltracer.load("t")
    assert profile.stages["sampling"] == pytest.approx(sum(fit.sampler_ns for fit in profile.fits), rel=0.01)
    assert profile.findings == [] and set(profile.stages) == {"sampling", "the rest"}


def test_a_fit_without_draws_gets_no_advice_on_them():
    with ppamltracer.Tracer() as tracer, tracer.begin_fit(chains=1, draws=100) as fit:
        fit.chains[0].advance(100, gradients=700, divergences=30)
    assert summary()["findings"] == [] and "30 divergences" in run("ppamltracer", "summary", "t").stdout


def test_the_draws_that_it_asks_for_would_do():
    shown("too_few")
    [fit], [finding] = summary()["fits"], summary()["findings"]
    draws = int(re.search(r"pm.sample\(..., draws=(\d+)\)", finding["remedy"])[1])
    # An autoregression that remembers 0.9 has an effective sample in 19 draws.
    assert not fit["converged"] and 400 < 4 * draws / 19 < 2000


def test_the_stages_add_up_to_the_whole_command_and_the_factors_to_the_cost():
    Path("model.py").write_text(f"import time\ntime.sleep(0.3)\n{MADE_UP.read_text()}")
    done = run("/usr/bin/time", "-f", "%e", "ppamltracer", "run", "--", "python", "model.py", "ridge")
    whole, *parts = re.findall(r"([\d.]+) (m?s)\b", done.stdout.splitlines()[0])
    seconds = [float(number) / (1000 if unit == "ms" else 1) for number, unit in [whole, *parts]]
    assert done.stdout.startswith("model.py took ") and seconds[0] == pytest.approx(sum(seconds[1:]))
    result = summary()
    total_ns = sum(stage["ns"] for stage in result["stages"])
    assert result["wall_ns"] + 0.3e9 < total_ns < (float(done.stderr.split()[-1]) + 0.01) * 1e9
    [fit] = result["fits"]
    cost = fit["sample_cost"]
    assert cost["gradients_per_draw"] == 300 and cost["ns_per_gradient"] == pytest.approx(10)
    assert cost["ns_per_draw"] * cost["draws_per_sample"] == pytest.approx(fit["sampler_ns"] / fit["ess_bulk"])
    assert "ess_bulk" not in done.stdout.replace("--per ess_bulk", "") and "ess_bulk" in str(result["counters"])


def test_the_check_is_a_command_that_has_none_of_the_arguments():
    text = shown("ridge", "1", "secret").stdout
    assert "--per ess_bulk 'python model.py ARGUMENTS' 'python new.py ARGUMENTS'" in text
    assert b"secret" not in Path("t.0.def").read_bytes()
    text = run("ppamltracer", "run", "--", "env", "KEY=secret", "python", "model.py", "ridge").stdout
    assert "'COMMAND model.py ARGUMENTS'" in text and b"secret" not in Path("t.0.def").read_bytes()


def test_many_fits_get_a_digest_and_the_worst_of_them():
    text = shown("modes", 500).stdout
    assert "500 fits: 500 did not converge." in text and "(500 fits, such as fit " in text
    assert len(re.findall(r"^fit \d+ ", text, re.M)) == 5 and len(text.splitlines()) <= 30
    assert len(summary()["findings"]) == 500 and Path("t.0.def").stat().st_size < 2_000_000
    assert len(re.findall(r"^fit \d+ ", run("ppamltracer", "summary", "t", "--top", 0).stdout, re.M)) == 500


def test_a_finding_can_fail_the_run():
    assert (
        "error: funnel: effects narrows" in shown("funnel", options=["-q", "--fail-on", "stuck,funnel"], code=3).stderr
    )
    shown("funnel", options=["--fail-on", "not_converged"], code=3)
    shown("funnel", options=["--fail-on", "stuck,correlation"])
    # The program's own failure comes first, and a gate does not pass what it has not seen.
    run("ppamltracer", "run", "--fail-on", "funnel", "--", "sh", "-c", "python model.py funnel; exit 7", code=7)
    for program in ["pass", "import ppamltracer; ppamltracer.Tracer().open().close()"]:
        assert (
            "--fail-on has no"
            in run("ppamltracer", "run", "--fail-on", "funnel", "python", "-c", program, code=1).stderr
        )


def test_names_stay_text():
    text = shown("non_centred", PREFIX="\x1b[31m\n<img src=x>").stdout
    assert "\x1b" not in text and not re.search("^ *<img", text, re.M)
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert "<img src=x>" in page.inner_text("#answer") and page.locator("#answer img").count() == 0


def test_evidence_that_is_damaged_costs_only_its_findings():
    shown("funnel")
    definitions = Path("t.0.def")
    text = definitions.read_text()
    definitions.write_text(text.replace("%22chains%22:4,", f"%22chains%22:{2**64 - 1},"))
    assert summary()["findings"][0]["kind"] == "funnel"
    definitions.write_text(text.replace("squeezes%22:[", "squeezes%22:{"))
    assert [finding["kind"] for finding in summary()["findings"]] == ["not_converged"]


@pytest.mark.parametrize("width", [1240, 400])
def test_the_page_opens_with_the_answer_the_chains_and_a_picture_that_gives_no_estimate_away(width):
    text = shown("funnel").stdout
    run("ppamltracer", "report", "t")
    assert not re.search(r"\b76[45]\d\b", re.search(r'"answer":(.*?)"verdict"', Path("t.html").read_text())[1])
    with opened(Path("t.html"), width=width) as page:
        assert page.inner_text("#answer h2") == text.splitlines()[0]
        assert page.eval_on_selector_all("main > section", "(all) => all.map((it) => it.id)")[:2] == ["answer", "fits"]
        assert "chain 3" in page.inner_text("#fits") and "effects_raw" in page.inner_text("#answer pre >> nth=0")
        heights = "(dots) => dots.map((dot) => dot.cy.baseVal.value)"
        red, others = (
            page.eval_on_selector_all(f"#answer circle{it}", heights) for it in [".divergent", ":not(.divergent)"]
        )
        # The divergences were put where the scale is least, which is at the bottom.
        assert len(others) == 800 and len(red) > 10 and min(red) > sorted(others)[600]
        assert page.evaluate("document.documentElement.scrollWidth") <= width and serious_faults(page) == []


def test_the_page_shows_the_chains_of_a_fit_that_has_not_converged():
    shown("modes")
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        starts = page.eval_on_selector_all("#answer polyline", "(lines) => lines.map((line) => line.points[0].y)")
        assert len(starts) == 4 and min(starts[:2]) > max(starts[2:])


def test_a_notebook_shows_the_answer_without_scripts_too():
    shown("ridge")
    profile = ppamltracer.load("t")
    assert repr(profile).startswith("model.py took") and sum(profile.stages.values()) >= profile.wall_ns
    assert "lie on a ridge" in one_line(profile._repr_html_().partition("</iframe>")[2])


def bench(*variants, options=()):
    names = [word for name in variants for word in ["--name", name]]
    commands = [f"{sys.executable} {MADE_UP} {name.rstrip('2')}" for name in variants]
    arguments = ["--per", "ess_bulk", "--runs", 5, "--warmup", 0, "--keep", "runs", *names, *options, *commands]
    return run("ppamltracer", "bench", *arguments)


def test_bench_answers_first_with_the_gain_the_factor_and_the_findings():
    done = bench("ridge", "sound")
    gain, low, high = re.match(
        r"sound gives (\d+)× the effective samples per second of ridge \((\d+) to (\d+)\)\.", done.stdout
    ).groups()
    assert int(low) <= int(gain) <= int(high) and int(gain) == pytest.approx(300 / 7, rel=0.3)
    text = one_line(done.stdout)
    assert "What changed: gradients a draw (300 → 7.0)." in text and "Findings that went away: correlation." in text
    assert re.search(r"^phase +ridge +sound ", done.stdout, re.M) and "gradient_seconds" not in text
    again = run("ppamltracer", "compare", "runs/before", "runs/after", "--per", "ess_bulk", "--json")
    assert f" gives {gain}× " in json.loads(again.stdout)["answer"][0]


def test_bench_says_whether_the_best_is_surely_ahead():
    text = one_line(bench("ridge", "sound", "sound2").stdout)
    assert re.match(r"sound2? comes first, but is not surely ahead of the second, sound2?\.", text)
    shutil.rmtree("runs")
    done = bench("ridge", "stuck_parameter", "sound")
    assert done.stdout.startswith("sound is the best, and surely ahead of the second, ridge.")
    assert 'of the 5 runs of "stuck_parameter" had not converged, with an R-hat of over 100' in done.stderr
    assert not re.search(r"\de-?\d|\d{8}", done.stdout + done.stderr)


def test_bench_says_at_once_if_only_one_variant_has_converged():
    commands = [f"{sys.executable} {MADE_UP} {shape}" for shape in ["sound", "modes"]]
    options = ["--runs", 1, "--warmup", 0, "--name", "old", "--name", "new", "--json"]
    answer = json.loads(run("ppamltracer", "bench", *options, *commands).stdout)["answer"]
    assert answer[1] == "Their draws are not equally good: new has not converged."


SECOND = 10**9


def findings_of(*notes, phases=()):
    """Of a run of 20 s. Each phase is given with its seconds."""
    events, now = "0\n*1\n", 0
    for number, (_, seconds) in enumerate(phases, 4):
        now += seconds * 10**6
        events += f"E{number:x}\n{now:x}\n*1\nL\n"
    names = "".join(f'DF{number:x}G0NM"{name}"\n' for number, (name, _) in enumerate(phases, 4))
    calls = [f"calls name={name.replace(' ', '%20')} ns=1 calls=1 self_ns=1 file=m.py line=9" for name, _ in phases]
    write_measured("t", events, f"command name=python ns={20 * SECOND}", *calls, *notes, more=names)
    return [(finding["kind"], finding["message"] + finding["remedy"]) for finding in summary()["findings"]]


def fit_notes(ends, seconds, gradients=10**6, **load):
    """A fit that has converged, with a chain of that length for each end."""
    evidence = json.dumps({"caller": "pymc", "parameters": 3, "chains": len(ends), "draws": 1000, "load": load})
    notes = ["fit writer=1 fit=0 at=0 file=m.py line=5"]
    for chain, end in enumerate(ends):
        times = f"at={end * SECOND} ns={seconds * SECOND} gradient_ns={seconds * SECOND} gradients={gradients}"
        notes += [f"chain writer=1 fit=0 name=c{chain}"]
        notes += [f"progress writer=1 fit=0 chain={chain} version=1 iterations=2000 planned=2000 warm_up=1000 {times}"]
    encoded = evidence.replace(" ", "").replace('"', "%22")
    return [
        *notes,
        f"fit_end writer=1 fit=0 at={20 * SECOND} ess_bulk=2000 ess_tail=2000 r_hat=1.001 evidence={encoded}",
    ]


@pytest.mark.parametrize(
    ("notes", "phases", "expected"),
    [
        (fit_notes([4, 8, 12, 16], 4, cores=4, threads=1), [], {"idle_cores": "cores=4"}),
        (fit_notes([4, 8, 12, 16], 4, cores=1, threads=1), [], {}),
        (fit_notes([4, 8, 12, 16], 4, cores=4, threads=3.8), [], {}),
        (fit_notes([16] * 4, 16, cores=4, threads=16), [], {"short_of_cores": "OPENBLAS_NUM_THREADS=1"}),
        (fit_notes([16] * 4, 16, cores=2, threads=4), [], {}),
        (fit_notes([16], 16, 8000, cores=2, threads=2, crowding=2.5), [], {"short_of_cores": "OPENBLAS_NUM_THREADS=1"}),
        (fit_notes([16], 16, 8000, cores=2, threads=2, crowding=1.1), [], {"dear_gradient": "a gradient takes"}),
        (fit_notes([16] * 12, 16, cores=2, threads=12), [], {"short_of_cores": "chains=4, cores=2, draws=3000"}),
        (fit_notes([16], 16, 8000, cores=2, threads=1), [], {"dear_gradient": "a gradient takes 2.00 ms"}),
        (fit_notes([16], 16, 40_000, cores=2, threads=1, crowding=3), [], {}),
        (
            fit_notes([2], 2),
            [("LOO", 5), ("predictive sampling", 9)],
            {"after_sampling": "Drawing the predictions (m.py:9)"},
        ),
        (fit_notes([9], 9), [("conversion", 4)], {}),
        ([f"uncached name=jax ns={14 * SECOND}"], [("compilation", 15)], {"startup": "jax_compilation_cache_dir"}),
        ([], [("compilation", 15)], {}),
        (
            [f"uncached name=jax ns={14 * SECOND}", f"recompiled name=f ns={12 * SECOND} cause=closure times=9"],
            [("compilation", 15)],
            {"recompilation": "f is compiled 10 times, because it is a new closure"},
        ),
    ],
)
def test_the_rules_on_time_speak_only_where_their_remedy_would_save_it(notes, phases, expected):
    found = dict(reversed(findings_of(*notes, phases=phases)))
    assert found.keys() == expected.keys() and all(words in found[kind] for kind, words in expected.items()), found


@pytest.mark.parametrize("lacks_warm_up", [False, True])
def test_a_count_of_gradients_that_lacks_the_warm_up_is_a_lower_bound(lacks_warm_up):
    counted = f"gradient_ns={(8 if lacks_warm_up else 16) * SECOND}"
    findings_of(*(note.replace(f"gradient_ns={16 * SECOND}", counted) for note in fit_notes([16], 16, cores=1)))
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert (">1,000,000" in page.inner_text("#fits")) == lacks_warm_up
    for per in ["gradients", "ess_bulk"]:
        warnings = run("ppamltracer", "compare", "t", "t", "--per", per).stderr
        assert ("no gradients in its warm-up" in warnings) == (lacks_warm_up and per == "gradients")


def test_one_fits_findings_of_a_kind_are_each_shown_and_joined_with_those_of_other_fits():
    text = one_line(shown("two_funnels", 3).stdout)
    assert [finding["kind"] for finding in summary()["findings"]].count("funnel") == 6
    assert text.count("(3 fits, such as fit ") == 2


REPEATS = """
import jax, jax.numpy as jnp

def slowly(x, steps=3):
    for _ in range(40):
        x = jnp.tanh(x) + jnp.cumsum(x)
    return x

once, static = jax.jit(slowly), jax.jit(slowly, static_argnums=1)
for size in range(3, 7):
    once(jnp.ones(size))
    jax.jit(lambda x: slowly(x))(jnp.ones(3))
    static(jnp.ones(3), ("secret", size))
    once(jnp.ones(3))
"""


def test_what_makes_jax_compile_again_is_told_apart():
    Path("model.py").write_text(REPEATS)
    run("ppamltracer", "run", "--auto", "--", os.environ["NEWEST_PYTHON"], "model.py", timeout=600)
    notes = re.findall(
        r"recompiled name=(\S+) ns=\d+ cause=(\w+) times=(\d+) .*line=(\d+)", Path("t.0.def").read_text()
    )
    assert "secret" not in Path("t.0.def").read_text()
    times = {}
    for name, cause, more, line in notes:
        if "JAX" not in name:
            times[name, cause, line] = times.get((name, cause, line), 0) + int(more)
    assert times == {("slowly", "shape", "11"): 3, ("<lambda>", "closure", "12"): 3, ("slowly", "static", "13"): 3}


AMONG_OTHER_DATA = """
import numpy as np, pandas as pd, pymc as pm

random = np.random.default_rng(0)
u, errors = random.normal(size=40), random.uniform(0.9, 1.1, 40)
doubled = pd.concat([pd.DataFrame({"u": u})] * 2, axis=1)
with pm.Model():
    sd = pm.HalfNormal("sd")
    a = pm.Normal("a", mu=pm.Normal("slope") * u, sigma=sd)
    pm.Normal("y", a, errors, observed=u + random.normal(0, 0.7, 40))
    pm.Normal("z", pm.Normal("one", 0, 10) + pm.Normal("other", 0, 10), errors, observed=u)
    pm.sample(chains=4, random_seed=0, progressbar=False)
"""


def test_a_remedy_keeps_the_shape_and_other_data_explain_no_ridge():
    Path("model.py").write_text(AMONG_OTHER_DATA)
    run("ppamltracer", "run", "--auto", "--", os.environ["NEWEST_PYTHON"], "model.py", timeout=600)
    found = {finding["kind"]: finding for finding in summary()["findings"]}
    assert 'sd * pm.Normal("a_raw", shape=40))' in found["funnel"]["remedy"] and not summary().warnings("auto")
    assert "only their sum" in found["correlation"]["message"]


def test_the_readmes_first_model_has_its_finding_and_its_remedy_is_in_the_file():
    readme = (ROOT / "README.md").read_text()
    model = ROOT / re.search(r"run --auto -- python (\S+)", readme)[1]
    text = run("ppamltracer", "run", "--auto", "--", os.environ["NEWEST_PYTHON"], model, timeout=600).stdout
    result, source = summary(), model.read_text()
    [fit], first = result["fits"], result["findings"][0]
    assert (fit["library"], fit["state"]) == ("nutpie", "finished") and "sample(" in source.split("\n")[fit["line"] - 1]
    assert (first["kind"], first["parameters"]) == ("funnel", ["b", "sd_b"]) and not result.warnings("auto")
    assert 'pm.Normal("b", ' in source.split("\n")[first["line"] - 1]
    code = first["remedy"].split("\n")[1]
    assert code in source and code in readme and code in text
    assert re.search(r"^initialisation .*\n├ compilation ", text, re.M) and len(text.splitlines()) <= 32
