"""Each slow model of the gallery gets its finding first, its mended form does not, and `bench` confirms the gain."""

import json
import os
import re
import shlex

import pytest
from support import ROOT, run, summary

GALLERY = sorted((ROOT / "examples" / "gallery").glob("*.py"))
#: These remedies save time outside the sampler, or beside it. The others give more effective samples in its time.
BY_WHOLE_TIME = ["startup", "recompilation", "idle_cores", "after_sampling"]


def kind_of(model):
    return model.stem.rpartition("_")[0]


def test_every_kind_has_a_model():
    kinds = re.search(r"possible values: (.*)\]", run("ppamltracer", "run", "--fail-on", "?", "true", code=2).stderr)[1]
    assert {kind_of(model) for model in GALLERY} == set(kinds.split(", "))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [model for model in GALLERY if kind_of(model) != "memory"], ids=lambda model: model.stem
)
def test_the_remedy_works(model):
    kind, slow = kind_of(model), shlex.join([os.environ["NEWEST_PYTHON"], str(model)])
    measure = [] if kind in BY_WHOLE_TIME else ["--per", "ess_bulk"]
    # A funnel's effective samples vary a hundredfold from seed to seed.
    runs = 10 if kind == "funnel" else 5
    options = ["--auto", "--runs", runs, "--warmup", int(kind == "startup"), "--keep", "runs", "--json", *measure]
    study = json.loads(run("ppamltracer", "bench", *options, slow, f"{slow} mended", timeout=1800).stdout)
    for number in range(1, runs + 1):
        before, after = (summary(f"runs/{side}/run-{number:03}")["findings"] for side in ["before", "after"])
        assert before[0]["kind"] == kind and before[0]["file"] == str(model)
        assert kind not in [finding["kind"] for finding in after]
    print(model.stem, *study["answer"])
    assert study["wall" if kind in BY_WHOLE_TIME else "sampler"]["verdict"] == "faster"
    assert re.search(rf"went away: [^.]*{kind}", " ".join(study["answer"]))


@pytest.mark.slow
def test_the_model_that_runs_out_of_memory_passes_once_mended():
    model = ROOT / "examples" / "gallery" / "memory_pymc.py"
    command = ["ppamltracer", "run", "--auto", "--", os.environ["NEWEST_PYTHON"], model]
    died = run(*command, code=1, timeout=600)
    assert died.stderr.count("memory is likely to run out") == 1
    finding = summary()["findings"][0]
    assert (finding["kind"], finding["parameters"], finding["line"]) == ("memory", ["y"], 17)
    assert 'in "log-likelihood"' in finding["message"] and "6.4 GB" in finding["message"]
    assert 2 <= int(re.search(r"slice\(None, None, (\d+)\)", finding["remedy"])[1]) <= 10

    assert "memory is likely" not in run(*command, "mended", timeout=600).stderr
    assert "memory" not in [finding["kind"] for finding in summary()["findings"]]
