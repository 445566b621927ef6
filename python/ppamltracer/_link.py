"""A native tracer, and the lock under which tracers take and drop them."""

from __future__ import annotations

import _thread
import os

from . import _cost, _native
from ._system import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._phase import Counter, Phase

lock = _thread.RLock()


def _renew_lock() -> None:
    global lock
    lock = _thread.RLock()


after_fork(_renew_lock)


class Link:
    """A native tracer, and the phases and counters that hold its handles."""

    def __init__(self, connection: _native.Connection, is_inherited: bool) -> None:
        import weakref

        try:
            _cost.measure(connection)
        except BaseException:
            connection.close()
            raise
        self.opener = None if is_inherited else os.getpid()
        self.connection = connection
        self.trace = connection.trace()
        # By id, since a subclass need not be hashable.
        self.users: weakref.WeakValueDictionary[int, Phase | Counter] = weakref.WeakValueDictionary()

    def close(self) -> None:
        with lock:
            for user in list(self.users.values()):
                user._unbind()
        self.connection.close()
