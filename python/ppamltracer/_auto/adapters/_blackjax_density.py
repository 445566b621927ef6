"""Tells whether two functions are one density, so that their chains are one fit."""

from __future__ import annotations

import copy
import functools
import sys
import types
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from ..._source import is_own

#: A function that uses more values than this is only the same as itself.
_MOST_PARTS = 1000
#: NumPy's arrays can be overwritten, so those up to this size are told apart by their contents.
_MOST_HASHED_BYTES = 1_000_000
_PLAIN = (bool, int, float, complex, str, bytes, type(None), types.CodeType)


class Density:
    """A function's code, and the values that it used when it was traced.

    A function may be made anew for each chain, and one function may read other data for each fit.
    """

    def __init__(self, function: Any) -> None:
        import jax

        self._parts: list[Any] = []
        #: The shapes of the values that were only placeholders, as the arguments of a jitted function are.
        self.unknown_shapes: set[tuple[int, ...]] = set()
        #: Under `vmap`, it reads other data for each chain.
        self.is_batched = False
        for part in _parts_of(function, [], set()):
            if isinstance(part, jax.core.Tracer):
                self.unknown_shapes.add(part.shape)
                self.is_batched |= getattr(part, "batch_dim", None) is not None
            self._parts.append(_comparable(part))
            if len(self._parts) > _MOST_PARTS:
                self._parts = [_Same(function)]
                break

    def given(self, data: Sequence[Any]) -> Density:
        """With the values from which its placeholders come."""
        known = copy.copy(self)
        known._parts = [*self._parts, *(_comparable(getattr(it, "val", it)) for it in data)]
        known.is_batched |= any(getattr(it, "batch_dim", None) is not None for it in data)
        return known

    def codes(self) -> list[types.CodeType]:
        return [part for part in self._parts if isinstance(part, types.CodeType)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Density) and self._parts == other._parts


class _Same:
    """Equal only for one object, which it does not keep alive if it can help that."""

    def __init__(self, value: Any) -> None:
        try:
            self._get: Any = weakref.ref(value)
        except TypeError:
            self._get = lambda: value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._get() is other._get() is not None


def _comparable(value: Any) -> Any:
    import numpy

    if isinstance(value, (numpy.ndarray, numpy.generic)) and value.nbytes <= _MOST_HASHED_BYTES:
        return value.shape, hash(value.tobytes())
    return value if isinstance(value, _PLAIN) else _Same(value)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _used_by(function: types.FunctionType) -> list[Any]:
    code = function.__code__
    is_users = is_own(code.co_filename, function.__module__)
    names = [name for name in _names_in(code) if is_users and name in function.__globals__]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, function.__kwdefaults__, cells, [function.__globals__[name] for name in names]]


def _is_users_object(value: Any) -> bool:
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or "<none>"
    return hasattr(value, "__dict__") and (is_own(file, module) or isinstance(value, types.SimpleNamespace))


def _members_used(instance: Any, names: list[str]) -> list[Any]:
    """Those of these names, and those that its methods among them use. Others may hold results, which change."""
    members = {name: it for owner in [*reversed(type(instance).__mro__), instance] for name, it in vars(owner).items()}
    used, waiting = {}, ["__call__", *names]
    while waiting:
        if (name := waiting.pop()) in members and name not in used:
            used[name] = member = members[name].fget if isinstance(members[name], property) else members[name]
            waiting += _names_in(member.__code__) if isinstance(member, types.FunctionType) else []
    return list(used.values())


def _parts_of(value: Any, names: list[str], seen: set[int]) -> Iterator[Any]:
    """`names` are those in the function that uses the value."""
    function = value.func if isinstance(value, functools.partial) else value
    if isinstance(function, (types.FunctionType, types.MethodType)) and hasattr(function, "__code__"):
        names = list(_names_in(function.__code__))
    if isinstance(value, functools.partial):
        inner: list[Any] = [value.func, value.args, value.keywords]
    elif isinstance(value, types.MethodType):
        inner = [value.__func__, value.__self__]
    elif isinstance(value, (tuple, list)):
        inner = list(value[:_MOST_PARTS])
    elif isinstance(value, dict):
        inner = list(value.items())[:_MOST_PARTS]
    elif isinstance(value, types.FunctionType) or _is_users_object(value):
        is_function = isinstance(value, types.FunctionType)
        inner = [] if id(value) in seen else _used_by(value) if is_function else _members_used(value, names)
        seen.add(id(value))
    else:
        yield value
        return
    yield len(inner)
    for part in inner:
        yield from _parts_of(part, names, seen)
