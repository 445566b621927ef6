"""Hands a variable's draws to the diagnostics, a block of elements at a time."""

from __future__ import annotations

import array
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Union

from . import _native
from ._errors import InvalidArgumentError

#: So many numbers are copied at a time.
BLOCK_NUMBERS = 2_000_000

#: The data may leave a discrete parameter only one value, and a derived variable may be constant.
Role = Literal["free", "discrete", "derived"]
Index = tuple[Union[int, slice], ...]


def diagnose(fit: _native.Fit, name: str, draws: Any, role: Role) -> None:
    if hasattr(draws, "shape") or (len(draws) > 0 and all(hasattr(chain, "shape") for chain in draws)):
        _diagnose_arrays(fit, name, draws, role)
    else:
        _diagnose_lists(fit, name, draws, role)


def _refusal(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the draws of {name!r} must be indexed by chain and then by draw, and all have one shape"
    )


def _diagnose_arrays(fit: _native.Fit, name: str, draws: Any, role: Role) -> None:
    import numpy

    parts = [draws] if hasattr(draws, "shape") else list(draws)
    # Indexing one of JAX's arrays would compile.
    parts = [numpy.asarray(part) if hasattr(part, "block_until_ready") else part for part in parts]
    whole_shape = tuple(draws.shape) if hasattr(draws, "shape") else (len(parts), *parts[0].shape)
    if len(whole_shape) < 2 or any(part.shape != parts[0].shape for part in parts):
        raise _refusal(name)
    (chains, length), shape = whole_shape[:2], whole_shape[2:]
    if 0 in whole_shape or not fit.admits(role, math.prod(whole_shape)):
        return
    axes = (slice(None),) * (len(parts[0].shape) - len(shape))
    for index, first, count in _blocks(shape, max(1, BLOCK_NUMBERS // (chains * length))):
        doubles = b"".join(numpy.asarray(part[(*axes, *index)], dtype=numpy.float64).tobytes() for part in parts)
        fit.add_draws((name, shape, role), chains, (first, count), doubles)


def _blocks(shape: Sequence[int], most: int) -> Iterator[tuple[Index, int, int]]:
    """Runs of consecutive elements, each with its index, the rank of its first element, and its length."""
    if math.prod(shape) <= most:
        yield (), 0, math.prod(shape)
        return
    # The axes after this one fit in a block whole, and those before it are taken one index at a time.
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    inner, first = math.prod(shape[axis + 1 :]), 0
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], most // inner):
            stop = min(start + most // inner, shape[axis])
            yield (*outer, slice(start, stop)), first, (stop - start) * inner
            first += (stop - start) * inner


def _is_sequence(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str) and getattr(item, "ndim", 1) > 0


def _diagnose_lists(fit: _native.Fit, name: str, draws: Any, role: Role) -> None:
    """It needs no NumPy."""
    whole_shape, level = [], [draws]
    while level and _is_sequence(level[0]):
        whole_shape.append(len(level[0]))
        if any(not _is_sequence(item) or len(item) != whole_shape[-1] for item in level):
            raise _refusal(name)
        level = list(itertools.chain.from_iterable(level))
    if level and len(whole_shape) < 2:
        raise _refusal(name)
    if level and fit.admits(role, len(level)):
        shape, doubles = whole_shape[2:], array.array("d", level).tobytes()
        fit.add_draws((name, shape, role), whole_shape[0], (0, math.prod(shape)), doubles)
