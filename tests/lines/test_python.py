"""`--auto=lines` in PyMC and NumPyro, against what taking a line's work away saves."""

import json
import os
import re
import sys
from pathlib import Path

import numpy
import pytest
from ppamltracer._auto.adapters._xla_text import Program
from ppamltracer._auto.rows import distinct_rows
from support import ROOT, run, summary

HERE = Path(__file__).parent
MODELS = ["gaussian_process", "scan", "ode", "mixture", "regression"]


def python():
    """On one core, as a chain among others has. Work that runs beside other work would save no time."""
    return ["taskset", "--cpu-list", max(os.sched_getaffinity(0)), os.environ["NEWEST_PYTHON"]]


def measured(*program, option="--auto=lines"):
    done = run("ppamltracer", "run", option, "--", *python(), *program, timeout=900)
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
    before, after = (float(run(*python(), it, name, "time", timeout=600).stdout) for it in [program, "without.py"])
    share = first["share"] + sum(line["share"] for line in model["lines"] if "# goes too" in line["source"])
    print(f"FIGURES {library} {name}: share {share:.2f}, saved {1 - after / before:.2f}, placed {placed:.2f}")
    assert share == pytest.approx(1 - after / before, abs=0.15)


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


def test_a_model_keeps_its_draws_and_its_output_and_gets_its_remedy():
    program = HERE / "repeated_rows.py"
    model, shown = measured(program)
    plain = run(*python(), program).stdout
    assert shown.startswith(plain) and shown.count("the model runs") == plain.count("the model runs")
    first = model["lines"][0]
    assert "obs=" in first["source"] or "chances[group]" in first["source"]
    [observed] = [line for line in model["lines"] if "obs=" in line["source"]]
    assert "The 100,000 rows of y are only 40 different ones" in observed["remedy"]
    assert (model["backend"], model["fit"], model["draws"]) == ("XLA", "fit 1", 10) and model["run_gradient_ns"] > 0
    assert first["source"][:40] in shown and not summary().warnings("auto")


@pytest.mark.slow
def test_lines_within_a_density_a_python_operation_and_an_earlier_cell():
    run(*python(), HERE / "own_functions.py", timeout=900)
    [model] = summary()["models"]
    print(model)
    shares = {line["source"].partition("# ")[2]: line["share"] for line in model["lines"]}
    assert shares["in Python"] > 0.2 and shares["in a density"] > 0.1
    assert sum(line["share"] for line in model["lines"] if line["line"]) > 0.9


@pytest.mark.slow
def test_bench_compares_lines_without_timing_their_measurement():
    program = HERE / "in_numpyro.py"
    Path("without.py").write_text(planted_in(program, "regression")[1])
    commands = [f"{python()[-1]} {it} regression sample" for it in [program, "without.py"]]
    bench = ["ppamltracer", "bench", "--auto=lines", "--runs=1", "--warmup=0", "--keep=runs", "--json"]
    lines = json.loads(run(*bench, *commands, timeout=900).stdout)["lines"]
    assert lines[0]["source"].startswith("mean = design @ slopes") and lines[0]["after_ns"] is None
    assert "models" not in summary("runs/before")


def test_copies_between_rows_and_columns_belong_to_the_call_that_needs_them():
    script = """
import jax, jax.numpy as jnp
density = lambda scale, distances: jnp.linalg.cholesky(jnp.exp(distances / scale)).sum()
print(jax.jit(jax.value_and_grad(density)).lower(1.0, jnp.eye(50)).compile().as_text())
"""
    program = Program(run(*python(), "-c", script).stdout)
    owners = [program.layout_owner(it) for it in program.instructions.values()]
    assert any(owners) and all("cholesky" in program.label_of(owner) for owner in owners if owner)
    copies_of_exp = [it for it in program.instructions.values() if it.opcode == "copy" and it.label.endswith("/exp")]
    assert copies_of_exp and all(map(program.layout_owner, copies_of_exp))


def test_rows_differ_if_any_of_their_columns_do():
    groups, times = numpy.arange(2000) % 10, numpy.arange(2000.0)
    assert distinct_rows(2000, [groups, numpy.full(2000, numpy.inf), 3.0, numpy.arange(7)]) == 10
    assert distinct_rows(2000, [numpy.column_stack([groups, times % 3])]) == 30
    assert distinct_rows(2000, [groups, times]) is None


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pymc", "numpyro"])
def test_rows_beside_a_change_point_are_not_called_equal(library):
    run("ppamltracer", "run", "--auto=lines", "--", *python(), HERE / "change_point.py", library, timeout=900)
    remedies = [[line["remedy"] for line in model["lines"] if line["remedy"]] for model in summary()["models"]]
    assert remedies[0] == [] and "2,000 rows of y are only 4 different" in remedies[1][0]


@pytest.mark.slow
def test_the_readmes_model_has_the_margin_that_is_shown():
    readme = (ROOT / "README.md").read_text()
    model, _ = measured(ROOT / re.search(r"run --auto=lines -- python (\S+)", readme)[1])
    first, second, *_ = model["lines"]
    assert "cholesky" in first["source"] and "kernel =" in second["source"]
    assert all(re.search(rf"% +{it['line']} +{re.escape(it['source'])}", readme) for it in [first, second])


@pytest.mark.slow
def test_a_cell_has_its_lines():
    cell = "%%ppamltracer --auto=lines\n" + (HERE / "repeated_rows.py").read_text()
    shell = "import IPython; shell = IPython.InteractiveShell.instance(); shell.run_cell('import ppamltracer')"
    run(sys.executable, "-c", f"{shell}; shell.run_cell({cell!r})", timeout=600)
    assert re.search(r"% +\d+ +logits = chances", run("ppamltracer", "annotate", "t").stdout)
