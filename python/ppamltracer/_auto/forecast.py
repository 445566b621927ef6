"""What a step of a library is about to store, worked out from shapes."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Iterable
from typing import Any

from .._source import Place, own_line
from .session import Session

#: While variables come one at a time, the forecast is noted again whenever it has grown by this factor, from this size.
_NOTABLE_GROWTH, _NOTABLE_BYTES = 1.1, 20_000_000


@dataclasses.dataclass
class Stored:
    name: str
    #: "parameter", "deterministic", "log_likelihood", "prediction" or "warm_up".
    kind: str
    bytes: int
    place: Place | None


def bytes_of(shape: Iterable[int], dtype: Any) -> int:
    import numpy

    return math.prod(map(int, shape)) * int(numpy.dtype(dtype).itemsize)


class Forecast:
    """`step` is "sampling", "loading", "log_likelihood" or "predictions"."""

    def __init__(self, session: Session, step: str, library: str, fit_ns: int | None) -> None:
        self._session, self._noted_bytes, self._has_alerted = session, 0, False
        self._fields = {
            "step": step,
            "library": library,
            "place": own_line(),
            "pid": os.getpid(),
            "fit_began_ns": fit_ns,
        }
        self.variables: dict[tuple[str, str], Stored] = {}
        #: With the copies that the library makes.
        self.growth_bytes = 0

    def add(self, variable: Stored, copies: float = 1) -> None:
        """Of several sizes of one variable the largest counts, since a loop first shows that of one step."""
        known = self.variables.get((variable.name, variable.kind))
        if variable.bytes > (known_bytes := known.bytes if known else 0):
            # A count of draws may have come as one of NumPy's integers.
            variable.bytes = int(variable.bytes)
            self.variables[variable.name, variable.kind] = variable
            self.growth_bytes += round(copies * (variable.bytes - known_bytes))

    def note_if_grown(self) -> None:
        """For before a variable's memory is taken, when more variables may follow."""
        if self.growth_bytes >= max(_NOTABLE_BYTES, _NOTABLE_GROWTH * self._noted_bytes):
            self.note()

    def note(self) -> None:
        if not self.variables or (self._noted_bytes and self._noted_bytes == self.growth_bytes):
            return
        # A loop may make thousands of small predictions, and one note says all there is to say of those.
        subject = self._fields["step"], self._fields["place"], self._fields["fit_began_ns"]
        if self.growth_bytes < _NOTABLE_BYTES and subject == self._session.last_forecast and not self._noted_bytes:
            return
        self._noted_bytes, self._session.last_forecast = self.growth_bytes, subject
        fields = {**self._fields, "variables": list(self.variables.values()), "growth_bytes": self.growth_bytes}
        text = json.dumps(fields, default=vars, ensure_ascii=False).encode(errors="replace").decode()
        noted, is_too_large = self._session.link.connection.add_forecast(text)
        # The room is that from before the step took any.
        self._fields["limit"] = json.loads(noted)["limit"]
        if is_too_large and not self._has_alerted:
            self._has_alerted = True
            self._session.alert(noted)
