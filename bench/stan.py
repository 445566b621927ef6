"""Reading Stan's CSV files, beside CmdStan's own reader, and measuring a long model's lines."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from commands import run, seconds, seconds_and_megabytes
from rows import Row

LINES = 2000
CHAINS = 4
DRAWS = 1000
#: With Stan's eight digits, the files have 250 MB.
COLUMNS = 5_600
STATISTICS = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__"
COMMENTS = """\
# stan_version_major = 2
# stan_version_minor = 39
# stan_version_patch = 0
# model = wide_model
# method = sample (Default)
#   sample
#     num_samples = {draws}
#     num_warmup = 1000 (Default)
#     save_warmup = false (Default)
#     thin = 1 (Default)
#     algorithm = hmc (Default)
#       hmc
#         engine = nuts (Default)
#           nuts
#             max_depth = 10 (Default)
# id = {chain}
"""
TIMES = """\
#  Elapsed Time: 10 seconds (Warm-up)
#                10 seconds (Sampling)
#                20 seconds (Total)
"""


def write_chain(file: Path, chain: int) -> None:
    random = np.random.default_rng(chain)
    with file.open("w") as text:
        text.write(COMMENTS.format(draws=DRAWS, chain=chain))
        text.write(",".join([STATISTICS, *(f"x.{column + 1}" for column in range(COLUMNS))]) + "\n")
        text.write("# Adaptation terminated\n# Step size = 0.1\n# Diagonal elements of inverse mass matrix:\n# 1\n")
        for _ in range(DRAWS):
            statistics = [random.normal(), 0.9, 0.1, 5, 31, 0, random.normal()]
            np.savetxt(text, [[*statistics, *random.normal(size=COLUMNS)]], fmt="%.8g", delimiter=",")
        text.write(TIMES)


def reading_row() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"wide_{chain}.csv") for chain in range(1, CHAINS + 1)]
        for chain, file in enumerate(files, 1):
            write_chain(file, chain)
        size = sum(file.stat().st_size for file in files) / 1e6
        ours, megabytes = seconds_and_megabytes(folder, "ppamltracer", "summary", *files)
        theirs = seconds(folder, Path(os.environ["CMDSTAN"], "bin", "stansummary"), *files)
    rivals = {"`stansummary`": [theirs]}
    return Row(f"`summary` of {size:.0f} MB of CSV files", [ours], "s", rivals, f"we need {megabytes:.0f} MB")


def long_model() -> str:
    """Its lines are all in one block, which is hardest for the C++ compiler."""
    steps = (f"  x = x * 0.{line + 1} + a;" for line in range(LINES - 5))
    return "\n".join(["parameters { real a; }", "model {", "  real x = a;", *steps, "  x ~ normal(0, 10);", "}"])


def lines_row() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "long.stan").write_text(long_model())
        compiling = seconds(folder, "make", "-C", os.environ["CMDSTAN"], Path(folder, "long"))
        run_with_lines = ["env", f"XDG_CACHE_HOME={folder}", "ppamltracer", "run", "--auto=lines", "--"]
        command = [*run_with_lines, "./long", "sample", "num_warmup=20", "num_samples=20"]
        first, again = seconds(folder, *command), seconds(folder, *command)
        [model] = json.loads(run(folder, "ppamltracer", "summary", "--json", "trace"))["models"]
    assert len(model["lines"]) > LINES / 2, "most lines should have been seen"
    note = f"compiling it takes {compiling:.0f} s; measuring it again takes {again:.1f} s"
    row = Row(f"`--auto=lines` on a model of {LINES:,} lines", [first], "s", note=note)
    return row.at_most(2, ("its compilation", [compiling]))


def rows(_built: str, _rounds: int) -> list[Row]:
    return [reading_row(), lines_row()]
