"""Times each node of a PyTensor function, on Numba's back end or on that of C."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..._native import count_marks, mark_address
from ..._replace import replaced
from ..gradient import Kernel, Measured, Origin, Part, quickest_ns
from ._pytensor_origins import is_fusion, parts_of

_LOOKING_NS = 1.5e9
#: Cached code finds the mark by this name, wherever it lies in another process.
_SYMBOL = "ppamltracer_mark"

#: It takes the options of `pytensor.function`.
Compile = Callable[..., Any]


def _at_each(function: Any, points: list[list[Any]]) -> Callable[[], None]:
    function.trust_input = True

    def work() -> None:
        for point in points:
            function(*point)

    return work


def _repeat(work: Callable[[], None], each_ns: float) -> int:
    repeats = 1 + int(_LOOKING_NS / each_ns)
    for _ in range(repeats):
        work()
    return repeats


def with_c(compile: Compile, points: list[list[Any]]) -> Measured:
    """PyTensor's own profiler times each node. A loop is one node."""
    import pytensor

    module = pytensor.compile.debug.profiling if hasattr(pytensor.compile, "debug") else pytensor.compile.profiling
    profile = module.ProfileStats(atexit_print=False)
    work = _at_each(compile(profile=profile), points)
    each_ns = quickest_ns(work)
    _repeat(work, each_ns)
    # The sums include the machine's busy moments.
    scale = each_ns / len(points) / profile.fct_call_time
    kernels: list[Kernel] = [(parts_of(*key), seconds * scale) for key, seconds in profile.apply_time.items()]
    return Measured("PyTensor's C back end", kernels, each_ns / len(points) - sum(ns for _, ns in kernels))


def with_numba(compile: Compile, points: list[list[Any]]) -> Measured:
    """The function stores a mark before each node, and a second thread looks which is there."""
    with _marking() as marks:
        work = _at_each(compile(), points)
    each_ns = quickest_ns(work)
    counts = count_marks(lambda: _repeat(work, each_ns), len(marks))
    call_ns, *times = (each_ns / len(points) * count / sum(counts) for count in counts)
    return Measured("Numba", list(zip(marks[1:], times)), call_ns)


@contextlib.contextmanager
def _marking() -> Iterator[list[list[Part]]]:
    """Gives the parts that each mark stands for. Mark 0 is for the time outside the function."""
    from pytensor.graph.basic import Apply
    from pytensor.link.numba.dispatch import basic
    from pytensor.scalar import ScalarConstant, ScalarType

    marks: list[list[Part]] = [[]]
    #: The nodes that are being converted, each with its mark. Each is a loop, or the like, around the next.
    enclosing: list[tuple[Any, int]] = []
    to_python, integer = basic.fgraph_to_python, ScalarType("int64")

    def store(mark: int) -> Any:
        return Apply(_mark_operation(), [ScalarConstant(integer, mark)], [integer()])

    def to_marked_python(graph: Any, op_conversion_fn: Any, **options: Any) -> Any:
        outer_node, outer_mark = enclosing[-1] if enclosing else (None, 0)
        # The body of an elementwise loop is far too quick for marks.
        if outer_node is not None and (is_fusion(outer_node.op) or hasattr(outer_node.op, "scalar_op")):
            return to_python(graph, op_conversion_fn, **options)
        outer: Origin | None = marks[outer_mark][0].origin if enclosing else None
        order, numbers = [], {}
        for node in graph.toposort():
            numbers[node] = len(marks)
            order += [store(len(marks)), node]
            parts = parts_of(graph, node, outer)
            marks.append([_within(part, marks[outer_mark][0]) for part in parts] if enclosing else parts)

        def convert(operation: Any, node: Any, **more: Any) -> Any:
            enclosing.append((node, numbers.get(node, 0)))
            try:
                return op_conversion_fn(operation, node=node, **more)
            finally:
                enclosing.pop()

        return to_python(graph, convert, **{**options, "order": [*order, store(outer_mark)]})

    with replaced(basic, "fgraph_to_python", to_marked_python):
        yield marks


def _within(part: Part, outer: Part) -> Part:
    """On the loop's own line, the loop says more than the operations that keep it going."""
    return part._replace(operation=outer.operation) if part.origin.place == outer.origin.place else part


@functools.cache
def _mark_operation() -> Any:
    import numba
    from llvmlite import binding, ir
    from pytensor.graph.op import Op
    from pytensor.link.numba.dispatch import basic

    binding.add_symbol(_SYMBOL, mark_address())

    @numba.extending.intrinsic  # type: ignore[untyped-decorator]
    def store(_: Any, mark: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            target = builder.module.globals.get(_SYMBOL) or ir.GlobalVariable(builder.module, ir.IntType(64), _SYMBOL)
            # The compiler would drop a plain store that the next one overwrites.
            builder.store_atomic(arguments[0], target, "release", 8)
            return arguments[0]

        return numba.int64(numba.int64), generate

    class Mark(Op):  # type: ignore[misc]
        __props__ = ()

        def perform(self, *_: Any) -> None:
            raise NotImplementedError("it exists only on Numba's back end")

    @basic.register_funcify_default_op_cache_key(Mark)  # type: ignore[untyped-decorator]
    def convert(*_: Any, **__: Any) -> Any:
        @basic.numba_njit  # type: ignore[untyped-decorator]
        def store_mark(mark: int) -> Any:
            return store(mark)

        return store_mark

    return Mark()
