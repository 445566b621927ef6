"""PyTensor, and Numba, which compiles for it at a function's first call."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from typing import Any

from ..._native import monotonic_ns
from ..._source import own_line
from .. import fits
from .. import session as sessions
from ..hooks import Call, around, on_load
from ..timed import Timed, compiling_ns

#: The classes of the operations that Numba could not compile, and calls back into Python for.
in_object_mode: set[type] = set()


class _Numba(threading.local):
    #: How many compilations this thread is in. Numba compiles a function's callees within its own.
    depth = 0


_numba = _Numba()


@around("pytensor", "function")
def _compile_graph(call: Call) -> Iterator[None]:
    before_ns = compiling_ns()
    with Timed("compilation"):
        yield
    if fits.current.get() is None and compiling_ns() > before_ns:
        place, graph = own_line(), call.result.maker.fgraph
        # One call of a library may compile several graphs, but hardly two of one size with the same outputs.
        kind = len(graph.apply_nodes), tuple(str(output.type) for output in graph.outputs)
        if call.session.repeats.swap(("graph", place, kind), True):
            call.session.repeats.add_compilation("A PyTensor graph", place, "graph", compiling_ns() - before_ns)


@around("numba.core.dispatcher", "Dispatcher.compile")
def _compile_function(call: Call) -> Iterator[None]:
    is_outermost = _numba.depth == 0
    _numba.depth += 1
    began_ns = monotonic_ns()
    try:
        with Timed("compilation"):
            yield
    finally:
        _numba.depth -= 1
    settings = getattr(sys.modules.get("pytensor"), "config", None)
    if is_outermost and not getattr(settings, "numba__cache", True):
        call.session.repeats.add_uncached("numba", monotonic_ns() - began_ns)


@around("pytensor.link.numba.dispatch.basic", "generate_fallback_impl")
def _fall_back(call: Call) -> Iterator[None]:
    in_object_mode.add(type(call.argument("op")))
    yield


@on_load("pytensor.graph.fg")
def _keep_lines_of_loops(module: Any) -> None:
    if sessions.current is not None and sessions.current.measures:
        from ._pytensor_origins import keep_origins_in_frozen_graphs

        keep_origins_in_frozen_graphs(module)
