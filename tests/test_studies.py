"""`compare` and `bench` per unit of work, with many variants, by growth, and by counts."""

import collections
import json
import math
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from browser import column, opened
from scipy import stats
from support import ROOT, TESTS, compile_c, files, run, write_measured, write_runs

#: Records calls of given lengths, without taking that time.
#: Its arguments are NAME=EXPRESSION, in ms, or COUNTER:EXPRESSION.
MADE_UP = """
import math, os, random, sys, time, ppamltracer
seed = int(os.environ.get("PPAMLTRACER_ROUND", 0))
with ppamltracer.Tracer() as tracer:
    calls = []
    for word in sys.argv[1:]:
        name, expression = word.replace(":", "=").split("=")
        value = eval(expression)
        if ":" in word:
            tracer.create_counter(name).sample(value)
        else:
            value *= 1 + 0.02 * random.Random(f"{seed} {sys.argv}{name}").random()
            calls.append((name, value / 1000))
    now = time.time() - sum(seconds for _, seconds in calls)
    for name, seconds in calls:
        tracer.create_phase(name).record(now, now := now + seconds, clock="epoch")
"""


@pytest.fixture(autouse=True)
def made_up(scratch):
    Path("made").write_text(f"#!{sys.executable} -S\nimport sys; sys.path += {sys.path!r}\n{MADE_UP}")
    Path("made").chmod(0o755)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "work"
    compile_c(path, TESTS / "c" / "work.c")
    return path


def study(command, *options, code=0, **settings):
    return json.loads(run("ppamltracer", command, "--json", *options, code=code, **settings).stdout)


def bench(*options, runs=5, **settings):
    return study("bench", "--warmup", "0", "--runs", runs, *options, **settings)


def by_name(rows):
    return {row["name"]: row for row in rows}


SAMPLERS = [
    "./made draw=100 ess_bulk:20+seed r_hat:1.2 divergences:7+seed gradients:1e9 sampler_seconds:0.1+seed/1e4",
    "./made draw=150 ess_bulk:900+seed r_hat:1.001 divergences:0 gradients:3e9 sampler_seconds:0.15+seed/1e4",
]


def test_times_are_divided_by_a_counter_and_counters_have_their_own_table():
    by_time = bench("--keep", "runs", *SAMPLERS)
    sides = ["runs/before", "runs/after"]
    per_sample, per_gradient = (study("compare", "--per", it, *sides) for it in ["ess_bulk", "gradients"])
    assert [it["phases"][0]["verdict"] for it in [by_time, per_sample, per_gradient]] == ["slower", "faster", "faster"]
    first_ns = by_time["phases"][0]["before"]["runs_ns"][0]
    assert per_sample["phases"][0]["before"]["runs_ns"][0] == pytest.approx(first_ns / 20)
    assert per_gradient["phases"][0]["ratio"] == pytest.approx(0.5, rel=0.03) and per_gradient["per"] == "gradients"
    text = run("ppamltracer", "compare", "--per", "gradients", *sides).stdout
    assert re.search(r"draw +0\.10\d ns +0\.05\d\d ns", text) and "by wall time per gradients" in text

    counters = by_name(by_time["counters"])
    verdicts = dict(ess_bulk="higher", r_hat="lower", divergences="lower", gradients="higher", sampler_seconds="higher")
    assert {name: counter["verdict"] for name, counter in counters.items()} == verdicts
    before, after = ([math.log(start + seed) for seed in range(5)] for start in [20, 900])
    interval = stats.ttest_ind(after, before, equal_var=False).confidence_interval(1 - 0.04 / 5)
    assert [counters["ess_bulk"][end] for end in ["low", "high"]] == pytest.approx(list(map(math.exp, interval)))

    warnings = " ".join(by_time["warnings"])
    assert re.search(r"disagree: by the sampler's time slower, 1\.\d+×, but per effective sample faster", warnings)
    assert (
        re.search(r'5 of the 5 runs of "./made draw=100[^"]*" had not converged', warnings)
        and "had divergences, up to 11" in warnings
    )
    assert not re.search(r'draw=150[^"]*" had', warnings)


def test_a_counter_is_summed_over_the_processes_and_a_missing_one_is_an_error():
    result = bench("--per", "n", "./made a=10 n:2; ./made n:3", "./made a=10 n:1 n:5", runs=3)
    assert [result["counters"][0][side] for side in ["before", "after"]] == [5, 5]
    for command, cause in [("m:1", 'has no counter "n"; it has "m"'), ("n:0", "which no time can be divided by")]:
        assert cause in run("ppamltracer", "bench", "--per", "n", *[f"./made a=1 {command}"] * 2, code=1).stderr


