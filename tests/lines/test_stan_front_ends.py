"""`--auto=lines` for Stan, from each of its front ends."""

import os
import time
from pathlib import Path

import pytest
from support import run, summary
from test_stan import MODELS, own_cache, write_data  # noqa: F401

pytestmark = pytest.mark.slow

IN_R = {
    "cmdstanr": 'cmdstanr::cmdstan_model("m.stan")$sample("data.json", chains = 1, max_treedepth = 3, refresh = 0)',
    "rstan": 'rstan::stan("m.stan", data = jsonlite::fromJSON("data.json"), chains = 1, iter = 100, pars = "tau")',
}
FORMULA = """
d <- as.data.frame(jsonlite::fromJSON("data.json")[c("x", "y", "g")])
fit <- {}(y ~ x + (1 + x | g), d, chains = 1, iter = 100, refresh = 0{})
"""


@pytest.fixture(autouse=True)
def model_and_data():
    Path("m.stan").write_text("\n\n" + (MODELS / "correlated_groups.stan").read_text())
    write_data()


def in_r(code, *command):
    rscript = Path(os.environ["RSCRIPT_WITH_STAN"])
    Path("Makevars").write_text("CPPFLAGS += -DTBB_INTERFACE_NEW\nCXX17FLAGS = -O1 -w\n")
    Path("fit.R").write_text(code)
    settings = {"PATH": f"{rscript.parent}:{os.environ['PATH']}", "R_MAKEVARS_USER": Path("Makevars").absolute()}
    done = run(*command, rscript, "fit.R", timeout=1800, **settings)
    print(done.stdout[-3000:], done.stderr[-2000:])
    return done.stdout


def assert_the_two_dear_lines_are_first():
    [model] = summary()["models"]
    places = {(line["file"], line["line"]) for line in model["lines"][:2]}
    assert places == {(str(Path("m.stan").absolute()), number) for number in [13, 14]} and model["draws"] >= 10


def test_cmdstanpy_with_data_that_it_removes_and_a_cached_program():
    Path("fit.py").write_text(
        "import cmdstanpy, json\n"
        "model = cmdstanpy.CmdStanModel(stan_file='m.stan')\n"
        "model.sample(json.load(open('data.json')), chains=2, iter_warmup=50, iter_sampling=50, sig_figs=4)\n"
    )
    command = ["ppamltracer", "run", "--auto=lines", "--", os.environ["NEWEST_PYTHON"], "fit.py"]
    run(*command, timeout=900)
    assert_the_two_dear_lines_are_first()
    began_ns, compiled_ns = time.time_ns(), Path("m").stat().st_mtime_ns
    # Without a compiler, only the cache can serve the second run.
    run(*command, timeout=900, MAKEFLAGS="CXX=false")
    assert_the_two_dear_lines_are_first()
    assert Path("m").stat().st_mtime_ns == compiled_ns < began_ns


@pytest.mark.parametrize("front_end", IN_R)
def test_a_model_in_a_file_from_a_block_of_r(front_end):
    printed = in_r(
        f'profile <- ppamltracer::auto({{ {IN_R[front_end]} }}, "t", lines = TRUE)\ncat("LINE", profile$lines$line[1])'
    )
    assert_the_two_dear_lines_are_first()
    assert printed.endswith(("LINE 13", "LINE 14"))


@pytest.mark.parametrize("backend", ["cmdstanr", "rstan"])
def test_brms_gives_the_generated_line_and_its_term(backend):
    in_r(FORMULA.format("brms::brm", f', backend = "{backend}"'), "ppamltracer", "run", "--auto=lines", "--")
    [model] = summary()["models"]
    first = model["lines"][0]
    assert (first["file"], first["term"]) == ("brms.stan", "(1 + x | g)") and first["source"].startswith("mu[n] +=")
    assert first["source"] in run("ppamltracer", "annotate", "t").stdout


def test_rstanarm_gives_its_own_lines():
    in_r(FORMULA.format("rstanarm::stan_glmer", ""), "ppamltracer", "run", "--auto=lines", "--")
    [model] = summary()["models"]
    assert model["lines"][0]["file"] == "rstanarm.stan" and "eta" in model["lines"][0]["source"]
