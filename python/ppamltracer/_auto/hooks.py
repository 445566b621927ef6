"""The one way in which an adapter gets between a program and a library.

Whatever goes wrong in an adapter, the library's function is called once, and the program gets its outcome.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import signal
import sys
import traceback
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any, Callable

from .._errors import TracerError, is_failure
from .._source import unseen
from . import session as sessions
from .session import Session
from .timed import Timed, innermost_phase

Function = Callable[..., Any]


@dataclasses.dataclass
class Call:
    """A hook may change the arguments before its `yield`, and the result after it."""

    session: Session
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None
    #: The function has raised an error, which Ctrl-C is not.
    has_failed: bool = False

    def argument(self, name: str) -> Any:
        """However it was given, or its default."""
        bound = inspect.signature(self.function).bind_partial(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments[name]


Hook = Callable[[Call], Iterator[None]]

#: By module, what is to be done once it is loaded, and what that is called in a warning.
_patches: dict[str, list[tuple[str, Callable[[Any, bool], None]]]] = {}


def misfit(session: Session, target: str, error: BaseException) -> None:
    # A timeout of the program's may strike while a hook waits for results.
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    if any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error
    # The trace counts what it could not record.
    if not isinstance(error, TracerError):
        library = target.partition(".")[0]
        version = getattr(sys.modules.get(library), "__version__", "of unknown version")
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        text = (
            f"the hook on {target} does not fit {library} {version} ({cause}), so figures of {library} may be missing"
        )
        session.remark(text, topic=library)


def guarded(session: Session, target: str, function: Function) -> Function:
    """For a function of ours that runs outside a hook, as a callback does."""

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            return misfit(session, target, error)

    return run


def on_load(module: str) -> Callable[[Callable[[Any], None]], None]:
    """The decorated function gets the module."""
    return lambda action: _patches.setdefault(module, []).append((module, lambda loaded, _: action(loaded)))


def replace(module: str, path: str, *, aliases: bool = True) -> Callable[[Callable[[Function], Function]], None]:
    """The decorated function makes a stand-in from the original. It is for what is called too often for `around`."""

    def register(make: Callable[[Function], Function]) -> None:
        def apply(loaded: Any, everywhere: bool) -> None:
            *parents, name = path.split(".")
            owner = functools.reduce(getattr, parents, loaded)
            original = getattr(owner, name)
            new = functools.wraps(original)(make(original))
            is_static = parents and isinstance(inspect.getattr_static(owner, name), staticmethod)
            setattr(owner, name, staticmethod(new) if is_static else new)
            if aliases and not parents:
                _replace_aliases(original, new, None if everywhere else module.partition(".")[0])

        _patches.setdefault(module, []).append((f"{module}.{path}", apply))

    return register


def _replace_aliases(original: Function, new: Function, library: str | None) -> None:
    home = getattr(original, "__module__", "").partition(".")[0]
    for name, module in list(sys.modules.items()):
        if library is None or name.partition(".")[0] in (library, home):
            # Not `vars`, which would load a lazy module.
            members = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
            members.update({key: new for key, value in list(members.items()) if value is original})


def hooked(target: str, hook: Hook, original: Function) -> Function:
    @unseen
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        session, call, steps = sessions.current, None, None
        if session is not None:
            call = Call(session, original, args, dict(kwargs))
            steps = hook(call)
            try:
                next(steps, None)
                args, kwargs = call.args, call.kwargs
            except Exception as error:
                misfit(session, target, error)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            if call is not None:
                call.has_failed = is_failure(error)
                call.session.note_shortage(error, innermost_phase())
                guarded(call.session, target, steps.close)()  # type: ignore[union-attr]
            leave_out_of_traceback(error)
            raise
        if call is None:
            return result
        call.result = result
        guarded(call.session, target, next)(steps, None)
        return call.result

    return stand_in


def leave_out_of_traceback(error: BaseException) -> None:
    """Drops the frame that has just caught it. From Python 3.11 a bare `raise` does not put that back."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def around(module: str, *paths: str, aliases: bool = True) -> Callable[[Hook], Hook]:
    """The decorated generator runs around each call, which takes place at its `yield`. If that raises, it is closed."""

    def register(hook: Hook) -> Hook:
        for path in paths:
            replace(module, path, aliases=aliases)(functools.partial(hooked, f"{module}.{path}", hook))
        return hook

    return register


def timed(phase: str, module: str, *paths: str) -> None:
    """Records each call of these functions under that name."""

    @around(module, *paths)
    def hook(_: Call) -> Iterator[None]:
        with Timed(phase):
            yield


def _exists(module: str) -> bool:
    """Without importing it."""
    package, *parts = module.split(".")
    path = getattr(sys.modules[package], "__path__", [])
    for part in parts:
        if (spec := PathFinder.find_spec(part, path or [])) is None:
            return False
        path = spec.submodule_search_locations
    return True


def patch(module: str, *, everywhere: bool) -> None:
    """For a module that has been loaded. With `everywhere`, any other module may have its functions too."""
    if (session := sessions.current) is None:
        return
    for target, apply in _patches.pop(module, ()):
        guarded(session, target, apply)(sys.modules.get(module), everywhere)
    for missing in [name for name in _patches if name.startswith(f"{module}.") and "." not in module]:
        if missing not in sys.modules and not _exists(missing):
            misfit(session, _patches.pop(missing)[0][0], ModuleNotFoundError(missing))