def test_many_variants_take_turns_with_one_seed_a_round_and_are_ranked():
    commands = [
        f"echo {name} $PPAMLTRACER_ROUND >>order; ./made a={ms} b=50" for name, ms in zip("wxyz", [20, 30, 10, 20])
    ]
    names = [word for name in "wxyz" for word in ["--name", name]]
    hooks = ["--setup", "echo setup >>hooks", "--prepare", "echo $PPAMLTRACER_ROUND >>hooks"]
    result = bench(*commands, *names, *hooks, "--keep", "runs", "--fail-above", "10", "--baseline", "z", runs=6, code=3)
    order = [line.split() for line in Path("order").read_text().splitlines()]
    assert [int(seed) for _, seed in order] == sorted(list(range(6)) * 4)
    assert (
        collections.Counter(name for name, _ in order) == dict.fromkeys("wxyz", 6)
        and len({it[0] for it in order[::4]}) > 1
    )
    assert Path("hooks").read_text().split() == ["setup"] + [seed for _, seed in order]
    variants = by_name(result["variants"])
    verdicts = {
        name: by_name(it["comparison"]["phases"])["a"]["verdict"] for name, it in variants.items() if name != "z"
    }
    assert verdicts == {"w": "same", "x": "slower", "y": "faster"} and variants["z"]["comparison"] is None
    assert [(it["variant"], it["phase"]) for it in result["gate"]["failures"]] == [("x", "a")]
    kept = [f"runs/{folder}" for folder in files("runs")]
    assert study("compare", *kept, "--fail-above", "10", "--baseline", "4", code=3) == result


def test_more_variants_widen_the_intervals_and_each_form_says_what_was_compared():
    noise = random.Random(0).gauss
    names = ["old", "new|`er`", "<b>third"]
    for name, mean in zip(names, [1000, 2000, 500]):
        write_runs(name, [{"a": round(mean * (1 + noise(0, 0.03)))} for _ in range(10)])
    result = study("compare", *names)
    assert [(it["rank"], it["name"]) for it in result["variants"]] == list(enumerate([names[2], *names[:2]], 1))
    assert result["variants"][2]["comparison"]["wall"]["low"] < study("compare", *names[:2])["wall"]["low"]
    gated = ["ppamltracer", "compare", *names, "--fail-above", "5"]
    text, markdown = run(*gated, "-o", "page.html", code=3).stdout, run(*gated, "--markdown", code=3).stdout
    assert "3 variants against old, by wall time" in text and "The gate failed." in text
    assert "| `` new\\|`er` `` |" in markdown and "**The gate failed.**" in markdown and "| `<b>third` |" in markdown
    with opened(Path("page.html")) as page:
        assert column(page, "ranking", 0) == [names[2], *names[:2]] and "The gate failed" in page.inner_text(".gate")
    assert "The gate passed: no phase is surely over 5% slower" in run(*gated[:3], names[2], *gated[-2:]).stdout


def test_until_stops_when_the_intervals_are_narrow_or_the_time_is_up():
    commands = [f"./made a={ms} tiny=0.001*seed" for ms in [100_000, 120_000]]
    result = study("bench", "--until", "1%", *commands)
    change = result["phases"][0]
    assert 5 < result["before_runs"] <= 45 and change["high"] / change["ratio"] <= 1.01 and result["looks"] == 16
    assert result["warnings"] == []
    result = study("bench", "--until", "0.001", "--max-time", "3s", *commands)
    assert "the time was up after" in result["warnings"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["true"], "at least two commands"),
        (["--param", "n=1,2", "true"], "has {n}"),
        (["--param", "n=1,1", "echo {n}"], "each once"),
        (["--param", "n=0,1", "echo {n}"], "above 0"),
        (["--baseline", "c", "a", "b"], '"a", "b"'),
        (["--prepare", "a", "--prepare", "b", "a", "b", "c"], "once for each of the 3"),
        (["--count", "cycles", "a", "b"], "takes misses"),
        (["--name", "a", "--name", "b", "--name", "c", "a", "b"], "3 names for 2"),
    ],
)
def test_a_mistake_costs_no_run(options, message):
    assert message in run("ppamltracer", "bench", *options, code=2).stderr


