"""CmdStanPy. The command follows Stan's files, and only needs to be told which are one fit's, and whose."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..._source import own_line
from ..hooks import Call, around, guarded, timed
from ..timed import Timed

timed("compilation", "cmdstanpy", "CmdStanModel.__init__", "compile_stan_file")
timed("fit", "cmdstanpy", *(f"CmdStanModel.{it}" for it in ["optimize", "variational", "pathfinder", "laplace_sample"]))
timed("predictive sampling", "cmdstanpy", "CmdStanModel.generate_quantities")
timed("conversion", "cmdstanpy", *(f"CmdStanMCMC.{it}" for it in ["draws", "draws_pd", "draws_xr", "stan_variable"]))
timed("diagnostics", "cmdstanpy", "CmdStanMCMC.summary", "CmdStanMCMC.diagnose")

#: Measured, in sizes of one chain's draws. CmdStanPy parses a chain's text while it still has the last one's.
_PARSING_ONE_CHAIN, _PARSING_LATER_CHAINS = 2.6, 3.9
#: In sizes of all draws, once the program has asked for a variable.
_WITH_A_VARIABLES_COPY = 2.2

#: The key of the fit that this thread is in, and its model.
_sampling: ContextVar[tuple[str, Any] | None] = ContextVar("ppamltracer.stan", default=None)
_numbers = itertools.count()


@around("cmdstanpy", "CmdStanModel.sample")
def _sample(call: Call) -> Iterator[None]:
    source = call.args[0].stan_file
    # Otherwise the chains would write their totals over each other's.
    if source and re.search(r"\bprofile\s*\(", Path(source).read_text(errors="replace")):
        call.kwargs.setdefault("save_profile", True)
    key = f"{os.getpid()}-{next(_numbers)}"
    token = _sampling.set((key, call.args[0]))
    try:
        with Timed("waiting for the chains"):
            yield
    finally:
        _sampling.reset(token)
        call.session.tell_command("fit_end", key=key, failed=1 if call.has_failed else None)


@around("cmdstanpy.stanfit.runset", "RunSet.__init__")
def _name_files(call: Call) -> Iterator[None]:
    yield
    if (sampling := _sampling.get()) is None:
        return
    files, place = [os.path.abspath(file) for file in call.args[0].csv_files], own_line()
    call.session.lines.keep_source(place)
    parsing = _PARSING_ONE_CHAIN if len(files) == 1 else _PARSING_LATER_CHAINS
    copies = max(_WITH_A_VARIABLES_COPY, 1 + parsing / len(files))
    for_lines = call.session.measures and guarded(call.session, "cmdstanpy.lines", _for_lines)(call, sampling[1])
    call.session.tell_command(
        "fit",
        key=sampling[0],
        library="cmdstanpy",
        pid=os.getpid(),
        file=place and place[0],
        line=place and place[1],
        source=sampling[1].stan_file,
        folder=os.getcwd(),
        outputs="\n".join(files),
        copies=copies,
        **(for_lines or {}),
    )


def _for_lines(call: Call, model: Any) -> dict[str, str]:
    """CmdStanPy removes the file of the data that it was given as soon as the chains have ended."""
    import shutil
    import tempfile

    import cmdstanpy

    folder, data = tempfile.mkdtemp(dir=call.session.folder), call.argument("args").data
    if data:
        shutil.copyfile(data, os.path.join(folder, "data"))
    return {"measure": "1", "files": folder, "program": model.exe_file, "cmdstan": cmdstanpy.cmdstan_path()}
