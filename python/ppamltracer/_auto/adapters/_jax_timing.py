"""Times the kernels of a JAX function with JAX's own profiler, and gives each the lines that it comes from.

Before it is compiled, each of its equations gets a numbered scope, which XLA keeps in its instructions' names.
"""

from __future__ import annotations

import collections
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._source import Place, is_own
from ..gradient import Kernel, Measured, Origin, Part, UnmeasurableError, quickest_ns, weight_of
from ._xla_text import Instruction, Program

#: While the profiler's records make the heap grow, a kernel gets fresh pages in each call, and their faults can take
#: many times as long as its work. Later profiles reuse that memory, so each kernel's quickest one counts.
_PROFILES = 5
_PROFILING_NS = 0.1e9
_MOST_CALLS = 100
#: The profiler's own cost in a kernel's time, or the runtime's between two kernels, is no more than this.
_MOST_OVERHEAD_NS = 300
#: A copy between rows and columns jumps through memory, so it takes about as long as this many additions.
_TRANSPOSING_WEIGHT = 6.0
_LOOPS = ("scan", "while")
#: An operation within one of these functions of JAX's is called by the function's name.
_NAMED_FUNCTIONS = re.compile("cholesky|solve|odeint|logsumexp|softmax|cumsum|sort|eig|svd|det|inv$|expm|convolve|fft")
_PLAIN_NAMES = {
    **dict.fromkeys(["broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "transpose"], "copying"),
    "dot_general": "dot",
    "add_any": "add",
    "reduce_sum": "sum",
    "gather": "indexing",
    "select_n": "where",
    "integer_pow": "pow",
}


class Scopes:
    """Gives an origin to code of a library's that has no frame of the user's."""

    def __init__(self, *, runs_own_code: bool) -> None:
        #: Otherwise all frames that seem to be the user's are of generated code.
        self.runs_own_code = runs_own_code
        self._origins: list[Origin] = []

    def around(self, function: Callable[..., Any], origin: Origin) -> Callable[..., Any]:
        import jax

        name = f"ppamltracer_origin_{len(self._origins)}"
        self._origins.append(origin)

        def scoped(*args: Any, **kwargs: Any) -> Any:
            with jax.named_scope(name):
                return function(*args, **kwargs)

        return scoped

    def innermost(self, names: str) -> Origin | None:
        numbers = re.findall(r"ppamltracer_origin_(\d+)", names)
        return self._origins[int(numbers[-1])] if numbers else None


def _own_place(equation: Any) -> Place | None:
    """Frames outside the tracing of the equation's own function may be those of an earlier caller."""
    for frame in getattr(equation.source_info.traceback, "frames", ()):
        if frame.function_name.startswith("trace_to_jaxpr"):
            break
        if is_own(frame.file_name, "__main__") and not frame.file_name.startswith("<string>"):
            return frame.file_name, frame.line_num
    return None


class _Numbering:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._numbers: dict[Part, int] = {}

    def parts(self) -> list[Part]:
        return list(self._numbers)

    def numbered(self, value: Any, outer: Part | None = None, outer_name: str | None = None) -> Any:
        """A copy of a jaxpr, or of an equation's parameter that may hold some."""
        if type(value) in (tuple, list):
            return type(value)(self.numbered(it, outer, outer_name) for it in value)
        if type(value).__name__ == "ClosedJaxpr":
            return value.replace(jaxpr=self.numbered(value.jaxpr, outer, outer_name))
        if type(value).__name__ != "Jaxpr":
            return value
        equations, origins = [], dict[int, Origin]()
        for equation in value.eqns:
            earlier = [origins[id(it)] for it in equation.invars if id(it) in origins]
            part = self._part(equation, outer, outer_name, earlier)
            origins.update({id(it): part.origin for it in equation.outvars if part.origin.place})
            name = str(equation.params.get("name", "")).lstrip("_")
            is_named = equation.primitive.name in _LOOPS or _NAMED_FUNCTIONS.search(name)
            inherited = outer_name if part.operation == outer_name else None
            inner_name = inherited or ((name or equation.primitive.name) if is_named else None)
            parameters = {key: self.numbered(it, part, inner_name) for key, it in equation.params.items()}
            number = self._numbers.setdefault(part, len(self._numbers))
            names = type(equation.source_info.name_stack)().extend(f"ppamltracer_part_{number}")
            source = equation.source_info.replace(name_stack=names)
            equations.append(equation.replace(params=parameters, source_info=source))
        return value.replace(eqns=equations)

    def _part(self, equation: Any, outer: Part | None, outer_name: str | None, earlier: list[Origin]) -> Part:
        names = str(equation.source_info.name_stack)
        outer_origin = outer.origin if outer and outer.origin.place else None
        origin = self._scopes.innermost(names) or outer_origin
        if self._scopes.runs_own_code and (place := _own_place(equation)) is not None:
            origin = Origin(place)
        # A library's sums and scalings belong with what they are applied to.
        origin = origin or (earlier[-1] if earlier else Origin())
        is_reverse = "transpose(" in names or (outer is not None and outer.origin.is_reverse)
        is_on_outer_line = outer is not None and origin.place == outer.origin.place
        own_name = _PLAIN_NAMES.get(equation.primitive.name, equation.primitive.name)
        operation = outer_name if outer_name and is_on_outer_line else own_name
        return Part(origin._replace(is_reverse=is_reverse), operation, 1.0)


def measure(jaxpr: Any, points: list[Any], scopes: Scopes) -> Measured:
    import jax
    from jax.extend.core import jaxpr_as_fun

    if any(word in str(effect) for effect in jaxpr.effects for word in ["Debug", "IO"]):
        raise UnmeasurableError("it has a callback that prints or writes, which would do so again in each gradient")
    numbering = _Numbering(scopes)
    numbered = jaxpr_as_fun(numbering.numbered(jaxpr))
    arguments = [[jax.numpy.asarray(leaf) for leaf in jax.tree.leaves(point)] for point in points]
    compiled = jax.jit(numbered).lower(*arguments[0]).compile()

    def work() -> None:
        for point in arguments:
            jax.block_until_ready(compiled(*point))

    whole_ns = quickest_ns(work) / len(points)
    repeats = 1 + int(min(_PROFILING_NS / whole_ns, _MOST_CALLS) / len(points))
    program, parts = Program(compiled.as_text()), numbering.parts()
    profiles = [_profile(work, repeats, program) for _ in range(_PROFILES)]
    quickest = {name: min((it[name] for it in profiles if name in it), key=_lower_quartile) for name in profiles[0]}
    times = _net_times(quickest, repeats * len(points), whole_ns)
    kernels: list[Kernel] = [(_parts_in(program, program.instructions[name], parts), ns) for name, ns in times.items()]
    return Measured("XLA", kernels, max(0.0, whole_ns - sum(times.values())))


def _profile(work: Callable[[], None], repeats: int, program: Program) -> dict[str, list[float]]:
    """The durations of each kernel's runs. A loop whose own kernels are timed is left out."""
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    durations = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for _ in range(repeats):
                work()
        [file] = Path(folder).rglob("*.xplane.pb")
        for plane in jax.profiler.ProfileData.from_file(str(file)).planes:
            for event in (event for line in plane.lines for event in line.events):
                if event.name in program.instructions:
                    durations[event.name].append(event.duration_ns)
    if not durations:
        raise LookupError("JAX's profiler has timed no kernel")
    outer = {
        name for name in durations if any(it.name in durations for it in program.within(program.instructions[name]))
    }
    return {name: times for name, times in durations.items() if name not in outer}


def _lower_quartile(durations: list[float]) -> float:
    """It leaves out the runs in which a thread has waited for a core."""
    return sorted(durations)[len(durations) // 4]


def _net_times(durations: dict[str, list[float]], calls: int, whole_ns: float) -> dict[str, float]:
    """Each kernel's time in one call, so that together they take no longer than a call without the profiler."""
    runs = {name: len(times) / calls for name, times in durations.items()}
    times = {name: _lower_quartile(all) * runs[name] for name, all in durations.items()}
    overhead_ns = min(max((sum(times.values()) - whole_ns) / sum(runs.values()), -_MOST_OVERHEAD_NS), _MOST_OVERHEAD_NS)
    times = {name: max(0.0, ns - overhead_ns * runs[name]) for name, ns in times.items()}
    # Kernels may run side by side.
    scale = min(1.0, whole_ns / sum(times.values()))
    return {name: ns * scale for name, ns in times.items()}


def _parts_in(program: Program, kernel: Instruction, parts: list[Part]) -> list[Part]:
    def part_of(worker: Instruction) -> Part:
        layout_owner = program.layout_owner(worker)
        numbers = re.findall(r"ppamltracer_part_(\d+)", program.label_of(layout_owner or worker))
        part = parts[int(numbers[-1])] if numbers else Part(Origin(), worker.opcode, 1.0)
        weight = _TRANSPOSING_WEIGHT if layout_owner else weight_of(worker.opcode)
        return part._replace(weight=weight * program.steps(worker))

    return [part_of(worker) for worker in program.workers(kernel)]
