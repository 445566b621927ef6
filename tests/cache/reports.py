"""The cache report as JSON."""

import json

from support import ROOT, run

MATRIX = ROOT / "examples" / "c" / "matrix.c"


def cache(*arguments, **options):
    return json.loads(run("ppamltracer", "cache", "--json", *arguments, **options).stdout)


def number_of(text, source):
    return next(number for number, line in enumerate(source.read_text().split("\n"), 1) if text in line)


def by_phase(report, source, line):
    """The costs of one line in each phase that has any."""
    lines = ((phase["name"], row) for phase in report["phases"] for row in phase["lines"])
    return {name: row["costs"] for name, row in lines if row["file"].endswith(source.name) and row["line"] == line}
