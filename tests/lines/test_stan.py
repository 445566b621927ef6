"""`--auto=lines` in Stan, against Stan's own `profile` blocks.

A comment `// block NAME` marks the lines that a copy puts in a block, and `// in NAME` those that it calls.
"""

import collections
import csv
import itertools
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from support import run, summary

MODELS = Path(__file__).parent / "stan"
NAMES = sorted(file.stem for file in MODELS.glob("*.stan") if file.stem != "included")
SHORT_RUN = ["sample", "num_warmup=100", "num_samples=1000", "algorithm=hmc", "engine=nuts", "max_depth=4"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write_data(rows=3000, groups=20, times=50):
    rng = random.Random(0)
    data = {"N": rows, "J": groups, "M": times, "t": [time / 2 for time in range(times)]}
    data |= {name: [rng.gauss(0, 1) for _ in range(rows)] for name in "xy"}
    data |= {"g": [rng.randint(1, groups) for _ in range(rows)], "k": [rng.randint(0, 1) for _ in range(rows)]}
    data["X"] = [[rng.gauss(0, 1) for _ in range(groups)] for _ in range(rows)]
    Path("data.json").write_text(json.dumps(data))


def block_of(line, words="block|in"):
    found = re.search(rf"// (?:{words}) (\w+)", line)
    return found and found[1]


def with_blocks(text):
    groups = itertools.groupby(text.split("\n"), lambda line: block_of(line, "block"))
    return "\n".join(
        f'profile("{name}") {{\n' + "\n".join(lines) + "\n}" if name else "\n".join(lines) for name, lines in groups
    )


def compile_with_blocks(name):
    """The program has the blocks, and the source beside it has not. Both give the same draws."""
    shutil.copy(MODELS / "included.stan", ".")
    text, source = (MODELS / f"{name}.stan").read_text(), Path(f"{name}.stan")
    source.write_text(with_blocks(text))
    make = ["make", "-C", os.environ["CMDSTAN"], f"STANCFLAGS=--include-paths={Path.cwd()}", Path.cwd() / name]
    run(*make, timeout=900)
    source.write_text(text)
    write_data()


def measure(name):
    command = [f"./{name}", *SHORT_RUN, "data", "file=data.json", "random", "seed=1"]
    done = run("ppamltracer", "run", "--auto=lines", "--", *command, timeout=900)
    print(done.stdout[done.stdout.find("A gradient of") :], done.stderr)
    [model] = summary()["models"]
    return model


def as_shares(times):
    return {name: time / sum(times.values()) for name, time in times.items()}


def blocks_shares():
    with open("profile.csv") as file:
        return as_shares({row["name"]: float(row["total_time"]) for row in csv.DictReader(file)})


def our_shares(model):
    times = collections.Counter()
    for line in model["lines"]:
        times[block_of(line["source"])] += line["share"]
    assert sum(times.values()) == pytest.approx(1) and times.pop(None, 0) < 0.1
    return as_shares(times)


def line_with(lines, text):
    [line] = [line for line in lines if text in line["source"]]
    return line


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_shares_agree_with_profile_blocks(name):
    compile_with_blocks(name)
    model = measure(name)
    ours, theirs = our_shares(model), blocks_shares()
    gap = max(abs(ours.get(block, 0) - share) for block, share in theirs.items())
    print(f"FIGURES {name}: gap {gap:.3f}, of the run's {model['gradient_ns'] / model['run_gradient_ns']:.2f}", theirs)
    assert gap <= 0.05
    lines = model["lines"]
    if name == "loop_and_process":
        assert line_with(lines, "m[n] =")["remedy"].endswith("\nm = a[g] + b * x;")
        assert line_with(lines, "L =")["operations"] == ["cholesky_decompose"]
    if name == "regression":
        saving, loading = model["generated_quantities"][0], line_with(model["transformed_data"], "crossprod")
        assert "log_lik[n]" in saving["source"] and saving["run_ns"] == pytest.approx(
            1000 * saving["each_ns"], rel=0.01
        )
        assert loading["run_ns"] == loading["each_ns"] > 0
    if name == "reduce_sum":
        assert line_with(lines, "bernoulli_logit_lpmf")["share"] > 0.3 and line_with(lines, "eta =")["reverse_ns"] > 0
    if name == "including":
        assert line_with(lines, "return exp")["file"] == str(Path("included.stan").absolute())
    if name == "repeated_rows":
        assert "3,000 rows of k are only 40 different ones" in line_with(lines, "k[n] ~")["remedy"]


@pytest.mark.slow
def test_stancs_short_flags_and_relative_paths_are_followed():
    folder = Path("parts - shared").absolute()
    folder.mkdir()
    shutil.copy(MODELS / "included.stan", folder)
    shutil.copy(MODELS / "including.stan", ".")
    flags = f"STANCFLAGS=-I '{os.path.relpath(folder, os.environ['CMDSTAN'])}' -fsoa --O1"
    run("make", "-C", os.environ["CMDSTAN"], flags, Path.cwd() / "including", timeout=900)
    write_data()
    assert Path(line_with(measure("including")["lines"], "return exp")["file"]).samefile(folder / "included.stan")
