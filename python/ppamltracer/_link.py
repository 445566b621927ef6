"""A native tracer, and the lock under which tracers take and drop them."""

from __future__ import annotations

import _thread
import os

from . import _native
from ._system import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Protocol

    class User(Protocol):
        """A phase or a counter, which holds a handle of a link's."""

        def _unbind(self) -> None: ...

    class Owner(Protocol):
        """What phases, counters and workers need of a `Tracer`."""

        _link: Link | None
        _ticket: tuple[str, int] | None

        def _use_link(self, what: str, use: Callable[[Link], object]) -> Link: ...
        def _follow(self, was_closed: bool) -> bool: ...
        def _note_shortage(self, error: object, phase: bytes | None) -> None: ...


lock = _thread.RLock()


def _renew_lock() -> None:
    global lock
    lock = _thread.RLock()


after_fork(_renew_lock)


class Link:
    """A native tracer, and the phases and counters that hold its handles."""

    def __init__(self, connection: _native.Connection, is_inherited: bool) -> None:
        import weakref

        self.opener = None if is_inherited else os.getpid()
        self.connection = connection
        self.trace = connection.trace()
        # By id, since a subclass need not be hashable.
        self.users: weakref.WeakValueDictionary[int, User] = weakref.WeakValueDictionary()

    def close(self) -> None:
        with lock:
            for user in list(self.users.values()):
                user._unbind()
        self.connection.close()
