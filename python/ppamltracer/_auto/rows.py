"""Counts the different rows of an observed variable, since equal ones could be counted once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

#: Fewer rows are not worth comparing, and comparing stops once this part of them are known to differ.
LEAST_ROWS, _MOST_DISTINCT = 1000, 0.25


def distinct_rows(rows: int, arrays: Iterable[Any]) -> int | None:
    """`arrays` has all that the variable's density is computed from. `None` if most rows differ."""
    import numpy

    # Rows have the same label for as long as all their columns so far are equal.
    labels = numpy.zeros(rows, dtype=int)
    for array in map(numpy.asarray, arrays):
        if rows not in array.shape:
            continue
        for column in numpy.moveaxis(array, array.shape.index(rows), -1).reshape(-1, rows):
            _, ranks = numpy.unique(column, return_inverse=True)
            _, labels = numpy.unique(labels * rows + ranks, return_inverse=True)
            if labels.max() >= _MOST_DISTINCT * rows:
                return None
    return int(labels.max()) + 1
