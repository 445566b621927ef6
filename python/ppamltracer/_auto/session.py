"""The tracer of a process that is traced automatically, and the work that waits for the program's end."""

from __future__ import annotations

import _thread
import atexit
import itertools
import os
import sys
import time

from .. import _auto_state, _link
from .._errors import TracerError
from .._phase import Phase
from .._system import after_fork
from .._tracer import Tracer
from .source import own_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

OWN_WORK = "ppamltracer's own work"

current: Session | None = None


class Session:
    """Making one makes it the current one, unless tracing is turned off."""

    def __init__(self, *, is_worker: bool, until_exit: bool) -> None:
        global current
        self.folder = os.environ["PPAMLTRACER_AUTO"]
        self.measures_variables = bool(os.environ.get("PPAMLTRACER_AUTO_VARIABLES"))
        self.is_worker, self.tracer = is_worker, Tracer()
        self.link: _link.Link = self.tracer._connect(inherit=is_worker, shared=True)
        self._until_exit, self._pid = until_exit, os.getpid()
        self._phases: dict[str, Phase] = {}
        self._stops: list[Callable[[], object]] = []
        self._jobs: list[Callable[[], object]] = []
        self._remarks: set[str] = set()
        # Some clocks move in steps of milliseconds.
        self._files = itertools.count()
        if self.link.trace is None:
            self.tracer.close()
            return
        current, _auto_state.trace = self, self.link.trace
        self._stop_at_exit()

    def phase(self, name: str) -> Phase:
        """It is located at the user's line that first led to it."""
        if name not in self._phases:
            phase = self._phases[name] = Phase(self.tracer, name)
            phase._location = own_line()
        return self._phases[name]

    def remark(self, text: str, topic: str | None = None) -> None:
        """Becomes a warning in the summary. Only the first on a topic does."""
        if (topic or text) not in self._remarks:
            self._remarks.add(topic or text)
            self._leave(".remark", text)

    def new_file(self, ending: str) -> str:
        return os.path.join(self.folder, f"{time.time_ns()}-{os.getpid()}-{next(self._files):09}{ending}")

    def send(self, message: dict[str, Any]) -> None:
        """To `run`, which reads it after the program's end. `analysis/src/auto/results.rs` has the forms."""
        import json

        self._leave(".json", json.dumps(message, ensure_ascii=False, allow_nan=False))

    def _leave(self, ending: str, text: str) -> str:
        """Returns the file."""
        path = self.new_file(ending)
        try:
            with open(f"{path}.part", "wb") as file:
                file.write(text.encode(errors="replace"))
            os.rename(f"{path}.part", path)
        except OSError as error:
            # The folder may be full, so the trace takes this one.
            self.link.connection.remark(f"some of the samplers' figures are lost: {error}")
        return path

    def on_stopping(self, action: Callable[[], object]) -> None:
        self._stops.append(action)

    def afterwards(self, job: Callable[[], object]) -> None:
        """Runs work of ours when the tracer has closed. A pool's worker may be killed before, so there it runs now."""
        if self._may_be_killed():
            with Timed(OWN_WORK):
                job()
        else:
            self._jobs.append(job)
            self._stop_at_exit()

    def when_collected(self, owner: object, job: Callable[[], object]) -> Callable[[], object]:
        """Runs the job once: when the program drops `owner`, when the result is called, or else afterwards."""
        import weakref

        pid, lost = os.getpid(), "a worker ended while it still held a sampler, whose figures are not in the counters"
        warning = self._leave(".remark", lost) if self._may_be_killed() else None

        def run() -> None:
            if os.getpid() == pid:
                job()
                if warning is not None and os.path.exists(warning):
                    os.remove(warning)

        finaliser = weakref.finalize(owner, run)
        finaliser.atexit = False
        if warning is None:
            self.afterwards(finaliser)
        return finaliser

    def _may_be_killed(self) -> bool:
        workers = sys.modules.get("multiprocessing.process")
        return os.getpid() != self._pid or (workers is not None and workers.parent_process() is not None)

    def _stop_at_exit(self) -> None:
        """Before the handlers of the libraries that are loaded now, which the jobs need."""
        if self._until_exit:
            atexit.unregister(self.stop)
            atexit.register(self.stop)

    def stop(self) -> None:
        global current
        if current is not self:
            return
        for action in self._stops:
            action()
        current = _auto_state.trace = None
        try:  # noqa: SIM105 (contextlib is slow to import)
            self.tracer.close()
        except TracerError:
            # The trace itself shows what is lost.
            pass
        while self._jobs and os.getpid() == self._pid:
            self._jobs.pop(0)()


class _Thread(_thread._local):
    def __init__(self) -> None:
        #: How deeply it is in each phase that `Timed` records.
        self.depths: dict[str, int] = {}
        self.compiling_since = self.compiling_seconds = 0.0


_this_thread = _Thread()
# A child's calls are its own, whatever its parent was in.
after_fork(lambda: _this_thread.depths.clear())


def is_in(name: str) -> bool:
    return _this_thread.depths.get(name, 0) > 0


def compiling_seconds() -> float:
    """How long this thread has compiled in all."""
    return _this_thread.compiling_seconds


class Timed:
    """Times a block, unless it is within another of the same name. It never raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        depths = _this_thread.depths
        depths[self._name] = depths.get(self._name, 0) + 1
        if depths[self._name] == 1:
            self._record(Phase.start)
            if self._name == "compilation":
                _this_thread.compiling_since = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        depths = _this_thread.depths
        if depths.get(self._name, 0) == 1:
            self._record(Phase.stop)
            if self._name == "compilation":
                _auto_state.compiled_at = time.perf_counter()
                _this_thread.compiling_seconds += _auto_state.compiled_at - _this_thread.compiling_since
        depths[self._name] = max(depths.get(self._name, 0) - 1, 0)

    def _record(self, event: Callable[[Phase], None]) -> None:
        try:
            if current is not None:
                event(current.phase(self._name))
        except TracerError:
            pass
