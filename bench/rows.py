"""The rows of the benchmark's tables."""

from __future__ import annotations

import os
from dataclasses import dataclass


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PPAMLTRACER_")}


@dataclass
class Row:
    what: str
    ns: float | None
    figure: str = ""
    target: str = ""
    is_met: bool = True


def at_most(what: str, ns: float | None, value: float, limit: float, unit: str) -> Row:
    return Row(what, ns, f"{value:.2f}{unit}", f"at most {limit:g}", value <= limit)


def print_table(title: str, rows: list[Row]) -> None:
    print(f"\n| {title} | ns | Figure | Target |\n|---|--:|---|---|")
    for row in rows:
        ns = "" if row.ns is None else f"{row.ns:.1f}"
        print(f"| {row.what} | {ns} | {row.figure} | {row.target}{'' if row.is_met else ': **missed**'} |")
