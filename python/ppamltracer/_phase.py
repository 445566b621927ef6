"""Phases, spans and counters."""

from __future__ import annotations

import os
import sys

from . import _native
from ._errors import ClosedError, InvalidArgumentError
from ._system import monotonic_lead_ns
from ._text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Literal, SupportsFloat, TypeVar, Union

    from typing_extensions import Self

    from ._link import Link, Owner
    from ._text import Text

    F = TypeVar("F", bound=Callable[..., Any])
    T = TypeVar("T")
    Value = Union[SupportsFloat, str, bytes]

_PACKAGE = os.path.dirname(__file__) + os.sep
# Ways of marking a call, after start and stop. Each has a cost of its own.
_WITH_BLOCK, _DECORATOR = 1, 2


def restore(cls: type[T]) -> T:
    """An object for pickle to fill in. A subclass's __init__ may take anything, so it is not called."""
    return cls.__new__(cls)


def caller() -> tuple[str, int]:
    """The nearest line outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0


class _Named(_native.Defined):
    """Something that is defined in its tracer at first use, and again each time that is reopened."""

    def __init__(self, tracer: Owner, name: Text) -> None:
        self._encoded_name = encode(name)
        self.tracer = tracer
        self.name = name

    def _unbind(self) -> None:
        self._bind((0, 0))

    def _unbind_if_closed(self, link: Link) -> None:
        """Another thread may have closed the tracer, and unbound its users, while this was being defined."""
        if self.tracer._link is not link:
            self._unbind()

    def _follow(self, was_closed: bool) -> bool:
        return self.tracer._follow(was_closed)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tracer!r}, {self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (type(self),), vars(self)


class Counter(_Named):
    """A series of numbers over time."""

    def _define(self) -> None:
        self.tracer._use_link(f"sample the counter {self.name!r}", self._define_in)

    def _define_in(self, link: Link) -> None:
        link.users[id(self)] = self
        self._bind(link.connection.counter(self._encoded_name))
        self._unbind_if_closed(link)

    if TYPE_CHECKING:

        def sample(self, value: SupportsFloat) -> None:
            """Records the counter's value now."""


class Phase(_Named):
    """A named kind of work. Time a call with `running()`, `start()` and `stop()`, or by decorating.

    `with phase:` is optional and does not time anything: it only bounds the phase's lifetime.
    """

    __slots__ = ("_native_running",)
    _native_running: Running
    _has_ended = False
    _with_blocks = 0

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        phase = super().__new__(cls)
        phase._native_running = Running(phase)
        # The native context manager would bypass what a subclass overrides.
        is_plain = cls._start is Phase._start and cls._stop is Phase._stop
        phase._set_running(phase._native_running if is_plain else RunningThroughMethods(phase, {}))
        return phase

    def __init__(self, tracer: Owner, name: Text) -> None:
        super().__init__(tracer, name)
        self._location: tuple[str, int] | None = caller()

    if TYPE_CHECKING:

        def start(self, /, **values: Value) -> None:
            """Starts a call on this thread, task or greenlet."""

        def stop(self, /, **values: Value) -> None:
            """Stops the latest open call."""

        def running(self, /, **values: Value) -> Running:
            """A context manager that times one call."""

        _start = start
        _stop = stop

    def _define(self) -> None:
        what = f"use the phase {self.name!r}"
        if self._has_ended:
            raise ClosedError(f"cannot {what}: its `with` block has ended")
        self.tracer._use_link(what, self._define_in)

    def _define_in(self, link: Link) -> None:
        link.users[id(self)] = self
        location = None if self._location is None else (os.fsencode(self._location[0]), self._location[1])
        bits = link.connection.phase(self._encoded_name, location)
        self._bind(bits)
        self._native_running._bind(bits)
        self._unbind_if_closed(link)

    def _unbind(self) -> None:
        super()._unbind()
        self._native_running._bind((0, 0))

    def __enter__(self) -> Self:
        self._has_ended = False
        self._define()
        self._with_blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._with_blocks -= 1
        if self._with_blocks <= 0:
            self._has_ended = True
            self._unbind()

    def _stop_after_close(self) -> None:
        """For leaving `running()` once the phase or its tracer is closed. Only the tracer's closing ends the call."""
        try:
            if self._has_ended:
                Phase(self.tracer, self.name).stop()
        except ClosedError:
            # It would only hide the block's own outcome.
            pass

    def _running_through_methods(self, values: dict[str, Value]) -> RunningThroughMethods:
        return RunningThroughMethods(self, values)

    def __call__(self, function: F) -> F:
        """Decorates a function, a method, a coroutine function or a generator function."""
        return self.running()(function)

    def begin(self, /, *, lane: Text | None = None, **values: Value) -> Span:
        """Starts a call that may overlap others, and may end in any thread, task or callback."""
        return Span(self._begin(None if lane is None else encode(lane), values))

    def record(
        self,
        start: SupportsFloat,
        end: SupportsFloat,
        /,
        *,
        lane: Text = "recorded",
        clock: Literal["perf_counter", "epoch"] = "perf_counter",
        **values: Value,
    ) -> None:
        """Records a call that has already finished, in seconds from time.perf_counter() or time.time()."""
        try:
            start_ns, end_ns = round(float(start) * 1e9), round(float(end) * 1e9)
        except (OverflowError, ValueError) as error:
            raise InvalidArgumentError(f"cannot record a call from {start!r} to {end!r}") from error
        self.record_ns(start_ns, end_ns, lane=lane, clock=clock, **values)

    def record_ns(
        self,
        start: int,
        end: int,
        /,
        *,
        lane: Text = "recorded",
        clock: Literal["perf_counter", "epoch"] = "perf_counter",
        **values: Value,
    ) -> None:
        """As `record`, in nanoseconds from time.perf_counter_ns() or time.time_ns()."""
        if clock not in ("perf_counter", "epoch"):
            raise InvalidArgumentError(f'the clock must be "perf_counter" or "epoch", not {clock!r}')
        lead = 0 if clock == "epoch" else monotonic_lead_ns()
        if not (0 <= start + lead < 2**64 and 0 <= end + lead < 2**64):
            raise InvalidArgumentError(f"cannot record a call from {start!r} ns to {end!r} ns")
        self._record(encode(lane), clock == "epoch", start + lead, end + lead, values)

    def _record_between(self, start_ns: int, end_ns: int, lane: str, /, **values: Value) -> None:
        """On the tracer's own clock, which a test suite that freezes time leaves alone."""
        self._record(encode(lane), False, min(start_ns, end_ns), end_ns, values)


