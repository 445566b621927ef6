"""Tracers that arrive by pickle.

All copies of a tracer in one process share one link to the trace. A worker may outlive the run,
as Dask's do, and must not keep the trace open, so a link that no copy has used for a moment closes.
"""

from __future__ import annotations

import gc
import threading
import time
import warnings
import weakref
from typing import TYPE_CHECKING, Any

from . import _link, _native
from ._cost import measured_link
from ._errors import TracerError
from ._link import Link
from ._system import after_fork

if TYPE_CHECKING:
    from ._link import Owner

# Longer than the gap between a pool's tasks, each of which unpickles its own copy.
LINGER_SECONDS = 1.0
POLL_SECONDS = LINGER_SECONDS / 4


class Loan:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.borrowers: weakref.WeakValueDictionary[int, Owner] = weakref.WeakValueDictionary()
        self.last_use = time.monotonic()
        self.patience = LINGER_SECONDS
        self.next_collection = self.last_use

    def collect_garbage_if_due(self) -> None:
        """A phase is in a cycle that holds its tracer, and an idle worker may never collect by itself."""
        if time.monotonic() >= self.next_collection and gc.isenabled():
            self.patience *= 2
            self.next_collection = time.monotonic() + self.patience
            gc.collect()


_loans: dict[tuple[str, int], Loan] = {}
# A forked child gets its parent's loans, but not the threads that watch them.
after_fork(_loans.clear)


def borrow(copy: Owner, settings: dict[str, Any], ticket: tuple[str, int]) -> Link:
    """The link for a copy of a tracer that this process has not opened. The caller holds the tracers' lock."""
    loan = _loans.get(ticket)
    if loan is None:
        settings = {**settings, "base": ticket[0], "enabled": ticket[0] != ""}
        connection = _native.Connection(**settings, inherit=True, trace_id=ticket[1])
        loan = _loans[ticket] = Loan(measured_link(connection, True))
        threading.Thread(target=_close_when_idle, args=(ticket, loan), name="ppamltracer", daemon=True).start()
    loan.borrowers[id(copy)] = copy
    loan.last_use, loan.patience = time.monotonic(), LINGER_SECONDS
    loan.next_collection = loan.last_use + LINGER_SECONDS
    return loan.link


def _close_when_idle(ticket: tuple[str, int], loan: Loan) -> None:
    while True:
        busy_before = time.process_time()
        time.sleep(POLL_SECONDS)
        # Never while the process works, since that is what is being timed.
        if time.process_time() - busy_before < POLL_SECONDS / 5:
            loan.collect_garbage_if_due()
        with _link.lock:
            if any(copy._link is loan.link for copy in loan.borrowers.values()):
                loan.last_use = time.monotonic()
            elif time.monotonic() - loan.last_use >= LINGER_SECONDS:
                del _loans[ticket]
                break
    try:
        loan.link.close()
    except TracerError as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=1)
