"""The tracer: opening and closing, here and in other processes."""

from __future__ import annotations

import builtins
import os
import sys

from . import _auto_state, _link, _native
from ._cost import measured_link
from ._errors import ClosedError, InvalidArgumentError, OTFWriterInitializationError, TracerError
from ._fit import Fit
from ._link import Link
from ._phase import Counter, Phase, caller, restore
from ._shortage import note_shortage
from ._text import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Literal, TypeVar

    from typing_extensions import Self

    from ._text import Path, Text

    F = TypeVar("F", bound=Callable[..., Any])

# The tracers that this process, or a parent that forked it, has open.
_open: list[Tracer] = []


class Tracer:
    """A trace at `report_name_base`, or at $PPAMLTRACER_TRACE_BASE. Open it with `with` or `open()`.

    An option left at None takes its value from the environment. A pickled tracer, like its phases
    and counters, records into the same trace from any process that can reach the files.
    """

    # Class attributes, so that a 2014 subclass that never calls __init__ still has them.
    _settings: dict[str, Any] = dict.fromkeys(["base", "resolution", "enabled", "side_dir", "run_id", "max_size"])
    _link: Link | None = None
    # Set in a copy that was pickled while the tracer was open.
    _ticket: tuple[str, int] | None = None
    _with_blocks = 0
    # A `with` block opened it, so the last one to end closes it.
    _is_scoped = False
    # The process that last closed it. A worker forked afterwards may still join a later run.
    _closed_by: int | None = None

    def __init__(
        self,
        report_name_base: Path | None = None,
        *,
        resolution: Literal["us", "ns"] | None = None,
        enabled: bool | None = None,
        side_dir: Path | None = None,
        run_id: str | None = None,
        max_size: int | str | None = None,
    ) -> None:
        if resolution not in (None, "us", "ns"):
            raise InvalidArgumentError(f'the resolution must be "us" or "ns", not {resolution!r}')
        self._settings = {
            "base": None if report_name_base is None else os.fsdecode(report_name_base),
            "resolution": resolution,
            "enabled": None if enabled is None else bool(enabled),
            "side_dir": None if side_dir is None else os.fsdecode(side_dir),
            "run_id": run_id,
            "max_size": None if max_size is None else str(max_size),
        }

    def _is_connected(self) -> bool:
        return self._link is not None or self._ticket is not None

    def open(self) -> Self:
        """Opens the tracer until `close()` or the end of the process. Opening twice does nothing.

        In a notebook or at the prompt, this first closes any earlier tracer on the same base, so
        that running the cell again starts a new trace.
        """
        with _link.lock:
            if not self._is_connected():
                if hasattr(builtins, "get_ipython") or hasattr(sys, "ps1"):
                    self._close_predecessors()
                self._connect()
        return self

    def _close_predecessors(self) -> None:
        base = _native.base_for(self._settings["base"] or os.environ.get("PPAMLTRACER_TRACE_BASE", ""))
        for other in list(_open):
            trace = other._link and other._link.trace
            if (
                trace
                and trace != _auto_state.trace
                and not other._is_scoped
                and os.path.abspath(trace[0]) == os.path.abspath(base)
            ):
                Tracer.close(other)

    def _connect(self, *, inherit: bool = False, shared: bool = False) -> Link:
        connection = _native.Connection(**self._settings, inherit=inherit, trace_id=None, shared=shared)
        self._link = measured_link(connection, inherit)
        _open.append(self)
        return self._link

    def _follow(self, was_closed: bool) -> bool:
        """In a worker whose parent has opened the tracer again, moves to the new trace. False if there is none."""
        with _link.lock:
            old = self._link
            if old is None or self._ticket is not None or old.opener == os.getpid() or old.trace is None:
                return False
            try:
                settings = {**self._settings, "base": old.trace[0]}
                # Only the parent closes a worker's trace, so the new one is its own, even if it has ended.
                trace_id = _native.trace_id(old.trace[0]) if was_closed else None
                self._link = measured_link(_native.Connection(**settings, inherit=True, trace_id=trace_id), True)
            except TracerError:
                return False
        try:  # noqa: SIM105 (contextlib is slow to import)
            old.close()
        except TracerError:
            pass
        return True

    def close(self) -> None:
        """Ends the open calls as unfinished, and completes the files. Closing twice does nothing.

        Raises OTFWriterCloseError if any event was lost.
        """
        with _link.lock:
            if self._is_connected():
                self._closed_by = os.getpid()
            link, self._link, self._is_scoped = self._link, None, False
            ticket, self._ticket = self._ticket, None
            # A copy's link is shared, and closes once no copy uses it.
            if link is None or ticket is not None:
                return
            _open[:] = [other for other in _open if other is not self]
        link.close()

    def __enter__(self) -> Self:
        with _link.lock:
            if not self._is_connected():
                self._connect()
                self._is_scoped, self._with_blocks = True, 0
            self._with_blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._note_shortage(exception[1] if len(exception) > 1 else None, None)
        with _link.lock:
            self._with_blocks -= 1
            is_last = self._is_scoped and self._with_blocks <= 0
        if is_last:
            # Not through self: a 2014 subclass may have a `close` of its own that leads here.
            Tracer.close(self)

    def _note_shortage(self, error: object, phase: bytes | None) -> None:
        if (link := self._link) is not None:
            note_shortage(link.connection, error, phase)

    def _current_link(self, what: str) -> Link:
        with _link.lock:
            if self._link is not None:
                return self._link
            if self._ticket is not None:
                from ._workers import borrow

                own = (it._link for it in _open if it._link is not None and it._link.trace == self._ticket)
                self._link = next(own, None) or borrow(self, self._settings, self._ticket)
                return self._link
            # A spawned worker imports the main module again, and so makes a tracer that nobody opens.
            process = sys.modules.get("multiprocessing.process")
            has_closed = self._closed_by == os.getpid()
            if not has_closed and process is not None and process.parent_process() is not None:
                try:
                    return self._connect(inherit=True)
                except OTFWriterInitializationError as error:
                    remedy = "if the base differs in workers, pass them the parent's tracer or phases"
                    raise OTFWriterInitializationError(f"{error}; {remedy}") from None
        state = "has been closed" if has_closed else "has not been opened; use `with tracer:` or `tracer.open()`"
        raise ClosedError(f"cannot {what}: {self!r} {state}")

    def create_phase(self, name: Text) -> Phase:
        """The phase of this name. It is usable whenever the tracer is open."""
        return Phase(self, name)

    def create_counter(self, name: Text) -> Counter:
        """A series of numbers over time."""
        return Counter(self, name)

    def begin_fit(
        self,
        name: str | None = None,
        *,
        library: str | None = None,
        chains: int = 0,
        warm_up: int = 0,
        draws: int | None = None,
    ) -> Fit:
        """Begins the record of a sampler's run, at the caller's line. The last three are as for `Fit.add_chains`."""
        fit = self._begin_fit(name, library, caller())
        fit.add_chains(chains, warm_up=warm_up, draws=draws)
        return fit

    def _begin_fit(self, name: str | None, library: str | None, place: tuple[str, int] | None) -> Fit:
        begun: list[_native.Fit] = []
        self._use_link("begin a fit", lambda link: begun.append(_native.Fit(link.connection, name, library, place)))
        return Fit(begun[0])

    def traced(self, function: F) -> F:
        """Decorates a function with a phase named after it."""
        inner = getattr(function, "__func__", function)
        return Phase(self, getattr(inner, "__qualname__", type(inner).__qualname__))(function)

    def name_lane(self, name: Text) -> None:
        """Puts the calls that this thread, task or greenlet starts from now on in a lane of this name."""
        task = _native.current_task()
        connection = self._use_link(
            "name a lane", lambda link: link.connection.name_lane(task, encode(name))
        ).connection
        if task is not None:
            from ._tasks import when_done

            when_done(lambda: connection.release_task(task))

    def flush(self) -> None:
        """Shows buffered events to other OTF tools. Neither `load` nor surviving a crash needs it."""
        self._use_link("flush", lambda link: link.connection.flush())

    def _use_link(self, what: str, use: Callable[[Link], object]) -> Link:
        try:
            use(link := self._current_link(what))
        except (ClosedError, OTFWriterInitializationError) as error:
            if not self._follow(isinstance(error, ClosedError)):
                raise
            use(link := self._current_link(what))
        return link

    def __repr__(self) -> str:
        base = self._settings["base"]
        return f"{type(self).__name__}({'' if base is None else repr(base)})"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            name: value for name, value in vars(self).items() if name not in ("_link", "_with_blocks", "_is_scoped")
        }
        link = self._link
        if link is not None and link.trace is None:
            state["_settings"], state["_ticket"] = {**self._settings, "enabled": False}, ("", 0)
        elif link is not None:
            state["_ticket"] = link.trace
        return restore, (type(self),), state
