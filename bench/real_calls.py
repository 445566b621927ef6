"""Calls as real programs make them: of many phases, and with work between them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cases import Case, LttngCase, measure
from rows import Figures, Row, at_least, at_most

MANY, SPACED = {"SHAPE": "many"}, {"SHAPE": "spaced"}
FENCED = SPACED | {"FENCES": "1"}
SPACED_CALLS = 120_000


def reference(of: dict[str, Figures]) -> list[Row]:
    """The earlier library, if one is given."""
    earlier = of.get("reference")
    return (
        []
        if earlier is None
        else [Row("The same by the reference", earlier, f"{earlier.ns / of['plain'].ns:.2f}× ours")]
    )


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

    def apart(title: str, of: dict[str, Figures]) -> list[Row]:
        ratio = of["plain"].ns / of["clock"].ns
        return [
            Row(f"Two cycle-counter reads, {title}", of["floor"]),
            Row(f"Two `clock_gettime` calls, {title}", of["clock"]),
            at_most(f"**A call, {title}**", of["plain"], ratio, 1.15, "× the clock reads").toward(ratio, 0.9),
            *reference(of),
            *peers(of),
        ]

    many = shape(MANY, 2_100_000, rounds)
    over_clock = many["plain"].ns / many["clock"].ns
    return [
        at_most("**A call of 300 phases in turn**", many["plain"], over_clock, 0.7, "× the clock reads"),
        *reference(many),
        *peers(many),
        *apart("a microsecond apart", shape(SPACED, SPACED_CALLS, rounds)),
        *apart("between fences", shape(FENCED, SPACED_CALLS, rounds)),
        outside_drains(built, rounds),
    ]


def outside_drains(built: str, rounds: int) -> Row:
    variables = FENCED | {"USUAL_BLOCK": "1"}
    cases = {name: Case([f"{built}/calls", name], SPACED_CALLS, variables=variables) for name in ["floor", "plain"]}
    of = measure(cases, rounds)
    more = of["plain"].ns - of["floor"].ns
    return at_most("The same outside the drains", of["plain"], more, 12, " ns over the floor").toward(more, 6)


def budget_rows(built: str, rounds: int) -> list[Row]:
    """Over nine tenths of these calls come after the budget is spent."""

    def beside_the_clock(shape: dict[str, str], calls: int) -> tuple[Figures, float]:
        budgeted = Case([f"{built}/calls", "plain"], calls, shape == MANY, shape | {"PPAMLTRACER_MAX_SIZE": "2MB"})
        of = measure({"ours": budgeted, "clock": Case([f"{built}/calls", "clock"], calls, variables=shape)}, rounds)
        return of["ours"], of["ours"].ns / of["clock"].ns

    empty, ratio = beside_the_clock(MANY, 6_000_000)
    rows = [Row("**Past a size budget**: 300 phases in turn", empty, f"{ratio:.2f}× the clock reads")]
    for title, shape in [("The same, a microsecond apart", SPACED), ("The same, between fences", FENCED)]:
        apart, ratio = beside_the_clock(shape, 480_000)
        rows.append(at_most(title, apart, ratio, 1, "× the clock reads").toward(ratio, 0.7))
    return rows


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
