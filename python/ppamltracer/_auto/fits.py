"""One run of a sampler: its stages, its chains, and the figures that `run` turns into counters."""

from __future__ import annotations

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator
from typing import Any

from .._native import monotonic_ns
from .._phase import Span
from .session import OWN_WORK, Session, Timed, compiling_seconds

WARM_UP, SAMPLING, BOTH = range(3)
USUAL_NAMES = ("warm-up", "sampling", "warm-up and sampling")
PYMC_NAMES = ("tuning", "drawing", "tuning and drawing")
#: Beyond so many numbers, only some of a fit's parameters are diagnosed.
MAX_NUMBERS = 32_000_000
NOTICEABLE_BYTES = 4_000_000

current: contextvars.ContextVar[Fit | None] = contextvars.ContextVar("ppamltracer.fit", default=None)


class Fit:
    def __init__(self, session: Session, names: tuple[str, str, str] = USUAL_NAMES) -> None:
        self.session, self.names = session, names
        #: By `WARM_UP`, `SAMPLING` and `BOTH`, summed over the chains. `None` is for what the library does not count.
        self.seconds = [0.0, 0.0, 0.0]
        self.gradients: list[int | None] = [None, None, None]
        self.divergences: int | None = None
        #: Each variable's, by chain and then by draw.
        self.draws: list[Any] = []
        self.end_ns: int | None = None
        self.stage: str | None = None
        self._since = 0.0
        #: The outer library's adapter does, so the inner one's must not.
        self.times_its_chains = False
        self._running: dict[str, tuple[int, Span, float]] = {}

    def enter(self, stage: str | None) -> None:
        """What this thread does from now on. It does nothing while chains have lanes, or they would count twice."""
        if stage == self.stage:
            return
        now = time.perf_counter() - compiling_seconds()
        if self.stage is not None:
            Timed(self.stage).__exit__()
        if self.stage in self.names:
            self.seconds[self.names.index(self.stage)] += now - self._since
        if stage is not None:
            Timed(stage).__enter__()
        self.stage, self._since = stage, now

    @contextlib.contextmanager
    def as_a_whole(self, stage: int = BOTH) -> Iterator[None]:
        """For a block that runs all chains, and does not tell them apart. Its compilations are nested in it."""
        before = self.stage
        self.enter(self.names[stage])
        try:
            yield
        finally:
            self.enter(before)

    def move_chain(self, lane: str, stage: int | None) -> None:
        """What the chain on this lane does from now on. Any thread may say so."""
        if running := self._running.pop(lane, None):
            before, span, since = running
            span.end()
            self.seconds[before] += time.perf_counter() - since
        if stage is not None:
            self._running[lane] = stage, self.session.phase(self.names[stage]).begin(lane=lane), time.perf_counter()

    @contextlib.contextmanager
    def chains_paused(self) -> Iterator[None]:
        stages = {lane: running[0] for lane, running in list(self._running.items())}
        for lane in stages:
            self.move_chain(lane, None)
        try:
            yield
        finally:
            for lane, stage in stages.items():
                self.move_chain(lane, stage)

    def count_gradients(self, stage: int, count: Any) -> None:
        self.gradients[stage] = (self.gradients[stage] or 0) + int(count)

    def count_divergences(self, count: Any) -> None:
        self.divergences = (self.divergences or 0) + int(count)

    def end(self) -> None:
        self.enter(None)
        for lane in list(self._running):
            self.move_chain(lane, None)

    def report(self) -> None:
        if not any(self.seconds):
            return
        counted = [stage for stage, count in enumerate(self.gradients) if count is not None]
        if counted == [SAMPLING] and self.seconds[WARM_UP]:
            self.session.remark("the sampler does not count the gradients of its warm-up, so `gradients` lacks them")
        fit = {
            "end_ns": self.end_ns or monotonic_ns(),
            "seconds": sum(self.seconds),
            "gradients": sum(count or 0 for count in self.gradients) if counted else None,
            "gradient_seconds": sum(self.seconds[stage] for stage in ([0, 1, 2] if BOTH in counted else counted)),
            "divergences": self.divergences,
            "has_sampled": any(self.seconds[SAMPLING:]),
            "draws": self._save_draws() if self.draws else None,
        }
        self.session.send({"fit": fit})

    def _save_draws(self) -> dict[str, Any]:
        import numpy

        arrays = [numpy.asarray(variable) for variable in self.draws]
        (chains, draws), file = arrays[0].shape[:2], self.session.new_file(".draws")
        arrays = [it for it in arrays if it.shape[:2] == (chains, draws) and it.size and it.dtype.kind in "biuf"]
        step = math.ceil(sum(array.size for array in arrays) / MAX_NUMBERS)
        if step > 1:
            self.session.remark(f"the draws are so many that ESS and R-hat are from one parameter in {step}")
        blocks = [array.reshape(chains, draws, -1)[:, :, ::step] for array in arrays]
        with saving(8 * sum(block.size for block in blocks)), open(file, "wb") as out:
            out.writelines(numpy.ascontiguousarray(block, dtype=float).data for block in blocks)
        return {"file": file, "chains": chains, "draws": draws, "elements": [block.shape[2] for block in blocks]}


def saving(size: int) -> contextlib.AbstractContextManager[None]:
    """Saving draws cannot wait, since the program may change them. Where it takes a while, it is a phase of its own."""
    return Timed(OWN_WORK) if size > NOTICEABLE_BYTES else contextlib.nullcontext()


@contextlib.contextmanager
def fitting(session: Session, names: tuple[str, str, str] = USUAL_NAMES) -> Iterator[Fit]:
    """Where one library drives another, both get the same fit, which the outer one names and reports."""
    if (outer := current.get()) is not None and outer.session is session:
        yield outer
        return
    fit = Fit(session, names)
    token = current.set(fit)
    try:
        yield fit
    finally:
        current.reset(token)
        fit.end()
        fit.report()


def posterior_of(result: Any) -> list[Any]:
    """From ArviZ's `InferenceData` or a `DataTree`."""
    return [it.values for it in result["posterior"].data_vars.values() if it.dims[:2] == ("chain", "draw")]
