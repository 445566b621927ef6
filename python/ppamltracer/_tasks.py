"""Ids for the tasks of asyncio and Trio, and for greenlets. No id is used twice."""

from __future__ import annotations

import contextlib
import itertools
import sys
import weakref
from typing import Any, Callable

_ids = itertools.count(1)
_without_attributes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _runs_notebook_cells(task: Any) -> bool:
    """Such a task counts as its thread, and so has CPU times. A cell that awaits gets a task of its own."""
    frame = getattr(task.get_coro(), "cr_frame", None) if hasattr(task, "get_coro") else None
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("ipykernel.")


def identify(task: Any) -> int:
    """The native module looks for the attribute first."""
    if task in _without_attributes:
        return _without_attributes[task]
    number = 0 if _runs_notebook_cells(task) else next(_ids)
    try:
        task._ppamltracer_id = number
    except AttributeError:
        _without_attributes[task] = number
    return number


def trio_task_id() -> int:
    task = sys.modules["trio"].lowlevel.current_task()
    return getattr(task, "_ppamltracer_id", None) or identify(task)


def when_done(action: Callable[[], None]) -> None:
    """Runs `action` once the running task has ended, or at the latest when it is collected."""
    with contextlib.suppress(KeyError, RuntimeError):
        if (task := sys.modules["asyncio"].current_task()) is not None and not _runs_notebook_cells(task):
            task.add_done_callback(lambda _: action())
            return
    try:
        task = sys.modules["trio"].lowlevel.current_task()
    except (KeyError, RuntimeError):
        task = sys.modules["greenlet"].getcurrent()
    weakref.finalize(task, action)
