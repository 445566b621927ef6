"""`with ppamltracer.auto():` and the cell magic."""

from __future__ import annotations

import argparse
import ast
import builtins
import os
import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _native
from ..profile import Profile
from . import PARENT, session, start

if TYPE_CHECKING:
    from typing_extensions import Self

    from .._text import Path


def _has_workers() -> bool:
    processes, servers = (sys.modules.get(f"multiprocessing.{name}") for name in ["process", "forkserver"])
    has_server = servers is not None and servers._forkserver._forkserver_pid is not None
    return has_server or (processes is not None and bool(processes.active_children()))


class Auto:
    """What `ppamltracer.auto` returns."""

    #: The figures, once the block has ended. It stays `None` if tracing is turned off.
    profile: Profile | None = None

    def __init__(self, base: Path | None, functions: bool | str | Sequence[str], measures: str | None) -> None:
        self._given, self._measures = base, measures
        if isinstance(functions, bool):
            self._patterns: list[str] | None = [] if functions else None
        else:
            self._patterns = [functions] if isinstance(functions, str) else list(functions)

    def __enter__(self) -> Self:
        self._session = self._run = None
        # Under `run --auto`, or in another block, all this is being recorded already.
        if session.current is not None:
            return self
        base = os.fsdecode(self._given or os.environ.get("PPAMLTRACER_TRACE_BASE") or "trace")
        self._run = _native.AutoRun(base, not self._given, self._measures, self._patterns)
        # Workers that the block starts find it all here.
        variables = dict(self._run.variables)
        self._environment = {name: os.environ.pop(name, None) for name in [*variables, PARENT]}
        os.environ.update(variables)
        try:
            self._session = start(until_exit=False)
        except BaseException:
            self._restore_environment()
            raise
        if self._session is not None and self._run.notice is not None:
            self._session.remark(self._run.notice)
        if self._session is not None and _has_workers():
            self._session.remark(
                "workers, or a fork server, were started before this block, and their calls are not in its trace"
            )
        return self

    def _restore_environment(self) -> None:
        for name, value in self._environment.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    def __exit__(self, *exception: object) -> None:
        recording = self._session or session.current
        base = recording.link.trace[0] if recording and recording.link.trace else None
        if self._run is not None:
            self._restore_environment()
            if self._session is not None:
                self._session.stop()
            self._run.finish(base)
        if base is not None:
            self.profile = Profile(base)
            if hasattr(builtins, "get_ipython"):
                from IPython.display import display

                display(self.profile)


def cell_magic(line: str, cell: str) -> object:
    """%%ppamltracer [-o BASE] [--auto=lines] [--functions [PATTERN]]: traces the cell, and shows its page."""
    parser = argparse.ArgumentParser("%%ppamltracer")
    parser.add_argument("-o", "--output", metavar="BASE")
    parser.add_argument("--auto", nargs="?", choices=["lines", "variables"])
    parser.add_argument("--functions", nargs="?", action="append", const="", metavar="PATTERN")
    options = parser.parse_args(shlex.split(line))
    shell: Any = vars(builtins)["get_ipython"]()
    source = shell.transform_cell(cell)
    file, tree = shell.compile.cache(source), shell.compile.ast_parse(source)
    has_value = bool(tree.body) and isinstance(tree.body[-1], ast.Expr)
    last = shell.compile(ast.Expression(tree.body.pop().value), file, "eval") if has_value else "None"
    statements = shell.compile(tree, file, "exec")
    with Auto(options.output, options.functions or False, options.auto):
        exec(statements, shell.user_global_ns, shell.user_ns)
        return eval(last, shell.user_global_ns, shell.user_ns)
