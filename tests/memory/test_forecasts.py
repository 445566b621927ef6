"""What fits store, against the growth that the kernel measures."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import TESTS, limited, run, summary

HERE = TESTS / "memory"
MB = 1_000_000
OTHERS = "pymc pymc-workers pymc-warm pymc-checked nutpie nutpie-warm numpyro-one numpyro-bar numpyro-vectorized"
OTHERS += " numpyro-scan cmdstanpy cmdstanpy-four"


def command(sampler, size):
    model = [shutil.copy(HERE / "stores.stan", ".")] if sampler.startswith("cmdstanpy") else []
    return [
        "ppamltracer",
        "run",
        "--auto",
        "--",
        os.environ["NEWEST_PYTHON"],
        HERE / "stores.py",
        sampler,
        size,
        *model,
    ]


@pytest.mark.parametrize(
    "sampler, size",
    [
        pytest.param("numpyro", 20_000, marks=pytest.mark.slow),
        *(pytest.param(it, size, marks=pytest.mark.slow) for it in OTHERS.split() for size in (15_000, 50_000)),
    ],
)
def test_the_forecast_is_near_the_growth_and_silent_for_a_fit_that_fits(sampler, size):
    done = run(*command(sampler, size), timeout=900)
    fit, grown = summary()["fits"][-1], int(re.search(r"grew (\d+)", done.stdout)[1])
    print(sampler, size, "forecast", fit["forecast_bytes"], "grew", grown)
    assert fit["forecast_bytes"] == pytest.approx(grown, rel=0.25)
    assert "memory is likely" not in done.stderr and "memory" not in [it["kind"] for it in summary()["findings"]]

    curve = fit["stores"][0]
    draws, number = (
        1000 if "one" in sampler else 4000 if "four" in sampler else 2000,
        4 if sampler.startswith("numpyro") else 8,
    )
    assert (curve["name"], curve["kind"], curve["bytes"]) == ("curve", "deterministic", size * draws * number)
    assert Path(curve["file"]).read_text().splitlines()[curve["line"] - 1].endswith("declares curve")


@pytest.mark.parametrize(
    "sampler", ["numpyro", *(pytest.param(it, marks=pytest.mark.slow) for it in ["pymc", "nutpie"])]
)
def test_a_fit_that_will_not_fit_is_told_at_its_start_and_explained_afterwards(sampler):
    done = run(*limited("-v 7000000", *command(sampler, 1_000_000)), code=None, timeout=900)
    assert done.returncode != 0 and done.stderr.count("memory is likely to run out") == 1
    finding = summary()["findings"][0]
    assert (finding["kind"], finding["parameters"], finding["fit"]) == ("memory", ["curve"], "fit 2")
    assert "ulimit -v" in finding["message"] and finding["remedy"].startswith("Do not")
    if sampler != "numpyro":
        run(
            *limited(
                "-v 7000000", *command(sampler, 1_000_000), re.search(r"var_names=(\[.*\])", finding["remedy"])[1]
            ),
            timeout=900,
        )
