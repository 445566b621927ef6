"""CmdStan's programs, started from a shell, and their files afterwards. Stan's own comments and cells are the truth."""

import csv
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import TESTS, files, run, summary

AUTO = ["ppamltracer", "run", "--auto"]
CHAINS = [f"out_{chain}.csv" for chain in (1, 2, 3, 4)]


def loop(words, options=""):
    line = f"{shlex.join(words)} sample {options} id=$i random seed=1 output file=out_$i.csv"
    return ["sh", "-c", f"for i in 1 2 3 4; do {line}; done"]


def lines_of(file):
    return Path(file).read_text().splitlines(keepends=True)


def rows_of(file):
    return list(csv.DictReader(line for line in lines_of(file) if not line.startswith("#")))


def total(column, chains=CHAINS):
    return sum(int(row[column]) for file in chains for row in rows_of(file))


def write_easy_data(folder="."):
    """The groups differ, so there is no funnel."""
    y = [row % 6 + row / 60 for row in range(60)]
    Path(folder, "easy.json").write_text(json.dumps({"N": 60, "J": 6, "group": [*range(1, 7)] * 10, "y": y}))


def fit_in(*paths):
    [fit] = json.loads(run("ppamltracer", "summary", "--json", *paths).stdout)["fits"]
    return fit


def assert_diagnosed_as_by_posterior(fit, chains):
    theirs = json.loads(run(os.environ["RSCRIPT"], TESTS / "stan" / "truth.R", *chains).stdout)
    assert {name: fit[name] for name in theirs} == pytest.approx(theirs, rel=1e-3)


def test_compiling_is_a_phase(compiled):
    made = summary(f"{compiled('funnel')[0]}-made")
    assert made.calls["compilation"] >= 1 and made["stages"][0]["name"] == "compiling"


def test_the_runs_of_a_loop_are_one_fit_with_stans_own_figures(compiled):
    plain = run(*loop(compiled("funnel")))
    untraced = (files(), [rows_of(file) for file in CHAINS], re.sub(r"[\d.e-]+ seconds.*|start.*", "", plain.stdout))
    traced = run(*AUTO, "-q", "-o", "../t", "--", *loop(compiled("funnel")))
    printed = re.sub(r"[\d.e-]+ seconds.*|start.*", "", traced.stdout)
    assert (files(), [rows_of(file) for file in CHAINS], printed) == untraced

    result = summary("../t")
    for fit in [*result["fits"], fit_in(*CHAINS), fit_in(".")]:
        assert (fit["gradients"], fit["divergences"]) == (total("n_leapfrog__"), total("divergent__"))
        assert [chain["iterations"] for chain in fit["chains"]] == [2000] * 4 and fit["state"] == "finished"
        assert_diagnosed_as_by_posterior(fit, CHAINS)
    for phase in ["Warm-up", "Sampling"]:
        seconds = sum(float(re.search(rf"([\d.]+) seconds \({phase}", Path(it).read_text())[1]) for it in CHAINS)
        assert result.phase(phase.lower())["total_ns"] / 1e9 == pytest.approx(seconds, abs=1e-4)
    assert "CPU time" not in run("ppamltracer", "summary", "../t").stdout
    assert len(result["fits"]) == 1 and {it["name"] for it in result["totals"]} == {"likelihood"}


@pytest.mark.parametrize(
    ("model", "parameters", "line"),
    [("funnel", {"b", "sd_b"}, 10), pytest.param("correlation", {"intercept", "slope"}, 7, marks=pytest.mark.slow)],
)
def test_the_gallery_gets_its_findings_live_and_from_the_files(compiled, model, parameters, line):
    run(*AUTO, "-o", "../t", "--", *loop(compiled(model)))
    live, later = summary("../t")["findings"][0], summary(".")["findings"][0]
    assert (live["kind"], set(live["parameters"])) == (later["kind"], set(later["parameters"])) == (model, parameters)
    assert (Path(live["file"]).name, live["line"]) == (f"{model}.stan", line)


@pytest.mark.parametrize("options", ["save_warmup=1", "thin=3", "save_warmup=1 thin=7", "num_chains=2"])
def test_warm_up_and_thinning_leave_the_right_draws(compiled, options):
    # Where a chain has only a few effective samples, the estimators differ in where they stop summing.
    write_easy_data()
    program = [compiled("funnel")[0], "data", "file=easy.json"]
    run(*AUTO, "--", *program, "sample", *options.split(), "random", "seed=1")
    chains = sorted(Path().glob("output*.csv"))
    later = fit_in(*chains)
    for file in chains:
        lines = lines_of(file)
        names = next(line for line in lines if line.startswith("lp__"))
        file.write_text("".join([names, *lines[lines.index("# Adaptation terminated\n") :]]))
    for fit in [later, *summary()["fits"]]:
        assert_diagnosed_as_by_posterior(fit, chains)
        assert fit["divergences"] == (None if "thin" in options else total("divergent__", chains))


