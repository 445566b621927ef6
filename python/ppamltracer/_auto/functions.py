"""`--functions`: chooses and names the functions. The native module records their calls."""

from __future__ import annotations

import os
import sys
import weakref

from .. import _native
from .._source import is_ours, is_own
from .._system import after_fork
from .._text import encode
from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable

    from .session import Session

# The ids that Python has not set aside for debuggers, coverage, cProfile and optimisers.
_FREE_TOOL_IDS = (3, 4)
_current: Functions | None = None


def _describe(code: CodeType) -> tuple[bytes, bytes, int] | None:
    frame = sys._getframe(1)
    while frame.f_code is not code and frame.f_back is not None:
        frame = frame.f_back
    return None if _current is None else _current.describe(code, frame.f_globals)


_hooks = _native.FunctionHooks(_describe)
after_fork(_hooks.disown_calls)
_CALLBACKS = dict(_hooks.callbacks(getattr(getattr(sys, "monitoring", None), "DISABLE", None)))
_EVENTS = {"call": _CALLBACKS["PY_START"], "return": _CALLBACKS["PY_RETURN"]}


def _profile(frame: FrameType, event: str, _: object) -> None:
    """A new thread starts with this, and goes on with the native function."""
    if _current is None:
        return sys.setprofile(None)
    _hooks.profile_this_thread(_profile)
    if event in _EVENTS:
        _EVENTS[event](frame.f_code)


def _measure_left_out_calls() -> None:
    """A profile function also sees the calls that are not recorded, and net times leave out what it adds to them."""
    calls, rounds, text = 100, 7, "text"

    def ignored() -> None:
        pass

    def functions() -> None:
        for _ in range(calls):
            ignored()

    def builtins() -> None:
        for _ in range(calls // 2):
            len(text)
            text.isdigit()

    def usual_ps(loop: Callable[[], None]) -> int:
        times = []
        for _ in range(rounds):
            start = _native.monotonic_ns()
            loop()
            times.append(_native.monotonic_ns() - start)
        return sorted(times)[rounds // 2] * 1000 // calls

    _hooks.set_left_out_costs(0, 0)
    plain = [usual_ps(functions), usual_ps(builtins)]
    _hooks.profile_this_thread(_profile)
    profiled = [usual_ps(functions), usual_ps(builtins)]
    sys.setprofile(None)
    _hooks.set_left_out_costs(*(max(slow - quick, 0) for slow, quick in zip(profiled, plain)))


class Functions:
    def __init__(self, session: Session, patterns: str) -> None:
        global _current
        self._session, self._filter = session, _native.FunctionFilter(patterns)
        #: By address, which another code object may get once this one is gone.
        self._known: dict[int, weakref.ref[CodeType]] = {}
        self._places: dict[str, tuple[str, int]] = {}
        self._tool: int | None = None
        _current = self
        _hooks.record_into(session.link.connection)
        if sys.version_info >= (3, 12):
            self._monitor()
        else:
            imports.when_loaded("threading", self._profile_new_threads)
            _measure_left_out_calls()
        self._measure_cost()

    if sys.version_info >= (3, 12):

        def _monitor(self) -> None:
            monitoring = sys.monitoring
            self._tool = next((tool for tool in _FREE_TOOL_IDS if monitoring.get_tool(tool) is None), None)
            if self._tool is None:
                return self._session.remark("other tools have all of sys.monitoring's ids, so no function was recorded")
            monitoring.use_tool_id(self._tool, "ppamltracer")
            events = 0
            for name, callback in _CALLBACKS.items():
                monitoring.register_callback(self._tool, getattr(monitoring.events, name), callback)
                events |= getattr(monitoring.events, name)
            monitoring.set_events(self._tool, events)
            # An earlier block in this notebook may have chosen other functions.
            monitoring.restart_events()

    def _profile_new_threads(self, threading: Any) -> None:
        # The program may have a module of its own by that name.
        if not hasattr(threading, "setprofile"):
            return
        threading.setprofile(_profile)
        # A notebook's kernel has threads of its own.
        if any(type(it).__module__ in ("threading", "__main__") and not it.daemon for it in threading.enumerate()[1:]):
            self._session.remark(
                "before Python 3.12, the functions of threads that are already running are not recorded"
            )

    def _measure_cost(self) -> None:
        def recorded() -> None:
            pass

        def ignored() -> None:
            pass

        def marked(calls: int) -> None:
            for _ in range(calls):
                recorded()

        def unmarked(calls: int) -> None:
            for _ in range(calls):
                ignored()

        # A profile function slows all functions down, so it comes after the unmarked loop.
        def profile() -> None:
            if sys.version_info < (3, 12):
                _hooks.profile_this_thread(_profile)

        _hooks.measure_cost(recorded.__code__, (marked, unmarked), profile)
        profile()

    def describe(self, code: CodeType, namespace: dict[str, Any]) -> tuple[bytes, bytes, int] | None:
        address, file, module = id(code), code.co_filename, str(namespace.get("__name__"))
        known, forget = self._known, _hooks.forget
        known[address] = weakref.ref(code, lambda _: (forget(address), known.pop(address, None)))
        function = getattr(code, "co_qualname", code.co_name)
        # Such code runs in the main module too: that of `dataclasses` and its kin, and what starts a worker.
        is_generated = file == "<string>" and ("__file__" in namespace or self._session.is_worker)
        if module in ("__main__", "__mp_main__"):
            module, label = "__main__", _name_of_script(namespace)
        else:
            label = module
        names = [encode(f"{label}.{function}"), encode(function), encode(module)]
        if is_ours(file) or not self._filter.chooses(names, encode(file), is_own(file, module) and not is_generated):
            return None
        return encode(self._unique(f"{label}.{function}", code)), encode(file), code.co_firstlineno

    def _unique(self, name: str, code: CodeType) -> str:
        """With the line, where a name need not be one function's alone."""
        place = code.co_filename, code.co_firstlineno
        is_anonymous = code.co_name.startswith("<") and code.co_name != "<module>"
        if is_anonymous or not hasattr(code, "co_qualname") or self._places.setdefault(name, place) != place:
            name = f"{name}:{place[1]}"
        return name if self._places.setdefault(name, place) == place else f"{name} ({place[0]})"

    def stop(self) -> None:
        global _current
        if sys.version_info >= (3, 12):
            if self._tool is not None:
                sys.monitoring.set_events(self._tool, 0)
                sys.monitoring.free_tool_id(self._tool)
        elif sys.getprofile() is _profile:
            sys.setprofile(None)
        else:
            self._session.remark("the program set a profile function of its own, so later calls were not recorded")
        _current = None
        _hooks.record_into(None)
        for address in list(self._known):
            _hooks.forget(address)
        self._known.clear()


def _name_of_script(namespace: dict[str, Any]) -> str:
    """What it would be called if it were imported."""
    name = getattr(namespace.get("__spec__"), "name", None)
    return str(name or os.path.splitext(os.path.basename(namespace.get("__file__", "__main__")))[0])
