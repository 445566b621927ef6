"""The rows of the benchmark's table."""

from __future__ import annotations

import os
from dataclasses import dataclass

HEADINGS = (
    "| Case | Wall, ns | CPU, ns | Bytes | 99.9%, µs | Worst, µs | Figure | Target |\n|---|--:|--:|--:|--:|--:|---|---|"
)


def clean_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("PPAMLTRACER_", "PAUSES", "SHAPE"))
    }


@dataclass
class Figures:
    """Of one call."""

    wall_ns: float | None = None
    cpu_ns: float | None = None
    bytes: float | None = None
    rare_ns: float | None = None
    worst_ns: float | None = None

    @property
    def ns(self) -> float:
        assert self.wall_ns is not None
        return self.wall_ns


@dataclass
class Row:
    what: str
    figures: Figures
    figure: str = ""
    target: str = ""
    is_met: bool = True

    def toward(self, value: float, goal: float, is_most: bool = True) -> Row:
        """Adds a goal, which is named if it is missed, but does not fail the run."""
        is_reached = value <= goal if is_most else value >= goal
        self.target = "; ".join(filter(None, [self.target, f"goal {goal:g}{'' if is_reached else ': *missed*'}"]))
        return self

    def __str__(self) -> str:
        of = self.figures
        numbers = [(of.wall_ns, 1, 1), (of.cpu_ns, 1, 0), (of.bytes, 1, 1), (of.rare_ns, 1e3, 2), (of.worst_ns, 1e3, 0)]
        cells = ["" if value is None else f"{value / unit:.{decimals}f}" for value, unit, decimals in numbers]
        return f"| {' | '.join([self.what, *cells, self.figure, self.target])} |"


def bounded(what: str, figures: Figures, figure: str, bound: str, is_met: bool) -> Row:
    return Row(what, figures, figure, bound + ("" if is_met else ": **missed**"), is_met)


def at_most(what: str, figures: Figures, value: float, limit: float, unit: str) -> Row:
    return bounded(what, figures, f"{value:.2f}{unit}", f"at most {limit:g}", value <= limit)


def at_least(what: str, figures: Figures, value: float, limit: float, unit: str) -> Row:
    return bounded(what, figures, f"{value:.2f}{unit}", f"at least {limit:g}", value >= limit)
