"""Prints the benchmark's tables and its unmet targets. It fails if a row is behind a peer or the earlier commit."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import accuracy
import auto
import languages
import pages
import reading
import stan
from rows import HEADINGS, Row, shown

#: Each has a title, and a function of the compiled programs' folder and the number of rounds.
SECTIONS: dict[str, tuple[str, Callable[[str, int], Iterable[Row]]]] = {
    "c": ("A call in C", languages.c_rows),
    "languages": ("A call in the other languages", languages.other_rows),
    "auto": ("`run --auto`", auto.rows),
    "accuracy": ("Accuracy", accuracy.rows),
    "stan": ("Stan", stan.rows),
    "reading": ("Reading a trace", reading.rows),
    "pages": ("The page", pages.rows),
}


def processor() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return models[0].split(": ")[1] if models else platform.machine()


def unmet_targets(rows: list[Row]) -> list[str]:
    unmet = [(row.what, row.target) for row in rows if row.target and row.target.value > row.target.most]
    return [f"- {what}: {shown([it.value], it.unit)}, where the target is {it.most:g}" for what, it in unmet]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", required=True, help="the folder of the compiled programs")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    arguments = parser.parse_args()
    print(
        f"{processor()}, {os.cpu_count()} cores, Linux {platform.release()}; medians of up to {arguments.rounds} rounds"
    )
    rows: list[Row] = []
    for title, measure in (SECTIONS[name] for name in arguments.only):
        new = list(measure(arguments.built, arguments.rounds))
        print(f"\n### {title}\n", HEADINGS, *new, sep="\n", flush=True)
        rows += new
    print("\n### Unmet targets\n", *(unmet_targets(rows) or ["None."]), sep="\n")
    behind = [f"- {row.what}: behind {name}" for row in rows for name in row.lost_to()]
    print("\n### Behind by more than the noise\n", *(behind or ["None."]), sep="\n")
    return 1 if behind else 0


if __name__ == "__main__":
    sys.exit(main())
