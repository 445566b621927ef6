"""JAX's compilations and callbacks, for whichever library asks for them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from ... import _jax_compiling
from ..._jax_values import has_persistent_cache
from ..._native import monotonic_ns
from ..._source import is_own
from .. import fits
from .. import session as sessions
from ..hooks import Call, around, guarded, on_load
from ..model import Fallback
from ..timed import Timed
from . import _jax_repeats
from . import blackjax as blackjax  # A program may take `jit` and `scan` from JAX before it imports BlackJAX.


@on_load("jax")
def _listen(jax: Any) -> None:
    _jax_compiling.listen(jax, _jax_compiling.Listener(Timed("compilation").start, _end_compilation))
    jax.monitoring.register_event_duration_secs_listener(_take_step)


def _end_compilation(start_ns: int) -> None:
    Timed("compilation").stop()
    # Within a fit, its library's adapter knows better what is repeated.
    if (session := sessions.current) is not None and fits.current.get() is None:
        guarded(session, "jax.jit", _jax_repeats.take)(session, monotonic_ns() - start_ns)


def _take_step(event: str, seconds: float, **_: object) -> None:
    if event == _jax_compiling.COMPILING and sessions.current is not None and not has_persistent_cache():
        sessions.current.repeats.add_uncached("jax", round(seconds * 1e9))


@around("jax._src.callback", "pure_callback", "io_callback")
@around("jax._src.debugging", "debug_print", "debug_callback")
def _see_callback(call: Call) -> Iterator[None]:
    # The frames above this one are the stand-in's, and then its caller's.
    caller, run = sys._getframe(2), fits.current.get()
    file = caller.f_code.co_filename
    if run is not None and run.model is not None and is_own(file, caller.f_globals.get("__name__")):
        name = call.function.__name__.replace("debug_", "debug.")
        if (fallback := Fallback(f"jax.{name}", "callback", (file, caller.f_lineno))) not in run.model.fallbacks:
            run.model.fallbacks.append(fallback)
    yield
