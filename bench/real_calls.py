"""Calls as real programs make them: of many phases, and with work between them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cases import Case, LttngCase, measure
from rows import Figures, Row, at_least, at_most, bounded

MANY, SPACED = {"SHAPE": "many"}, {"SHAPE": "spaced"}
SPACED_CALLS = 120_000


def against_reference(row: Row, of: dict[str, Figures]) -> Row:
    """On a slower processor, the target is instead half of what an earlier library adds over the floor."""
    if "reference" not in of:
        return row
    share = (of["plain"].ns - of["floor"].ns) / (of["reference"].ns - of["floor"].ns)
    figure = f"{row.figure}; {share:.2f} of the reference's excess"
    bound = row.target.removesuffix(": **missed**") + ", or 0.5"
    return bounded(row.what, row.figures, figure, bound, row.is_met or share <= 0.5)


def c_rows(built: str, rounds: int) -> list[Row]:
    def shape(variables: dict[str, str], calls: int, rounds: int) -> dict[str, Figures]:
        names = ["floor", "clock", "plain", "libotf", "otf2"]
        cases = {name: Case([f"{built}/calls", name], calls, variables=variables) for name in names}
        if library := os.environ.get("REFERENCE_LIBRARY"):
            cases["reference"] = Case(cases["plain"].command, calls, variables=variables | {"LD_PRELOAD": library})
        lttng = LttngCase([f"{built}/lttng", "calls"], calls, variables=variables)
        return measure(cases, rounds) | measure({"lttng": lttng}, max(1, rounds // 3))

    def peers(of: dict[str, Figures]) -> list[Row]:
        titles = {"libotf": "libotf's writer", "otf2": "OTF2's writer", "lttng": "LTTng-UST"}
        return [
            at_least(f"The same by {it}", of[name], of[name].ns / of["plain"].ns, 1, "× ours")
            for name, it in titles.items()
        ]

    many, spaced = shape(MANY, 2_100_000, rounds), shape(SPACED, SPACED_CALLS, rounds)
    over_floor, over_clock = many["plain"].ns / many["floor"].ns, spaced["plain"].ns / spaced["clock"].ns
    empty = at_most("**A call of 300 phases in turn**", many["plain"], over_floor, 1.35, "× the floor")
    apart = at_most("**A call, a microsecond apart**", spaced["plain"], over_clock, 1.1, "× the clock reads")
    return [
        against_reference(empty, many).toward(over_floor, 1.15),
        *peers(many),
        Row("Two cycle-counter reads, a microsecond apart", spaced["floor"]),
        Row("Two `clock_gettime` calls, a microsecond apart", spaced["clock"]),
        against_reference(apart, spaced).toward(over_clock, 0.8),
        *peers(spaced),
    ]


def budget_rows(built: str, rounds: int) -> list[Row]:
    """Over nine tenths of these calls come after the budget is spent."""

    def beside(base: str, shape: dict[str, str], calls: int) -> tuple[Figures, float]:
        budgeted = Case([f"{built}/calls", "plain"], calls, shape == MANY, shape | {"PPAMLTRACER_MAX_SIZE": "2MB"})
        of = measure({"ours": budgeted, base: Case([f"{built}/calls", base], calls, variables=shape)}, rounds)
        return of["ours"], of["ours"].ns / of[base].ns

    (empty, over_floor), (apart, over_clock) = beside("floor", MANY, 6_000_000), beside("clock", SPACED, 480_000)
    return [
        at_most("**Past a size budget**: 300 phases in turn", empty, over_floor, 1.4, "× the floor"),
        at_most("The same, a microsecond apart", apart, over_clock, 1, "× the clock reads").toward(over_clock, 0.6),
    ]


def spaced_rows(
    command: Sequence[str], ours: str, peers: dict[str, Case], rounds: int, calls: int = SPACED_CALLS
) -> list[Row]:
    """A language's call of 300 phases beside its clock, and beside its peers by their titles."""
    of = measure({name: Case([*command, name], calls, variables=SPACED) for name in ["clock", ours]}, rounds)
    theirs = measure(
        {title: Case(it.command, it.calls, variables=SPACED) for title, it in peers.items()}, max(1, rounds // 3)
    )
    return [
        Row("Two clock reads, a microsecond apart", of["clock"]),
        at_most("**A call, a microsecond apart**", of[ours], of[ours].ns / of["clock"].ns, 1, "× the clock reads"),
        *(Row(f"The same by {title}", it, f"{it.ns / of[ours].ns:.2f}× ours") for title, it in theirs.items()),
    ]
