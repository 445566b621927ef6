"""What an adapter tells a fit of its model, so that findings can give lines, and remedies in the model's own words."""

from __future__ import annotations

import dataclasses
import itertools
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .._fit import Fit
from .._source import Place

#: So much of an array is looked at. A wider one is no table of predictors.
_ROWS, _COLUMNS = 1000, 50
_LEAST_ROWS = 5
_MOST_PREDICTORS = 200
#: A larger model's other variables are judged by their draws alone.
MOST_VARIABLES = 300


@dataclasses.dataclass
class Spelling:
    """The parts of `target = callee("name", location, scale, others)`, as the user's source has them."""

    callee: str
    target: str | None
    location: str | None
    scale: str | None
    others: list[str]


@dataclasses.dataclass
class Variable:
    name: str
    place: Place | None
    family: str
    #: "real", "positive", "joint" if its elements constrain each other, or "other".
    support: str = "other"
    #: The free variables on which its spread may depend.
    scales: list[str] | None = None
    is_observed: bool = False
    #: Only that of an observed one is needed.
    shape: tuple[int, ...] = ()
    spelling: Spelling | None = None


@dataclasses.dataclass
class Fallback:
    name: str
    #: "operation", "callback" or "interpreter".
    kind: str
    place: Place | None


class Model:
    def __init__(self, language: str) -> None:
        self.language = language
        self.variables: dict[str, Variable] = {}
        self.fallbacks: list[Fallback] = []
        #: The names of the columns of data, by their doubles.
        self.predictors: dict[bytes, str | None] = {}

    def add_data(self, name: str | None, data: Any) -> None:
        for label, doubles in columns_of(name, data):
            if len(self.predictors) < _MOST_PREDICTORS:
                self.predictors[doubles] = self.predictors.get(doubles) or label

    def name_data(self, variables: Mapping[str, Any]) -> None:
        """Gives nameless columns the names of those among the program's variables that have the same numbers."""
        for name, data in variables.items():
            for label, doubles in columns_of(name, data):
                if doubles in self.predictors and self.predictors[doubles] is None:
                    self.predictors[doubles] = label

    def send(self, fit: Fit) -> None:
        variables, fallbacks = list(self.variables.values()), self.fallbacks
        text = json.dumps(
            {"language": self.language, "variables": variables, "fallbacks": fallbacks},
            default=vars,
            ensure_ascii=False,
        )
        predictors = [(name, doubles) for doubles, name in self.predictors.items()]
        fit._native.describe(text.encode(errors="replace").decode(), predictors)


def _is_instance(value: Any, module: str, name: str) -> bool:
    # `isinstance` would ask a lazy proxy for its class, and so wake it.
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def columns_of(name: str | None, data: Any) -> Iterator[tuple[str | None, bytes]]:
    """Evenly spaced rows of each numeric column, if this is an array, a data frame or a small dictionary of those."""
    import numpy

    if _is_instance(data, "pandas", "DataFrame") or (type(data) is dict and len(data) <= _COLUMNS):
        for key, column in list(itertools.islice(data.items(), _COLUMNS)):
            if isinstance(key, str) and type(column) is not dict:
                yield from columns_of(f'{name}["{key}"]', column)
        return
    is_of_jax = type(data).__name__ == "ArrayImpl" and not data.is_deleted()
    if not (is_of_jax or type(data) is numpy.ndarray or _is_instance(data, "pandas", "Series")):
        return
    if data.ndim not in (1, 2) or len(data) < _LEAST_ROWS or getattr(data.dtype, "kind", "O") not in "iuf":
        return
    if data.ndim == 2 and data.shape[1] > _COLUMNS:
        return
    rows = numpy.asarray(data)[:: -(-len(data) // _ROWS)]
    if rows.dtype.kind not in "iuf":
        return
    for at, column in enumerate(rows.reshape(len(rows), -1).T):
        label = name if name is None or data.ndim == 1 else f"{name}[:, {at}]"
        yield label, column.astype(numpy.float64).tobytes()
