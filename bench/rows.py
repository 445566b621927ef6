"""The rows of the benchmark's table, and when one is behind."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field

HEADINGS = "| What | Ours | Others, and notes |\n|---|--:|---|"
#: Two builds of one program differ by about so much, through the layout of their code alone.
LEAST_DIFFERENCE = 0.03

#: A cost, as measured in each round. Less is better.
Rounds = list[float]


def shown(rounds: Rounds, unit: str) -> str:
    value = statistics.median(rounds)
    number = f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:.2g}"
    return number + ("%" if unit == "%" else f" {unit}")


def quartiles(rounds: Rounds) -> tuple[float, float]:
    low, _, high = statistics.quantiles(rounds, method="inclusive") if len(rounds) > 1 else rounds * 3
    return low, high


def is_behind(ours: Rounds, theirs: Rounds) -> bool:
    """By more than the noise: even our better rounds are worse than their worse ones."""
    return quartiles(ours)[0] > quartiles(theirs)[1] * (1 + LEAST_DIFFERENCE)


@dataclass
class Target:
    """Missing one does not fail the run."""

    value: float
    most: float
    unit: str


@dataclass
class Row:
    what: str
    ours: Rounds
    unit: str
    #: The same cost with other tools, or with an earlier commit. Being behind any of them fails the run.
    rivals: dict[str, Rounds] = field(default_factory=dict)
    note: str = ""
    target: Target | None = None

    def at_most(self, most: float, of: tuple[str, Rounds] | None = None) -> Row:
        """Sets its target: in its own unit, or as a multiple of another cost that has this name."""
        ours = statistics.median(self.ours)
        if of is None:
            self.target = Target(ours, most, self.unit)
        else:
            self.target = Target(ours / statistics.median(of[1]), most, f"times {of[0]}")
        return self

    def lost_to(self) -> list[str]:
        return [name for name, theirs in self.rivals.items() if is_behind(self.ours, theirs)]

    def __str__(self) -> str:
        others = [f"{name} {shown(theirs, self.unit)}" for name, theirs in self.rivals.items()]
        return f"| {self.what} | {shown(self.ours, self.unit)} | {'; '.join(filter(None, [*others, self.note]))} |"
