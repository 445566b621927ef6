"""A trace's figures as Python objects. Durations are integer nanoseconds."""

from __future__ import annotations

import dataclasses
import html
import json
import math
import os
import warnings
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from . import _native
from ._errors import InvalidArgumentError, ReadError
from ._text import encode

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pandas

    from ._text import Path, Text

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class PhaseFigures:
    """One phase over all lanes. `total_ns` counts recursion once; `self_ns` leaves out nested calls."""

    name: str
    calls: int
    unfinished: int
    total_ns: int
    self_ns: int
    first_ns: int
    mean_ns: int
    min_ns: int
    p50_ns: int
    p95_ns: int
    p99_ns: int
    max_ns: int
    file: str | None
    line: int | None
    kept_calls: int = 0
    #: The parts of the total and the self time in which the thread ran, or None if that cannot be known.
    cpu_ns: int | None = None
    self_cpu_ns: int | None = None
    #: The part of the total in which it had no core.
    queued_ns: int | None = None
    #: The two times, less what recording cost.
    net_total_ns: int = 0
    net_self_ns: int = 0
    #: The least and the most that those can be.
    net_total_range_ns: list[int] = dataclasses.field(default_factory=list, hash=False)
    net_self_range_ns: list[int] = dataclasses.field(default_factory=list, hash=False)
    #: Whether the self time is only the most that it can be.
    is_self_a_bound: bool = False
    #: The CPU time of the child processes that were waited for in its calls.
    children_cpu_ns: int = 0
    self_children_cpu_ns: int = 0
    #: How far its process's peak memory rose while it was the innermost call, or None if that was not measured.
    peak_growth_bytes: int | None = None


@dataclasses.dataclass(frozen=True)
class LaneFigures:
    """One phase on one lane."""

    name: str
    calls: int
    unfinished: int
    total_ns: int
    self_ns: int
    cpu_ns: int | None = None
    self_cpu_ns: int | None = None
    queued_ns: int | None = None
    net_total_ns: int = 0
    net_self_ns: int = 0
    is_self_a_bound: bool = False


@dataclasses.dataclass(frozen=True)
class ProcessFigures:
    """What one process has used, in phases or not."""

    name: str
    pid: int
    host: str
    cpu_ns: int | None
    peak_memory_bytes: int | None
    #: The CPU time of the untraced children that it has waited for.
    children_cpu_ns: int = 0
    #: A process that has died unwatched has only this bound on its peak.
    least_peak_memory_bytes: int | None = None


@dataclasses.dataclass(frozen=True)
class CounterFigures:
    """One counter. A figure that is not finite is NaN."""

    name: str
    samples: int
    min: float
    mean: float
    max: float
    last: float
    #: The sum of each process's last.
    last_sum: float = math.nan


@dataclasses.dataclass(frozen=True)
class ChainFigures:
    """One chain of a fit. `None` is for what the sampler has not said."""

    name: str
    #: "waiting", "warm_up", "sampling" or "done".
    stage: str
    #: With those of warm-up.
    iterations: int | None
    planned_iterations: int | None
    warm_up_iterations: int | None
    gradients: int | None
    gradients_per_draw: float | None
    divergences: int | None
    max_depth_draws: int | None
    step_size: float | None
    e_bfmi: float | None
    sampler_ns: int | None
    warm_up_ns: int | None
    sampling_ns: int | None
    #: The least and the most time that it is likely to need yet.
    remaining_ns: list[int] | None
    #: Its "kind" is "behind" or "idle".
    concern: dict[str, Any] | None


@dataclasses.dataclass(frozen=True)
class FitFigures:
    """One run of a sampler. `None` is for what the sampler has not said."""

    name: str
    library: str | None
    file: str | None
    line: int | None
    #: "running", "finished", "interrupted", "failed" or "killed".
    state: str
    wall_ns: int
    sampler_ns: int | None
    warm_up_ns: int | None
    sampling_ns: int | None
    gradients: int | None
    gradient_ns: int | None
    divergences: int | None
    max_depth_draws: int | None
    ess_bulk: float | None
    ess_tail: float | None
    r_hat: float | None
    worst_parameter: str | None
    #: Whether R-hat and the bulk effective sample size pass.
    converged: bool | None
    #: The factors of an effective sample's time, by their names in the JSON.
    sample_cost: dict[str, float | None] | None
    chains: list[ChainFigures]
    #: The "name", "kind", "bytes", "file" and "line" of each variable that it stores, the largest first.
    stores: list[dict[str, Any]]
    #: How far its process was expected to grow for its draws.
    forecast_bytes: int | None


