"""Wrappers that time a function's work, whenever that happens."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Generator
from contextlib import AbstractContextManager
from types import FunctionType
from typing import Any, Callable, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]
Timer = AbstractContextManager[None]


def decorate(running: Timer, function: F) -> F:
    if isinstance(function, (staticmethod, classmethod)):
        return cast(F, type(function)(decorate(running, function.__func__)))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"a phase decorates a function, not {function!r}")
    if inspect.isasyncgenfunction(function):
        wrap = _wrap_async_generator
    elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        wrap = _wrap_coroutine
    elif inspect.isgeneratorfunction(function):
        wrap = _wrap_generator
    elif isinstance(function, FunctionType) and _takes_only_positions(function):
        wrap = _wrap_plain_function
    else:
        wrap = _wrap_function
    return cast(F, functools.wraps(function)(wrap(running, function)))


def _wrap_function(running: Timer, function: Function) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        with running:
            return function(*args, **kwargs)

    return timed


def _takes_only_positions(function: FunctionType) -> bool:
    """Whether it has a fixed number of parameters, all of which may be given by position."""
    code = function.__code__
    has_more = code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return not has_more and all(name.isidentifier() for name in code.co_varnames[: code.co_argcount])


def _wrap_plain_function(running: Timer, function: Function) -> Function:
    """With the function's own parameters: packing and unpacking them would cost more than recording the call."""
    code = function.__code__
    timed = _wrapper_maker(code.co_varnames[: code.co_argcount], code.co_posonlyargcount)(running, function)
    timed.__defaults__ = function.__defaults__
    return timed


@functools.cache
def _wrapper_maker(names: tuple[str, ...], positional_only: int) -> Callable[[Timer, Function], Function]:
    parameters = [*names[:positional_only], *["/"][:positional_only], *names[positional_only:]]
    running, function = (name + "_" * max(map(len, names), default=0) for name in ["running", "function"])
    source = f"""def make({running}, {function}):
        def timed({", ".join(parameters)}):
            with {running}:
                return {function}({", ".join(names)})
        return timed"""
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<ppamltracer>", "exec"), namespace)
    return cast(Callable[[Timer, Function], Function], namespace["make"])


def _wrap_coroutine(running: Timer, function: Function) -> Function:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        with running:
            return await function(*args, **kwargs)

    return timed


def _wrap_generator(running: Timer, function: Function) -> Function:
    """Each resumption is a call, so the consumer's time is left out."""

    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, message = generator.send, None
        while True:
            try:
                with running:
                    item = resume(message)
            except StopIteration as finished:
                return finished.value
            try:
                resume, message = generator.send, (yield item)
            except GeneratorExit:
                # Untimed: the collector may close a generator long after its tracer.
                generator.close()
                raise
            except BaseException as thrown:
                resume, message = generator.throw, thrown

    return timed


def _wrap_async_generator(running: Timer, function: Function) -> Function:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, message = generator.asend, None
        while True:
            try:
                with running:
                    item = await resume(message)
            except StopAsyncIteration:
                return
            try:
                resume, message = generator.asend, (yield item)
            except GeneratorExit:
                await generator.aclose()
                raise
            except BaseException as thrown:
                resume, message = generator.athrow, thrown

    return timed