class _RunningType(type):
    """`with` finds `Running`'s methods in its slots, but contextlib.ExitStack calls what it finds on the class.

    A slot cannot be called, so this gives it the unbound methods.
    """

    @property
    def __enter__(cls) -> Any:
        return cls._enter  # type: ignore[attr-defined]

    @property
    def __exit__(cls) -> Any:
        return cls._exit  # type: ignore[attr-defined]


class Running(_native.Defined, metaclass=_RunningType):
    """What `Phase.running()` returns. It keeps no state, so one serves all threads and depths."""

    # Bound once: binding them for each `with` would cost more than recording the call.
    __slots__ = ("__enter__", "__exit__", "phase")

    def __init__(self, phase: Phase) -> None:
        self.phase = phase
        self._set_style(_WITH_BLOCK)
        self.__enter__, self.__exit__ = self._enter, self._exit  # type: ignore[attr-defined, method-assign]

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...

    def _define(self) -> None:
        self.phase._define()

    def _follow(self, was_closed: bool) -> bool:
        return self.phase._follow(was_closed)

    def _stop_after_close(self) -> None:
        self.phase._stop_after_close()

    def _note_shortage(self, error: MemoryError) -> None:
        self.phase.tracer._note_shortage(error, self.phase._encoded_name)

    def __call__(self, function: F) -> F:
        from ._decorate import decorate

        self._set_style(_DECORATOR)
        return decorate(self, function)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.phase, "_native_running")


class RunningThroughMethods:
    """What `Phase.running()` returns in a subclass that overrides `_start` or `_stop`."""

    __slots__ = ("phase", "values")

    def __init__(self, phase: Phase, values: dict[str, Value]) -> None:
        self.phase = phase
        self.values = values

    def __enter__(self) -> None:
        self.phase._start(**self.values)

    def __exit__(self, *exception: object) -> None:
        try:
            self.phase._stop()
        except ClosedError:
            self.phase._stop_after_close()

    def __call__(self, function: F) -> F:
        from ._decorate import decorate

        return decorate(self, function)


class Span:
    """A running call from `Phase.begin()`. End it with `end()`, or use it as a context manager."""

    __slots__ = ("_span",)

    def __init__(self, span: _native.OpenSpan) -> None:
        self._span = span

    def end(self, /, **values: Value) -> None:
        """Ends the call. Ending it again does nothing."""
        self._span.end(values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self.end()
        except ClosedError:
            pass


# The methods that are declared above for the type checker. CPython speeds up a call only if the method belongs to the
# object's exact class, so they cannot be inherited from a native one.
_native.add_event_methods(Phase, Running, Counter)