@dataclasses.dataclass(frozen=True)
class Finding:
    """Why a run is slow, or its results are in doubt."""

    kind: str
    #: The name of its fit, if it is about one.
    fit: str | None
    message: str
    #: Any lines after the first are code.
    remedy: str
    #: The names of the variables that take part.
    parameters: list[str]
    file: str | None
    line: int | None


class MetricFigures(NamedTuple):
    """What a metric of an OTF2 archive has grown by in a phase's calls, with and without the calls nested in them."""

    total: float
    own: float


@dataclasses.dataclass(frozen=True)
class TraceWarning:
    """Something that affects how the figures should be read."""

    kind: str
    message: str


class Call(NamedTuple):
    """One start and its stop. `start_ns` counts from 1970, and `level` is how many calls were open around it.

    `self_ns` and `level` are `None` where a size budget hides how recorded calls are nested.
    """

    lane: str
    phase: str
    start_ns: int
    duration_ns: int
    self_ns: int | None
    level: int | None
    unfinished: bool
    values: dict[str, int | float | str]


def _build(cls: type[T], fields: dict[str, Any]) -> T:
    return cls(**{name: fields[name] for name in cls.__annotations__})


def _by_name(cls: type[T], rows: list[dict[str, Any]]) -> dict[str, T]:
    return {row["name"]: _build(cls, row) for row in rows}


def _with_exact_types(table: pandas.DataFrame) -> pandas.DataFrame:
    """Left to itself, pandas turns integers into floats wherever a column has a gap."""
    gaps = [name for name, column in table.items() if column.hasnans and {*map(type, column.dropna())} == {int}]
    return table.astype(dict.fromkeys(gaps, "Int64")).infer_objects()