def test_a_file_reads_the_same_however_it_was_saved_and_as_far_as_it_goes(compiled):
    run(*compiled("funnel"), "sample", "random", "seed=1")
    text, whole = Path("output.csv").read_text(), fit_in("output.csv")
    older = text.replace("= false", "= 0").replace("= true", "= 1")
    for changed in [text.replace("\n", "\r\n"), "\ufeff" + text, older]:
        Path("changed.csv").write_bytes(changed.encode())
        assert fit_in("changed.csv")["ess_bulk"] == whole["ess_bulk"]

    Path("cut.csv").write_text(text[: len(text) // 2])
    cut = fit_in("cut.csv")
    assert cut["state"] != "finished" and cut["chains"][0]["iterations"] == 1000 + len(rows_of("cut.csv")) - 1

    lines = lines_of("output.csv")
    for damaged, cause in [
        (lines[:500] + lines[501:], "999 rows"),
        ([*lines[:500], "1,2\n", *lines[501:]], "line 501"),
        (lines + lines, "another file begins"),
    ]:
        Path("damaged.csv").write_text("".join(damaged))
        assert re.search(f"damaged.csv.*{cause}", run("ppamltracer", "summary", "damaged.csv", code=1).stderr)


def test_thinning_hides_no_divergences_and_asks_for_no_fewer_draws(compiled):
    write_easy_data()
    program = [compiled("funnel")[0], "data", "file=easy.json", "random", "seed=1"]
    run(*program, "sample", "num_samples=4000", "thin=2")
    assert summary("output.csv")["findings"] == [] and fit_in("output.csv")["chains"][0]["gradients_per_draw"] > 1
    lines = lines_of("output.csv")
    lines[100:1000:4] = [re.sub(r"^((?:[^,]*,){5})0", r"\g<1>1", line) for line in lines[100:1000:4]]
    Path("output.csv").write_text("".join(lines))
    assert "diverge" in summary("output.csv")["findings"][0]["message"]

    for thin in [20, 40]:
        run(*program, "sample", "num_samples=2000", f"thin={thin}")
        assert int(re.search(r"num_samples=(\d+)", summary("output.csv")["findings"][0]["remedy"])[1]) > 2000


def chains_by_fit(*paths):
    return [len(fit["chains"]) for fit in json.loads(run("ppamltracer", "summary", "--json", *paths).stdout)["fits"]]


def test_files_are_one_fit_only_if_they_belong_together(compiled):
    def sample(folder, chain, seed, *more):
        words = ["data", "file=easy.json", f"id={chain}", "random", f"seed={seed}", "sample", "num_samples=100"]
        run(compiled("funnel")[0], *words, "output", f"file={chain}_{seed}.csv", *more, cwd=folder)

    for chain, folder in enumerate(["one", "other", "mixed"], 1):
        os.mkdir(folder)
        write_easy_data(folder)
        sample(folder, chain, 1, "diagnostic_file=momenta.csv")
    assert chains_by_fit("one", "other") == [1, 1] and chains_by_fit("one", "./one/1_1.csv") == [1]
    for chain, seed in [(3, 2), (4, 1), (4, 2)]:
        sample("mixed", chain, seed)
    assert chains_by_fit("mixed") == [2, 2]


def test_a_chain_that_was_cut_short_does_not_cut_the_others(compiled):
    run(*loop(compiled("funnel")))
    Path(CHAINS[3]).write_text("".join(lines_of(CHAINS[3])[:350]))
    assert fit_in(*CHAINS)["ess_bulk"] == fit_in(*CHAINS[:3])["ess_bulk"]
    Path(CHAINS[3]).write_text("".join(lines_of(CHAINS[3])[:20]))
    assert chains_by_fit(*CHAINS) == [3] and "out_4.csv" in summary(".").warnings("auto")


def test_report_and_compare_take_the_files(compiled):
    for side in ["before", "after"]:
        os.mkdir(side)
        run(*loop(compiled("funnel")), cwd=side)
    run("ppamltracer", "report", "before", "-o", "page.html")
    assert "sd_b" in Path("page.html").read_text()
    compared = run("ppamltracer", "compare", "before", "after")
    assert "warm-up" in compared.stdout and "both sides" not in compared.stdout + compared.stderr


def test_another_method_is_a_phase_and_no_fit(compiled):
    run(*AUTO, "--", *compiled("funnel"), "variational", "random", "seed=1")
    assert summary().calls == {"fit": 1} and summary()["fits"] == []
    assert "method variational" in summary("output.csv").warnings("auto")


def test_a_chain_shows_while_it_runs(compiled):
    command = [*AUTO, "-q", "--", *compiled("funnel"), "sample", "num_samples=100000000", "thin=100"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        seen = set()
        try:
            while len(seen) < 3:
                assert process.poll() is None
                time.sleep(0.1)
                printed = run("ppamltracer", "summary", "t", "--json", code=None).stdout
                seen |= {
                    it["iterations"] for fit in json.loads(printed or "{}").get("fits", []) for it in fit["chains"]
                }
        finally:
            process.send_signal(signal.SIGTERM)
    [fit] = summary()["fits"]
    assert fit["state"] != "finished" and fit["chains"][0]["iterations"] >= max(seen)


def test_a_program_that_is_not_known_is_named_with_what_is():
    assert re.search("true.*CmdStan", run(*AUTO, "--", "true").stderr, re.S)
