"""Prints the benchmark's table, and fails if a target is missed."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import auto
import languages
import memory
import pages
import reading
import stan
import truth
from rows import HEADINGS, Figures, Row

import fits


def version_of(*command: str) -> str:
    return str(re.findall(r"\d+\.[\d.]+", subprocess.check_output(command, text=True))[0])


def processor() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return models[0].split(": ")[1] if models else platform.machine()


def main() -> int:
    sections: dict[str, tuple[str, Callable[[str, int], Iterable[Row]]]] = {
        "c": ("C, through the shared library", languages.c_rows),
        "rust": (f"Rust {version_of('rustc', '--version')}", languages.rust_rows),
        "python": (f"Python {platform.python_version()}", languages.python_rows),
        "java": (f"Java {version_of('java', '--version')}", languages.java_rows),
        "node": (f"Node {version_of('node', '--version')}", languages.node_rows),
        "haskell": (f"GHC {version_of('ghc', '--version')}", languages.haskell_rows),
        "truth": ("CPU times and net times", truth.rows),
        "auto": ("`run --auto`", auto.rows),
        "fits": ("Fits", fits.rows),
        "memory": ("Memory", memory.rows),
        "stan": ("Stan and R", stan.rows),
        "reading": ("The command", reading.rows),
        "pages": ("The page", pages.rows),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", required=True, help="the folder of the compiled programs")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    print(
        f"{processor()}, {os.cpu_count()} cores, Linux {platform.release()}; best of up to {arguments.rounds} rounds\n"
    )
    print(HEADINGS)
    all_met = True
    for title, measure in (section for name, section in sections.items() if name in arguments.only):
        rows = list(measure(arguments.built, arguments.rounds))
        print(Row(f"***{title}***", Figures()), *rows, sep="\n", flush=True)
        all_met &= all(row.is_met for row in rows)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
