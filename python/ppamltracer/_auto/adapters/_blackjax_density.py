"""Tells whether two functions are one density, so that their chains are one fit."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Iterator
from typing import Any

from ..._source import is_own

#: A function that uses more values than this is only the same as itself.
_MOST_PARTS = 1000
_PLAIN = (bool, int, float, complex, str, bytes, type(None), types.CodeType)


class Density:
    """A function's code, and the values that it used when it was traced.

    A function may be made anew for each chain, and one function may read other data for each fit.
    """

    def __init__(self, function: Any) -> None:
        self._parts: list[Any] = []
        for part in _parts_of(function, set()):
            self._parts.append(part if isinstance(part, _PLAIN) else _Same(part))
            if len(self._parts) > _MOST_PARTS:
                self._parts = [_Same(function)]
                break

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


def _parts_of(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        inner = [] if id(value) in seen else _used_by(value)
        seen.add(id(value))
    elif isinstance(value, functools.partial):
        inner = [value.func, value.args, value.keywords]
    elif isinstance(value, types.MethodType):
        inner = [value.__func__, value.__self__]
    elif isinstance(value, (tuple, list)):
        inner = list(value[:_MOST_PARTS])
    elif isinstance(value, dict):
        inner = list(value.items())[:_MOST_PARTS]
    else:
        yield value
        return
    yield len(inner)
    for part in inner:
        yield from _parts_of(part, seen)
