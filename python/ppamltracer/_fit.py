"""One run of a sampler. The helpers, the adapters of `--auto` and the authors of samplers all report through this."""

from __future__ import annotations

from . import _native
from ._errors import ClosedError, InvalidArgumentError, is_failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from typing_extensions import Self

    from ._draws import Role


class Fit:
    """What `Tracer.begin_fit` returns. End it with `end()`, or use it as a context manager."""

    def __init__(self, native: _native.Fit) -> None:
        self._native = native
        #: In the order in which they were added.
        self.chains: list[_native.Chain] = []
        #: Whether any draws have been given since it began or last ended.
        self.has_draws = False
        #: The size of each variable's draws, with its role.
        self._sizes: dict[str, tuple[int, Role]] = {}

    def add_chains(
        self, chains: int | Iterable[str], *, warm_up: int = 0, draws: int | None = None, in_step: bool = False
    ) -> list[_native.Chain]:
        """Adds so many chains, or chains of these names. Each is to make `warm_up` iterations, and then `draws`.

        The time of chains that advance `in_step`, as vectorised ones do, counts once.
        """
        if hasattr(chains, "__index__"):
            names = [f"chain {len(self.chains) + number}" for number in range(chains.__index__())]
        else:
            names = list(chains)
        added = self._native.add_chains(names, warm_up, draws, in_step)
        self.chains += added
        return added

    def add_draws(self, name: str, draws: Any, *, free: bool = True) -> None:
        """Diagnoses a variable's draws after warm-up, which are indexed by chain and then by draw.

        They may be nested lists, an array, or a list of arrays. An array that lies on disk is read a block at a time. A
        variable that is not `free` is computed from the parameters, and may be constant.
        """
        self._add_draws(name, draws, "free" if free else "derived")

    def _add_draws(self, name: str, draws: Any, role: Role) -> None:
        from ._draws import diagnose

        # One chain may stand for an ensemble, whose walkers each have draws.
        given = next(iter(draws.shape), 0) if hasattr(draws, "shape") else len(draws)
        if given > len(self.chains) > 1:
            raise InvalidArgumentError(
                f"the draws of {name!r} must be indexed by chain and then by draw, "
                f"but they are for {given} chains, and the fit has {len(self.chains)}"
            )
        self.has_draws = True
        parts = draws if isinstance(draws, list) else [draws]
        self._sizes[name] = sum(getattr(part, "nbytes", 0) for part in parts), role
        diagnose(self._native, name, draws, role)

    def end(self, *, failed: bool = False) -> None:
        """Writes its record, with the diagnostics. If its chains go on afterwards, give all draws and end it again."""
        self.has_draws = False
        self._native.end(failed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self.end(failed=is_failure(error))
        except ClosedError:
            # It would only hide the block's own outcome.
            pass
