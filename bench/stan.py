"""Reading Stan's CSV files, beside CmdStan's own reader, and marking a call in R."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rows import Figures, Row, at_least, at_most, clean_environment

CHAINS = 4
DRAWS = 1000
#: With Stan's eight digits, the files have 1 GB.
COLUMNS = 22_500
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
CALLS_IN_R = """
library(ppamltracer, warn.conflicts = FALSE)
nanoseconds <- function(loop) 1e9 * system.time(loop(2e5))[["elapsed"]] / 2e5
with_tracer(base = "trace", function(tracer) {
  step <- phase(tracer, "step")
  marked <- function(count) for (i in seq_len(count)) with_phase(step, NULL)
  clocks <- function(count) for (i in seq_len(count)) { Sys.time(); Sys.time() }
  cat(apply(replicate(9, c(nanoseconds(marked), nanoseconds(clocks))), 1, median))
})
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


def seconds_and_megabytes(*command: str | Path) -> tuple[float, float]:
    timed = ["/usr/bin/time", "-f", "%e %M", *map(str, command)]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    seconds, kibibytes = map(float, done.stderr.split()[-2:])
    return seconds, kibibytes * 1024 / 1e6


def reading_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"wide_{chain}.csv") for chain in range(1, CHAINS + 1)]
        for chain, file in enumerate(files, 1):
            write_chain(file, chain)
        size = f"{sum(file.stat().st_size for file in files) / 1e9:.1f} GB"
        ours, megabytes = seconds_and_megabytes("ppamltracer", "summary", *files)
        theirs, _ = seconds_and_megabytes(Path(os.environ["CMDSTAN"], "bin", "stansummary"), *files)
    yield at_least(
        f"`summary` of {size} of Stan's CSV, in {ours:.1f} s", Figures(), theirs / ours, 3, "× as fast as `stansummary`"
    )
    yield at_most("Its peak memory", Figures(), megabytes, 300, " MB")


def call_in_r() -> Row:
    command = [os.environ["RSCRIPT"], "-e", CALLS_IN_R]
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, check=True).stdout
    marked, clocks = map(float, printed.split())
    return at_most("R's `with_phase`", Figures(wall_ns=marked), marked / clocks, 1, "× two `Sys.time()` calls")


def rows(_built: str, _rounds: int) -> Iterator[Row]:
    yield from reading_rows()
    yield call_in_r()