def test_each_run_follows_its_own_setup(work):
    result = bench("--setup", "echo 10 >n", "--setup", "echo 20 >n", *["./made a=$(cat n)"] * 2)
    assert result["phases"][0]["ratio"] == pytest.approx(2, rel=0.05)
    [program] = bench("--param", "n=1,10,100", "--setup", "echo {n} >n", "./made a=$(cat n)")["growth"]
    assert program["phases"][0]["exponent"] == pytest.approx(1, abs=0.05)
    setups = ["--setup", "echo 1000 >n", "--setup", "echo 2000 >n"]
    result = study("bench", "--count", "instructions", *setups, *[f"{work} 1000 1 $(cat n)"] * 2)
    assert by_name(result["phases"])["linear"]["ratio"] == pytest.approx(2, rel=0.001)


def test_per_unit_of_work_only_the_chains_count():
    commands = [
        "./made imports=100 sampler_seconds:1 gradient_seconds:0.5 gradients:1000 ess_bulk:100",
        "./made imports=100 sampler_seconds:0.2 gradient_seconds:0.2 gradients:400 ess_bulk:50 r_hat:2",
    ]
    result = bench("--per", "ess_bulk", "--fail-above", "5", "--keep", "runs", *commands)
    assert result["sampler"]["ratio"] == pytest.approx(0.4) and not result["gate"]["failed"]
    sides = ["runs/before", "runs/after"]
    assert study("compare", "--per", "gradients", *sides)["sampler"]["ratio"] == pytest.approx(1)
    reverse = study("compare", "--per", "ess_bulk", "--fail-above", "5", "--baseline", "2", *sides, code=3)
    assert [failure["phase"] for failure in reverse["gate"]["failures"]] == ["all chains"]
    assert not any("earlier" in it or "later" in it for it in reverse["warnings"]) and reverse["warnings"]


def test_a_phase_that_appears_late_is_not_overlooked_and_sizes_are_not_gated():
    command = "./made a={n} $([ {n} -lt 100 ] || echo spill=500)"
    [program] = bench("--param", "n=1,10,100", "--keep", "runs", command)["growth"]
    assert (program["dominant"]["name"], program["dominant"]["rival"]) == ("a", "spill")
    kept = [f"runs/{folder}" for folder in files("runs")]
    assert [it["name"] for it in study("compare", *kept, "--name", "x")["growth"]] == ["x"]
    assert "differ in a parameter" in run("ppamltracer", "compare", *kept, "--fail-above", "5", code=2).stderr


def test_two_runs_at_each_size_make_no_forecast_sure():
    [program] = bench("--param", "n=1000,1100", "./made a={n} b={n}", runs=2)["growth"]
    assert {program["dominant"]["name"], program["dominant"]["rival"]} == {"a", "b"}


def test_kept_runs_of_one_command_go_by_their_folders_and_a_mixture_is_pointed_out():
    for month in ["jan", "feb"]:
        bench("--keep", month, "./made a=1", "./made a=2", runs=1)
    folders = ["jan/before", "jan/after", "feb/after"]
    variants = study("compare", *folders, "--baseline", "feb/after")["variants"]
    assert {it["name"] for it in variants} == {"./made a=1", "jan/after", "feb/after"}
    mixed = study("compare", "--before", *folders[:2], "--after", "feb/after")
    assert any("runs of different commands" in it for it in mixed["warnings"])


def test_a_setup_that_fails_ends_the_benchmark():
    message = run("ppamltracer", "bench", "--setup", "echo why; exit 5", "true", "true", code=1).stderr
    assert "why\n" in message and "`echo why; exit 5` failed with exit code 5" in message


EXPONENTS = {"constant": 0, "linear": 1, "quadratic": 2}


def test_growth_names_each_power_and_the_phase_that_will_dominate():
    phases = "constant=50 linear={n}/20 quadratic={n}**2/1e6 'n log n={n}*math.log({n})/1e4' bent=5+{n}/1e3"
    options = ["--param", "n=10000,100,1000", f"./made {phases}"]
    [program] = bench(*options, "--keep", "runs", "-o", "page.html")["growth"]
    curves = by_name(program["phases"])
    assert program["values"] == [100, 1000, 10000]
    assert all(curves[name]["low"] - 0.002 < it < curves[name]["high"] + 0.002 for name, it in EXPONENTS.items())
    assert [name for name, curve in curves.items() if not curve["fits"]] == ["bent"]
    assert (program["dominant"]["name"], program["dominant"]["at"]) == ("quadratic", 100_000)
    assert program["dominant"]["total"] == pytest.approx(1e10, rel=0.1)
    text = run("ppamltracer", "compare", *(f"runs/{folder}" for folder in files("runs"))).stdout
    assert re.search(r"n log n .* near linear\n", text) and "A power law does not fit bent" in text
    assert "At n = 100,000, quadratic will dominate" in text
    with opened(Path("page.html")) as page:
        lines = [line.get_attribute("points").split() for line in page.locator("#growth polyline").all()]
        xs, ys = zip(*(map(float, point.split(",")) for point in lines[column(page, "growth", 0).index("quadratic")]))
        assert xs[1] == pytest.approx((xs[0] + xs[2]) / 2) and ys[1] == pytest.approx((ys[0] + ys[2]) / 2, abs=1)


