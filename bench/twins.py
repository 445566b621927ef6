"""twins.py STYLE: a phase of 10,000 marked pieces of about 20 ns, beside its unmarked twin."""

import sys
from typing import Callable

import ppamltracer


def unmarked(pieces: int) -> None:
    for number in range(pieces):
        number * 3


def with_blocks(pieces: int, piece: ppamltracer.Phase) -> None:
    for number in range(pieces):
        with piece.running():
            number * 3


def starts_and_stops(pieces: int, piece: ppamltracer.Phase) -> None:
    for number in range(pieces):
        piece.start()
        number * 3
        piece.stop()


def function(number: int) -> int:
    return number * 3


def calls(pieces: int, callee: Callable[[int], int]) -> None:
    for number in range(pieces):
        callee(number)


def main(style: str) -> None:
    with ppamltracer.Tracer() as tracer:
        twin, marked, piece = map(tracer.create_phase, ["twin", "marked", "piece"])
        decorated = piece(function) if style == "decorator" else function
        with piece, twin.running():
            calls(10_000, function) if style == "decorator" else unmarked(10_000)
        with piece, marked.running():
            if style == "decorator":
                calls(10_000, decorated)
            else:
                (with_blocks if style == "with" else starts_and_stops)(10_000, piece)


if __name__ == "__main__":
    main(sys.argv[1])
