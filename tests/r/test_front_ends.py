"""`run --auto` on scripts that do not know of us, with Stan's real front ends."""

import json
import os
import time
from pathlib import Path

import pytest
from support import ROOT, TESTS, run, summary

pytestmark = pytest.mark.slow
AUTO = ["ppamltracer", "run", "--auto", "-q", "--"]
FITS = TESTS / "r" / "fits.R"


@pytest.fixture
def rscript(monkeypatch, tmp_path):
    """rstan compiles with the compilers that lie beside this R, against its newer TBB."""
    rscript = Path(os.environ["RSCRIPT_WITH_STAN"])
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{rscript.parent}")
    (tmp_path / "Makevars").write_text("CPPFLAGS += -DTBB_INTERFACE_NEW\nCXX17FLAGS = -O1 -w\n")
    monkeypatch.setenv("R_MAKEVARS_USER", str(tmp_path / "Makevars"))
    return rscript


def facts():
    return json.loads(Path("facts.json").read_text())


def misfits():
    return [it["message"] for it in summary()["warnings"] if "does not fit" in it["message"]]


@pytest.mark.parametrize(
    "way", ["rstanarm", "rstanarm forked", "rstanarm sockets", "cmdstanr", "rstan", "brms cmdstanr", "brms rstan"]
)
def test_a_fit_has_stans_figures_and_the_same_draws(rscript, way):
    command, typed = [rscript, FITS, *way.split()], None
    if "sockets" in way:
        # rstan starts such workers for an interactive R that has no terminal, as under RStudio.
        command = [rscript.with_name("R"), "--interactive", "--no-save", "--args", *way.split()]
        typed = f'source("{FITS}")\nquit()\n'.encode()
    began = time.perf_counter()
    run(*AUTO, *command, stdin=typed, timeout=900)
    seconds, theirs, result = time.perf_counter() - began, facts(), summary()
    run(*command, stdin=typed, timeout=900)
    assert theirs["draws"] == facts()["draws"] and not misfits()

    [fit] = result["fits"]
    assert fit["library"] == way.split()[0]
    # Where R keeps the source, the line is the first of the statement.
    called = "fit <- " if typed else fit["library"].replace("cmdstanr", "$sample")
    assert called in FITS.read_text().split("\n")[fit["line"] - 1]
    [worst] = [it for it in theirs["figures"] if it["ess_bulk"] == pytest.approx(fit["ess_bulk"], rel=1e-3)]
    assert any(it["rhat"] == pytest.approx(fit["r_hat"], rel=1e-5) for it in theirs["figures"])
    assert fit["divergences"] == theirs["divergences"]
    # Only rstan keeps its warm-up, and so its count of gradients.
    assert fit["gradients"] == theirs["gradients"] or (fit["gradients"] > theirs["gradients"] and "cmdstanr" not in way)
    ours = sum(result.phase(name)["total_ns"] for name in ["warm-up", "sampling"]) / 1e9
    assert ours == pytest.approx(theirs["seconds"], rel=0.05)
    covered = sum(stage["ns"] for stage in result["stages"] if stage["name"] != "the rest") / 1e9
    print(f"{way}: the stages cover {covered / seconds:.1%} of {seconds:.1f} s", worst, result["stages"])


@pytest.mark.parametrize("kind", ["funnel", "correlation"])
def test_the_gallery_gets_its_findings_in_brms_live_and_from_the_files(rscript, kind):
    model = ROOT / "examples" / "gallery" / f"{kind}_brms.R"
    Path(".Rprofile").write_text('options(brms.backend = "cmdstanr", cmdstanr_output_dir = ".")\n')
    run(*AUTO, rscript, model, timeout=900)
    finding = summary()["findings"][0]
    assert (finding["kind"], finding["file"]) == (kind, str(model)) and not misfits()
    os.mkdir("files")
    for file in Path().glob("*.csv"):
        file.rename("files" / file)
    assert summary("files")["findings"][0]["kind"] == kind
    run(*AUTO, rscript, model, "mended", timeout=900)
    assert kind not in [finding["kind"] for finding in summary()["findings"]]


def test_a_knitted_document_has_its_fit_on_its_line(rscript):
    chunk = "fit <- rstanarm::stan_glm(mpg ~ wt, data = mtcars, refresh = 0)"
    Path("paper.Rmd").write_text(f"# Title\n\n```{{r}}\nx <- 1\n{chunk}\n```\n")
    run(*AUTO, rscript, "-e", 'knitr::knit("paper.Rmd")', timeout=600)
    [fit] = summary()["fits"]
    assert (Path(fit["file"]).name, fit["line"]) == ("paper.Rmd", 5)


def test_a_block_prints_the_answer_and_returns_data_frames(rscript):
    code = """
        profile <- ppamltracer::auto(fit <- rstanarm::stan_glm(mpg ~ wt, data = mtcars, iter = 60, refresh = 0))
        stopifnot(nrow(profile$fits) == 1, profile$findings$kind[1] == "not_converged", inherits(fit, "stanreg"))
    """
    Path("block.R").write_text(code)
    assert "has not converged" in run(rscript, "block.R", timeout=600).stdout


TREND = """
set.seed(1)
d <- data.frame(year = sample(2000:2020, 200, TRUE), site = factor(sample(8, 200, TRUE)), height = rnorm(200, 170, 10))
d$y <- 0.3 * (d$year - 2010) - 0.02 * (d$year - 2010)^2 + 0.05 * d$height + rnorm(8, 0, 0.5)[d$site] + rnorm(200)
"""
SQUARE = "y ~ year + I(year^2) + height"


def findings_of(rscript, call):
    Path("model.R").write_text(f"{TREND}fit <- {call}, data = d, chains = 2, seed = 1, refresh = 0)")
    run(*AUTO, rscript, "model.R", timeout=900)
    print(run("ppamltracer", "summary", "t").stdout)
    return {finding["kind"]: finding for finding in summary()["findings"]}


@pytest.mark.parametrize(
    ("slow", "mended"),
    [
        (f"rstanarm::stan_glm({SQUARE}", f"rstanarm::stan_glm({SQUARE}, QR = TRUE"),
        (
            f"brms::brm({SQUARE}, backend = 'cmdstanr', iter = 1000",
            f"brms::brm(brms::bf({SQUARE}, decomp = 'QR'), backend = 'cmdstanr', iter = 1000",
        ),
    ],
    ids=["rstanarm", "brms"],
)
def test_a_year_and_its_square_are_named_and_the_remedy_works(rscript, slow, mended):
    finding = findings_of(rscript, slow)["correlation"]
    assert "year" in finding["message"] and "QR" in finding["remedy"]
    assert not {"correlation", "not_converged"} & set(findings_of(rscript, mended))


def test_the_intercept_that_rstanarm_computes_is_on_no_ridge(rscript):
    assert "correlation" not in findings_of(rscript, "rstanarm::stan_glmer(y ~ height + (1 | site), iter = 200")