def test_growth_by_instructions_of_a_real_program(work):
    [program] = study("bench", "--count", "instructions", "--param", "n=300,1000,3000", f"{work} {{n}}")["growth"]
    curves = by_name(program["phases"])
    assert {name: curves[name]["exponent"] for name in EXPONENTS} == pytest.approx(EXPONENTS, abs=0.01)


@pytest.mark.slow
def test_growth_by_time_of_a_real_program(work):
    [program] = bench("--param", "n=1000,4000,16000", f"{work} {{n}}", runs=10)["growth"]
    curves = by_name(program["phases"])
    print({name: (curve["exponent"], curve["fits"]) for name, curve in curves.items()})
    assert {name: curves[name]["exponent"] for name in EXPONENTS} == pytest.approx(EXPONENTS, abs=0.1)
    assert 1 < curves["n log n"]["exponent"] < 1.3 and curves["bent"]["fits"] is False


def gate(work, calls, permille, code):
    commands = [f"{work} 1000 {calls}", f"{work} 1000 {calls} {permille}"]
    return study("bench", "--count", "instructions", "--fail-above", "0.5", *commands, code=code)


@pytest.mark.parametrize("calls", [10, pytest.param(2000, marks=pytest.mark.slow)], ids=["dumped", "toggled"])
def test_the_instruction_gate_finds_one_percent_in_one_phase(work, calls):
    result = gate(work, calls, 1010, code=3)
    phases = by_name(result["phases"])
    assert [failure["phase"] for failure in result["gate"]["failures"]] == ["linear"] and result[
        "count"
    ] == "instructions"
    assert phases["linear"]["ratio"] == pytest.approx(1.01, abs=0.0002) and phases["quadratic"]["verdict"] == "same"
    # Two million steps, against the million of "constant". The tracer would add hundreds to each call.
    assert abs(phases["linear"]["before"]["count"] - 2 * phases["constant"]["before"]["count"]) < 30 * calls
    # Creating its five phases would add thousands.
    assert phases["all"]["before"]["count"] < 2000 + 20 * calls


@pytest.mark.parametrize(
    ("place", "rows"), [("nested", ["all phases", "whole program"]), ("thread", ["whole program"])]
)
def test_the_instruction_gate_sees_work_in_a_new_phase_and_on_another_thread(work, place, rows):
    commands = [f"{work} 1000", f"EXTRA={place} {work} 1000"]
    result = study("bench", "--count", "instructions", "--fail-above", "5", *commands, code=3)
    assert [it["phase"] for it in result["gate"]["failures"] if it["phase"] != "all"] == rows


def test_counts_of_a_program_with_threads_come_with_a_warning(work):
    def about_threads(result):
        return [warning for warning in result["warnings"] if "threads" in warning]

    alone, threaded = f"{work} 10", f"EXTRA=thread {work} 10"
    [warning] = about_threads(study("bench", "--count", "misses", alone, threaded, f"{threaded} 1"))
    assert warning.startswith("the program ran 2 threads")
    # Processes have caches of their own.
    for name, command in [("alone", f"{alone}; {alone}"), ("threaded", threaded)]:
        assert study("cache", "--save", name, "--run", "--", "sh", "-c", command)["warnings"] == []
    assert about_threads(study("cache", "--diff", "alone", "alone")) == []
    for pair in [("alone", "threaded"), ("threaded", "alone"), ("threaded", "threaded")]:
        assert about_threads(study("cache", "--diff", *pair)) == [warning]


def test_the_gate_fails_a_phase_that_had_no_misses(work):
    commands = [f"{work} 10", f"EXTRA=memory {work} 10"]
    for name, command in zip(["old", "new"], commands, strict=True):
        run("ppamltracer", "cache", "--save", name, "--run", "--", "sh", "-c", command)
    for options in [["bench", "--count", "DLmw", *commands], ["cache", "--sort", "DLmw", "--diff", "old", "new"]]:
        done = run("ppamltracer", *options, "--fail-above", "1", code=3)
        assert re.search(r'"bent" has .+, and had none', done.stderr), done


