"""CmdStanPy. Stan's files have totals, and no times at which things happened."""

from __future__ import annotations

import contextvars
import csv
import json
import re
import subprocess
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._native import StanOutput
from ..._source import Place
from .. import fits
from ..fits import BOTH, USUAL_NAMES, Run, fitting
from ..forecast import Forecast, Stored
from ..hooks import Call, around, guarded, on_load, timed

timed("compilation", "cmdstanpy", "CmdStanModel.__init__", "compile_stan_file")
timed("fit", "cmdstanpy", *(f"CmdStanModel.{it}" for it in ["optimize", "variational", "pathfinder", "laplace_sample"]))
timed("predictive sampling", "cmdstanpy", "CmdStanModel.generate_quantities")
timed("conversion", "cmdstanpy", *(f"CmdStanMCMC.{it}" for it in ["draws", "draws_pd", "draws_xr", "stan_variable"]))
timed("diagnostics", "cmdstanpy", "CmdStanMCMC.summary", "CmdStanMCMC.diagnose")

_ITERATION = re.compile(r"(?:Chain \[(\d+)\] )?Iteration:\s+(\d+)")


class _Chains:
    """Follows the files of one call of `sample`, whenever Stan's console shows progress."""

    def __init__(self, run: Run, runset: Any) -> None:
        self._source = _source.get()
        run.forecast = Forecast(run.session, "loading", "cmdstanpy", run.fit._native.began_ns())
        self.run, self.numbers = run, list(runset.chain_ids)
        self.lanes = [f"chain {number}" for number in self.numbers]
        settings = runset._args.method_args
        warm_up, draws = (1000 if it is None else it for it in [settings.iter_warmup, settings.iter_sampling])
        self.chains = run.fit.add_chains(self.lanes, warm_up=warm_up, draws=draws)
        self.outputs = [StanOutput(str(file), chain) for file, chain in zip(runset.csv_files, self.chains)]
        self._have_begun: set[int] = set()

    def take_line(self, process: int, pid: int, line: str) -> None:
        """A process that runs several chains names them in its lines."""
        if match := _ITERATION.match(line):
            place = self.numbers.index(int(match[1])) if match[1] else process
            if place not in self._have_begun:
                self._have_begun.add(place)
                self.chains[place].runs_in(pid)
                self.chains[place].start()
            # Stan prints an iteration's number before it makes it.
            self.outputs[place].catch_up(int(match[2]) - 1)
            self._foresee(self.outputs[place])
        elif "(Total)" in line:
            self.catch_up()

    def catch_up(self) -> None:
        for output in self.outputs:
            output.catch_up(0)
            self._foresee(output)

    def _foresee(self, output: StanOutput) -> None:
        if not self.run.forecast.variables:
            # CmdStanPy parses a chain's text while it still has the last one's, and it copies a variable on request.
            copies = max(2.2, 3.6 if len(self.outputs) == 1 else 1 + 3.9 / len(self.outputs))
            for variable in json.loads(output.stored(self._source, len(self.outputs))):
                self.run.forecast.add(Stored(**variable), copies)
            self.run.forecast.note()


#: Those of the call of `sample` that this thread is in, and the console of the program that it is about to start.
_sampled: contextvars.ContextVar[list[_Chains] | None] = contextvars.ContextVar("ppamltracer.stan", default=None)
_source: contextvars.ContextVar[str | None] = contextvars.ContextVar("ppamltracer.stan.source", default=None)
_on_line: contextvars.ContextVar[Any] = contextvars.ContextVar("ppamltracer.stan.console", default=None)


class _Console:
    """A program's output, of which we see each line that CmdStanPy reads."""

    def __init__(self, stream: Any, pid: int) -> None:
        self._stream, self._pid, self._on_line = stream, pid, _on_line.get()

    def readline(self) -> str:
        line: str = self._stream.readline()
        self._on_line(self._pid, line)
        return line

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Subprocess(types.ModuleType):
    """Stands in for the module `subprocess`, in CmdStanPy alone."""

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def Popen(self, *args: Any, **kwargs: Any) -> Any:
        process: Any = subprocess.Popen(*args, **kwargs)
        if _on_line.get() is not None and process.stdout is not None:
            process.stdout = _Console(process.stdout, process.pid)
        return process


@on_load("cmdstanpy.model")
def _see_the_console(module: Any) -> None:
    module.subprocess = _Subprocess("subprocess")


@around("cmdstanpy.stanfit.runset", "RunSet.__init__")
def _name_files(call: Call) -> Iterator[None]:
    yield
    if (sampled := _sampled.get()) == [] and (run := fits.current.get()) is not None:
        _following[id(call.args[0])] = chains = _Chains(run, call.args[0])
        sampled.append(chains)


#: By the id of their `RunSet`, since each program runs on a thread that knows nothing else.
_following: dict[int, _Chains] = {}


@around("cmdstanpy", "CmdStanModel._run_cmdstan")
def _run_program(call: Call) -> Iterator[None]:
    if (chains := _following.get(id(call.argument("runset")))) is None:
        return
    take_line, process = guarded(call.session, "cmdstanpy.csv_files", chains.take_line), call.argument("idx")
    token = _on_line.set(lambda pid, line: take_line(process, pid, line))
    try:
        yield
    finally:
        _on_line.reset(token)


def _blocks(file: str | None) -> dict[str, Place]:
    """Where each `profile` block of a model begins."""
    lines = Path(file).read_text(errors="replace").split("\n") if file else []
    found = ((re.search(r'\bprofile\s*\(\s*"([^"]*)"', line), number) for number, line in enumerate(lines, 1))
    return {match[1]: (str(file), number) for match, number in reversed(list(found)) if match}


@around("cmdstanpy", "CmdStanModel.sample")
def _sample(call: Call) -> Iterator[None]:
    blocks, sampled = _blocks(call.args[0].stan_file), list[_Chains]()
    if blocks:
        call.kwargs["save_profile"] = True
    with fitting(call, "cmdstanpy") as run:
        run.enter(USUAL_NAMES[BOTH])
        token = _sampled.set(sampled)
        _source.set(call.args[0].stan_file)
        try:
            yield
        finally:
            _sampled.reset(token)
            for key in [key for key, chains in list(_following.items()) if chains in sampled]:
                _following.pop(key).catch_up()
        with run.diagnosing():
            _add_totals(call, sampled[0], blocks)
            run.fit._native.add_stan_draws(sampled[0].outputs)


def _add_totals(call: Call, chains: _Chains, blocks: dict[str, Place]) -> None:
    add_total = call.session.link.connection.add_total
    # CmdStanPy 1 has them further in.
    files = call.result if hasattr(call.result, "csv_files") else call.result.runset
    profiles = [Path(file) for file in files.profile_files or () if file]
    for lane, file in zip(chains.lanes if len(profiles) == len(chains.lanes) else ["all chains"], profiles):
        for row in csv.DictReader(file.read_text(errors="replace").splitlines() if file.exists() else []):
            calls = int(row["autodiff_calls"]) + int(row["no_autodiff_calls"])
            add_total(row["name"], lane, calls, round(float(row["total_time"]) * 1e9), blocks.get(row["name"]))
    for lane, output in zip(chains.lanes, chains.outputs):
        for name, (iterations, seconds) in zip(USUAL_NAMES, output.stages()):
            add_total(name, lane, iterations, round(seconds * 1e9), None)
