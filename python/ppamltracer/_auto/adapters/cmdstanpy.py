"""CmdStanPy. Stan's files have totals, and no times at which things happened."""

from __future__ import annotations

import csv
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._native import monotonic_ns
from ..fits import BOTH, SAMPLING, USUAL_NAMES, WARM_UP, Fit, saving
from ..hooks import Call, around, guarded, timed
from ..session import Timed

timed("compilation", "cmdstanpy", "CmdStanModel.__init__", "compile_stan_file")
timed("fit", "cmdstanpy", *(f"CmdStanModel.{it}" for it in ["optimize", "variational", "pathfinder", "laplace_sample"]))
timed("predictive sampling", "cmdstanpy", "CmdStanModel.generate_quantities")
timed("conversion", "cmdstanpy", *(f"CmdStanMCMC.{it}" for it in ["draws", "draws_pd", "draws_xr", "stan_variable"]))
timed("diagnostics", "cmdstanpy", "CmdStanMCMC.summary", "CmdStanMCMC.diagnose")

Place = tuple[str, int]


def _blocks(file: str | None) -> dict[str, Place]:
    """Where each `profile` block of a model begins."""
    lines = Path(file).read_text(errors="replace").split("\n") if file else []
    found = ((re.search(r'\bprofile\s*\(\s*"([^"]*)"', line), number) for number, line in enumerate(lines, 1))
    return {match[1]: (str(file), number) for match, number in reversed(list(found)) if match}


@around("cmdstanpy", "CmdStanModel.sample")
def _sample(call: Call) -> Iterator[None]:
    session, blocks = call.session, _blocks(call.args[0].stan_file)
    if blocks:
        call.kwargs["save_profile"] = True
    with Timed(USUAL_NAMES[BOTH]):
        yield
    fit, result = Fit(session), call.result
    fit.end_ns = monotonic_ns()
    # CmdStanPy 1 has them further in.
    files = result if hasattr(result, "csv_files") else result.runset
    lanes = [f"chain {number}" for number in result.chain_ids]
    profiles = [Path(file) for file in files.profile_files or () if file]
    for lane, file in zip(lanes if len(profiles) == len(lanes) else ["all chains"], profiles):
        if file.exists():
            session.send({"totals": _profile_totals(file, lane, blocks)})
    # The program may move or overwrite them before its end.
    with saving(sum(Path(file).stat().st_size for file in files.csv_files)):
        copies = [shutil.copyfile(file, session.new_file(".csv")) for file in files.csv_files]
    kept = result.num_draws_sampling
    session.afterwards(lambda: guarded(session, "cmdstanpy.csv_files", _report)(fit, dict(zip(lanes, copies)), kept))


def _profile_totals(file: Path, lane: str, blocks: dict[str, Place]) -> list[dict[str, Any]]:
    return [
        {
            "name": row["name"],
            "lane": lane,
            "calls": int(row["autodiff_calls"]) + int(row["no_autodiff_calls"]),
            "ns": round(float(row["total_time"]) * 1e9),
            "place": blocks.get(row["name"]),
        }
        for row in csv.DictReader(file.read_text(errors="replace").splitlines())
    ]


def _report(fit: Fit, files: dict[str, str], kept: int) -> None:
    import numpy
    import pandas

    chains = []
    for lane, file in files.items():
        with open(file, errors="replace") as lines:
            comments = "".join(line for line in lines if line.startswith("#"))
        settings = dict(re.findall(r"(\w+) = (\d+)", comments))
        for stage, label, setting in [(WARM_UP, "Warm-up", "num_warmup"), (SAMPLING, "Sampling", "num_samples")]:
            [seconds] = map(float, re.findall(rf"(\S+) seconds \({label}\)", comments))
            fit.seconds[stage] += seconds
            total = {
                "name": USUAL_NAMES[stage],
                "lane": lane,
                "calls": int(settings[setting]),
                "ns": round(seconds * 1e9),
            }
            fit.session.send({"totals": [total]})
        table = pandas.read_csv(file, comment="#")
        Path(file).unlink()
        stages = {WARM_UP: table[: len(table) - kept], SAMPLING: table[len(table) - kept :]}
        # Thinning drops the counts with the draws.
        for stage, rows in stages.items() if "n_leapfrog__" in table and settings["thin"] == "1" else ():
            if len(rows):
                fit.count_gradients(stage, rows["n_leapfrog__"].sum())
        if "divergent__" in table:
            fit.count_divergences(stages[SAMPLING]["divergent__"].sum())
        chains.append(stages[SAMPLING][[name for name in table if not name.endswith("__")]].to_numpy(dtype=float))
    fit.draws = [numpy.stack(chains)]
    fit.report()
