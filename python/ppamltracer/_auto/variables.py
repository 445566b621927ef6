"""`--auto=variables`: times the gradient of each variable's term, after the program's end."""

from __future__ import annotations

import timeit
import weakref
from typing import Any, Callable, NamedTuple

from .._native import monotonic_ns
from .hooks import guarded
from .session import Session
from .timed import OWN_WORK, Timed

MAX_MODELS = 5
ROUNDS = 15
ROUND_SECONDS = 0.004

Work = Callable[[], object]


class Term(NamedTuple):
    name: str
    place: tuple[str, int] | None
    gradient: Work


class Gradients(NamedTuple):
    """Compiled functions, with the same inputs."""

    terms: list[Term]
    whole: Work
    nothing: Work


_models: weakref.WeakKeyDictionary[Session, list[object]] = weakref.WeakKeyDictionary()


def measure_later(session: Session, library: str, model: Any, name: str, compile: Callable[[], Gradients]) -> None:
    """Once for each model."""
    seen = _models.setdefault(session, [])
    if any(model is other for other in seen):
        return
    if len(seen) == MAX_MODELS:
        return session.remark(f"only the variables of the first {MAX_MODELS} models were measured")
    seen.append(model)
    measure = guarded(session, f"{library}.variables", lambda: _measure(session, name, compile))
    if session.may_be_killed():
        with Timed(OWN_WORK):
            measure()
    else:
        session.afterwards(measure)


def _measure(session: Session, name: str, compile: Callable[[], Gradients]) -> None:
    terms, whole, nothing = compile()
    call_ns, *others = _quickest_ns([nothing, whole, *(term.gradient for term in terms)])
    whole_ns, *terms_ns = (max(ns - call_ns, 0) for ns in others)
    rows = [{"name": term.name, "place": term.place, "gradient_ns": ns} for term, ns in zip(terms, terms_ns)]
    session.send({"name": name, "gradient_ns": whole_ns, "call_ns": call_ns, "terms": rows})


def _seconds(work: Work, repeats: int) -> float:
    return timeit.timeit(work, number=repeats, timer=monotonic_ns) / 1e9


def _quickest_ns(works: list[Work]) -> list[int]:
    """They take turns, so that a slow moment of the machine cannot single one out."""
    for work in works:
        work()
    repeats = [max(1, round(ROUND_SECONDS / _seconds(work, 1))) for work in works]
    rounds = [[_seconds(work, n) / n for work, n in zip(works, repeats)] for _ in range(ROUNDS)]
    return [round(min(seconds) * 1e9) for seconds in zip(*rounds)]
