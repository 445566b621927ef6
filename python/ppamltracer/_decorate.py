"""Wrappers that time a function's work, whenever that happens."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Generator
from contextlib import AbstractContextManager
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
    else:
        wrap = _wrap_function
    return cast(F, functools.wraps(function)(wrap(running, function)))


def _wrap_function(running: Timer, function: Function) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        with running:
            return function(*args, **kwargs)

    return timed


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
