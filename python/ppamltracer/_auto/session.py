"""The tracer of a process that is traced automatically, and the work that waits for the program's end."""

from __future__ import annotations

import atexit
import itertools
import os
import sys

from .. import _auto_state, _link
from .._errors import TracerError
from .._native import monotonic_ns
from .._phase import Phase
from .._shortage import note_shortage
from .._source import own_line
from .._tracer import Tracer
from .lines import Lines
from .repeats import Repeats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

#: The command diagnoses a fit before it answers.
_PATIENCE_NS = 120_000_000_000
#: The command's monitor looks at least this often.
_MONITORS_PERIOD_NS = 1_000_000_000

current: Session | None = None


def _wait_until_gone(path: str, most_ns: int) -> None:
    import time

    deadline_ns = monotonic_ns() + most_ns
    while os.path.exists(path) and monotonic_ns() < deadline_ns:
        time.sleep(0.001)


class Session:
    """Making one makes it the current one, unless tracing is turned off."""

    def __init__(self, *, is_worker: bool, until_exit: bool) -> None:
        global current
        self.folder = os.environ["PPAMLTRACER_AUTO"]
        #: "lines" or "variables", if the models' gradients are to be measured.
        self.measures = os.environ.get("PPAMLTRACER_AUTO_GRADIENT", "")
        self.is_worker, self.tracer = is_worker, Tracer()
        self.link: _link.Link = self.tracer._connect(inherit=is_worker, shared=True)
        self.lines, self.repeats = Lines(self.link.connection), Repeats(self.link.connection)
        self._until_exit, self._pid = until_exit, os.getpid()
        self._phases: dict[str, Phase] = {}
        self._stops: list[Callable[[], object]] = []
        self._jobs: list[Callable[[], object]] = []
        #: The moment at which its latest fit began. What is computed from draws is counted as that fit's.
        self.last_fit_ns: int | None = None
        self.last_forecast: object = None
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
            self.lines.declare(name)
        return self._phases[name]

    def remark(self, text: str, topic: str | None = None) -> None:
        """Becomes a warning in the summary. Only the first on a topic does."""
        if (topic or text) not in self._remarks:
            self._remarks.add(topic or text)
            self._leave(".remark", text)

    def send(self, message: dict[str, Any]) -> None:
        """For figures that come after the tracer has closed. `run` reads them, in `analysis/src/auto/results.rs`."""
        import json

        self._leave(".json", json.dumps(message, ensure_ascii=False, allow_nan=False))

    def alert(self, forecast: str) -> None:
        """`run` passes it on at once, in `cli/src/monitor`."""
        self._leave(".forecast", forecast)

    def tell_command(self, kind: str, **fields: object) -> None:
        """Waits until `cli/src/follow` has acted on this message. A field that is `None` is left out."""
        from urllib.parse import quote

        words = [f"{name}={quote(os.fsencode(str(value)))}" for name, value in fields.items() if value is not None]
        path = self._leave(".message", " ".join(["ppamltracer", kind, *words]), folder="inbox")
        _wait_until_gone(path, _PATIENCE_NS)

    def leave_the_watch(self) -> None:
        """Tells `cli/src/monitor` that the memory which this process takes from now on is not the program's."""
        if self._until_exit and os.path.isdir(self.folder):
            os.close(os.open(path := os.path.join(self.folder, f"{os.getpid()}.leaving"), os.O_CREAT))
            _wait_until_gone(path, _MONITORS_PERIOD_NS)

    def note_shortage(self, error: object, phase: str | None) -> None:
        note_shortage(self.link.connection, error, None if phase is None else phase.encode())

    def _leave(self, ending: str, text: str, folder: str = "") -> str:
        path = os.path.join(self.folder, folder, f"{monotonic_ns():020}-{os.getpid()}-{next(self._files):09}{ending}")
        try:
            with open(f"{path}.part", "wb") as file:
                file.write(text.encode(errors="replace"))
            os.rename(f"{path}.part", path)
        except OSError as error:
            # The folder may be full, so the trace takes this one.
            self.link.connection.remark(f"some of the samplers' figures are lost: {error}")
        return path

    def on_stopping(self, action: Callable[[], object]) -> None:
        """It runs while the tracer is still open, and the libraries that are loaded now still work."""
        self._stops.append(action)
        self._stop_at_exit()

    def afterwards(self, job: Callable[[], object]) -> None:
        """Runs work of ours when the tracer has closed."""
        self._jobs.append(job)
        self._stop_at_exit()

    def may_be_killed(self) -> bool:
        """A pool's worker may be, before it gets to any work that it has put off."""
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
        if self._until_exit:
            # Python keeps the error that has ended the program.
            self.note_shortage(getattr(sys, "last_value", None), None)
        for action in self._stops:
            action()
        self.lines.flush()
        self.repeats.flush()
        current = _auto_state.trace = None
        try:  # noqa: SIM105 (contextlib is slow to import)
            self.tracer.close()
        except TracerError:
            # The trace itself shows what is lost.
            pass
        while self._jobs and os.getpid() == self._pid:
            self._jobs.pop(0)()