class Profile:
    """What `ppamltracer.load` returns. It prints as the command's table; `profile[name]` is a phase."""

    def __init__(self, trace: Path, *, by: Text | None = None) -> None:
        self._snapshot = _native.Snapshot(os.fsdecode(trace))
        text, self._table, self._answer, self._kept_only = self._snapshot.summary(None if by is None else encode(by))
        #: All that `ppamltracer summary --json --tree --by lane` prints.
        self.json: dict[str, Any] = json.loads(text)
        self.wall_ns: int = self.json["wall_ns"]
        self.complete: bool = self.json["complete"]
        self.unmatched_stops: int = self.json["unmatched_stops"]
        self.lost_events: int = self.json["lost_events"]
        #: How many calls the trace has one by one. Under a size budget, the figures may cover many more.
        self.kept_calls: int = self.json["kept_calls"]
        #: By name, the largest total first.
        self.phases = _by_name(PhaseFigures, self.json["phases"])
        #: By the lane's name, then the phase's.
        self.lanes = {lane["name"]: _by_name(LaneFigures, lane["phases"]) for lane in self.json["lanes"]}
        counters = [{k: math.nan if v is None else v for k, v in row.items()} for row in self.json["counters"]]
        self.counters = _by_name(CounterFigures, counters)
        #: By the phase's name, then the metric's.
        self.metrics = {
            phase["name"]: {it["name"]: MetricFigures(it["total"], it["self"]) for it in phase["metrics"]}
            for phase in self.json["phases"]
            if "metrics" in phase
        }
        #: The runs of samplers, in the order in which they began.
        self.fits = [
            _build(FitFigures, {**fit, "chains": [_build(ChainFigures, chain) for chain in fit["chains"]]})
            for fit in self.json["fits"]
        ]
        #: Those that make the results untrustworthy come first, and then the others by what they cost.
        self.findings = [_build(Finding, finding) for finding in self.json["findings"]]
        #: For a program that fits models, the nanoseconds of each stage. They add up to the whole.
        self.stages: dict[str, int] = {stage["name"]: stage["ns"] for stage in self.json.get("stages", [])}
        #: Under `--auto=lines`, each model's gradient by line, as in the JSON.
        self.models: list[dict[str, Any]] = self.json.get("models", [])
        self.processes = [_build(ProcessFigures, process) for process in self.json["processes"]]
        #: That of all processes together, with shared pages counted once.
        self.peak_memory_bytes: int | None = self.json["peak_memory_bytes"]
        self.warnings = [_build(TraceWarning, warning) for warning in self.json["warnings"]]

    def __getitem__(self, phase: str) -> PhaseFigures:
        return self.phases[phase]

    def __contains__(self, phase: str) -> bool:
        return phase in self.phases

    def __iter__(self) -> Iterator[str]:
        return iter(self.phases)

    def _call_rows(self) -> list[tuple[Any, ...]]:
        if self._kept_only:
            warnings.warn(self._kept_only, stacklevel=3)
        return self._snapshot.calls()

    def calls(self) -> list[Call]:
        """Every call, in the order of their starts. This reads the files again, into memory.

        If a size budget has folded some calls into figures, it gives those that were kept, and warns.
        """
        return list(map(Call._make, self._call_rows()))

    def to_pandas(self, rows: Literal["phases", "calls"] = "phases") -> pandas.DataFrame:
        """A row for each phase, indexed by name, or for each call, with a column for each key.

        A key that has the name of another column gets "value." in front.
        """
        if rows not in ("phases", "calls"):
            raise InvalidArgumentError(f'rows must be "phases" or "calls", not {rows!r}')
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas() needs pandas: pip install pandas") from error
        if rows == "phases":
            phases = [dataclasses.astuple(phase) for phase in self.phases.values()]
            table = pandas.DataFrame(phases, columns=list(PhaseFigures.__annotations__), dtype=object)
            return _with_exact_types(table).set_index("name")
        calls = pandas.DataFrame(self._call_rows(), columns=Call._fields)
        values = _with_exact_types(pandas.DataFrame(calls.pop("values").tolist(), dtype=object))
        return calls.join(values.rename(columns=lambda key: f"value.{key}" if key in calls.columns else key))

    def to_html(self) -> str:
        """The page of `ppamltracer report`. This reads the files again."""
        return self._snapshot.report()

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        try:
            page = html.escape(self.to_html())
        except ReadError:
            return self._html_table()
        style = "width:100%;height:720px;border:0;resize:vertical"
        frame = f'<iframe title="ppamltracer report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        # Viewers that do not trust a notebook remove the frame.
        return f"{frame}<details><summary>As a plain table</summary>{self._html_table()}</details>"

    def _html_table(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ["left"] + ["right"] * (len(cells) - 1)
            text = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in zip(sides, cells))
            return f"<tr>{text}</tr>"

        whole = max(self.wall_ns, sum(phase.self_ns for phase in self.phases.values()), 1)
        has_bounds = any(phase.is_self_a_bound for phase in self.phases.values())
        rows = [row("th", ["phase", "calls", "total", "self", "mean", "p95", "max", "share"])]
        for phase in self.phases.values():
            total, own, *spread = map(
                _native.format_duration, [phase.total_ns, phase.self_ns, phase.mean_ns, phase.p95_ns, phase.max_ns]
            )
            times = [total, f"&lt;{own}" if phase.is_self_a_bound else own, *spread]
            share = f'{phase.total_ns / whole:.1%} <progress value="{phase.total_ns / whole:.3f}"></progress>'
            cells = [html.escape(phase.name), f"{phase.calls:,}", *times, "" if has_bounds else share]
            rows.append(row("td", cells))
        caption = html.escape(self._table.removeprefix(self._answer).lstrip("\n").partition("\n")[0])
        answer = f"<pre>{html.escape(self._answer)}</pre>" if self._answer else ""
        notices = "".join(f"<p><b>Warning:</b> {html.escape(warning.message)}</p>" for warning in self.warnings)
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        table = f"<table><caption>{caption}</caption>{''.join(rows)}</table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{answer}{table}{notices}</div>'
