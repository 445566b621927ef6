"""JAX's compilations, for whichever library asks for them."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from ..._errors import TracerError
from .. import fits, session
from ..hooks import on_load
from . import blackjax as blackjax  # A program may take `jit` and `scan` from JAX before it imports BlackJAX.

# Tracing to a jaxpr, lowering it, and compiling the result.
_COMPILATION_EVENTS = "/jax/core/compile/"


class _Thread(threading.local):
    def __init__(self) -> None:
        self.compilations: list[contextlib.ExitStack] = []


_this_thread = _Thread()


def _begin(event: str, *_: object, **__: object) -> None:
    if event.startswith(_COMPILATION_EVENTS):
        _this_thread.compilations.append(stack := contextlib.ExitStack())
        with contextlib.suppress(TracerError):
            if (fit := fits.current.get()) and not session.is_in("compilation"):
                stack.enter_context(fit.chains_paused())
        stack.enter_context(session.Timed("compilation"))


def _end(event: str, *_: object, **__: object) -> None:
    if event.startswith(_COMPILATION_EVENTS) and _this_thread.compilations:
        with contextlib.suppress(TracerError):
            _this_thread.compilations.pop().close()


@on_load("jax")
def _listen(jax: Any) -> None:
    jax.monitoring.register_event_time_span_listener(_end)
    jax.monitoring.register_scalar_listener(_begin)