def test_a_few_misses_more_are_no_change(work):
    result = study("bench", "--count", "misses", "--fail-above", "1", f"{work} 10", f"PADDING={'x' * 50} {work} 10")
    assert {phase["verdict"] for phase in result["phases"]} == {"same"}


@pytest.mark.slow
def test_the_instruction_gate_is_right_twenty_times_of_twenty_on_a_busy_machine(work):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            for _ in range(20):
                assert (
                    gate(work, 10, 1010, code=3)["gate"]["failed"]
                    and not gate(work, 10, 1000, code=0)["gate"]["failed"]
                )
        finally:
            neighbour.kill()


def test_saved_profiles_are_compared_by_phase(work):
    for name, permille in [("old", 1000), ("new", 1100)]:
        run("ppamltracer", "cache", "--save", name, "--run", "--", work, 1000, 1, permille)
    options = ["--diff", "old", "new", "--sort", "instructions", "--fail-above", "5"]
    report = study("cache", *options, code=3)
    assert [failure["phase"] for failure in report["gate"]["failures"]] == ["linear"]
    linear = report["phases"][0]
    assert linear["name"] == "linear" and linear["costs"]["Ir"] == pytest.approx(linear["before"]["Ir"] / 10, rel=0.01)
    assert linear["lines"][0]["file"].endswith("work.c")
    assert "in phase linear" in run("ppamltracer", "cache", *options, code=3).stdout


def test_a_program_without_phases_cannot_pass_a_count():
    assert "nothing to count" in run("ppamltracer", "bench", "--count", "instructions", "true", "true", code=1).stderr


@pytest.mark.slow
def test_the_eight_schools_per_effective_sample_agree_with_arviz():
    Path("noting.py").write_text(
        "import arviz, runpy, sys\n"
        f"draws = runpy.run_path({str(ROOT / 'examples/models/eight_schools.py')!r})['draws']\n"
        "ess = min(float(it.min()) for it in arviz.ess(draws).data_vars.values())\n"
        "print(draws.posterior.attrs['sampling_time'] / ess, file=open(sys.argv[1] + '.txt', 'a'))"
    )
    commands = [f"{os.environ['NEWEST_PYTHON']} noting.py {form}" for form in ["centred", "non-centred"]]
    result = study("bench", "--auto", "--per", "ess_bulk", "--runs", "8", *commands, timeout=3000)
    logs = [
        [math.log(float(it)) for it in Path(f"{form}.txt").read_text().split()[1:]]
        for form in ["centred", "non-centred"]
    ]
    theirs = math.exp((sum(logs[1]) - sum(logs[0])) / 8)
    print(result["sampler"], result["wall"], theirs, result["warnings"])
    assert result["sampler"]["verdict"] == "faster" and result["sampler"]["low"] < theirs < result["sampler"]["high"]
    assert any(re.search(r'(?<!non-)centred" had divergences', warning) for warning in result["warnings"])


def test_the_forecast_is_not_thrown_by_two_close_values_and_its_phase_is_plotted():
    phases = ["'constant=300*(1.2 if {n}>95 else 0.8 if {n}>85 else 1)'", "rising={n}**3/1e4"]
    phases += [f"other{number}=200" for number in range(12)]
    [program] = bench("--param", "n=20,40,60,80,90,100", f"./made {' '.join(phases)}", "-o", "page.html", runs=3)[
        "growth"
    ]
    assert program["dominant"]["name"] == "rising" and program["dominant"]["total"] == pytest.approx(1e11, rel=0.2)
    with opened(Path("page.html")) as page:
        assert "rising" in page.inner_text("#growth figcaption")


def test_times_per_unit_are_headed_so_and_waiting_is_not_blamed_for_the_counter():
    for side in ["old", "new"]:
        Path(side).mkdir()
        for number, (wait, samples) in enumerate(zip([0, 90, 20, 70, 40], [100, 900, 300, 50, 600])):
            events = f'0\n*1\nE1\n{1000 + wait:x}\n*1\n#"ppaml wait {1000 + wait:x} {wait:x} 0"\nL1\nCNT1V{samples:x}\n'
            write_measured(f"{side}/{number}", events, more='DCNT1G0NM"samples"P5U""\n')
    sides = ["--before", "old", "--after", "new"]
    assert "waiting made" in run("ppamltracer", "compare", *sides).stderr
    done = run("ppamltracer", "compare", *sides, "--per", "samples", "-o", "page.html")
    assert "unclear" in done.stdout and "waiting" not in done.stderr
    with opened(Path("page.html")) as page:
        assert page.inner_text("#changes h2") == "Time per samples, by phase"
