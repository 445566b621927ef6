"""`--auto=lines` in PyMC and NumPyro, against what taking a line's work away saves."""

import json
import os
import re
from pathlib import Path

import pytest
from support import run, summary

HERE = Path(__file__).parent
MODELS = ["gaussian_process", "scan", "ode", "mixture", "regression"]


def python():
    return os.environ["NEWEST_PYTHON"]


def measured(*program, interpreter=None, option="--auto=lines"):
    done = run("ppamltracer", "run", option, "--", interpreter or python(), *program, timeout=900)
    print(done.stdout, done.stderr)
    [model] = summary()["models"]
    assert sum(line["share"] for line in model["lines"]) == pytest.approx(1)
    return model, done.stdout


def planted_in(program, model):
    """The planted line's number, and the program without its work."""
    lines = program.read_text().split("\n")
    start = lines.index(f"def {model}():")
    at = next(at for at in range(start, len(lines)) if "# planted" in lines[at])
    lines[at] = re.sub(r"\S.*# planted: ", "", lines[at])
    return at + 1, "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("library", ["pymc", "numpyro"])
def test_the_planted_line_comes_first_and_its_share_is_what_it_costs(library, name):
    program = HERE / f"in_{library}.py"
    number, without = planted_in(program, name)
    Path("without.py").write_text(without)
    model, _ = measured(program, name, "sample")
    first = model["lines"][0]
    placed = sum(line["share"] for line in model["lines"] if line["line"])
    assert (first["file"], first["line"]) == (str(program), number) and placed >= 0.9
    before, after = (float(run(python(), it, name, "time", timeout=600).stdout) for it in [program, "without.py"])
    print(f"FIGURES {library} {name}: share {first['share']:.2f}, saved {1 - after / before:.2f}, placed {placed:.2f}")
    assert first["share"] == pytest.approx(1 - after / before, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "backend"),
    [({"nuts_sampler": "numpyro"}, "XLA"), ({"nuts_sampler": "pymc", "backend": "c"}, "PyTensor's C back end")],
)
def test_pymc_is_measured_on_the_back_end_that_sampled(options, backend):
    program = HERE / "in_pymc.py"
    model, _ = measured(program, "gaussian_process", "sample", json.dumps(options))
    assert model["backend"] == backend and model["draws"] == 10
    assert model["lines"][0]["line"] == planted_in(program, "gaussian_process")[0]
