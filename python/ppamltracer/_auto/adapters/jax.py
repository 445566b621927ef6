"""JAX's compilations, for whichever library asks for them."""

from __future__ import annotations

from typing import Any

from ... import _jax_compiling
from ..hooks import on_load
from ..timed import Timed
from . import blackjax as blackjax  # A program may take `jit` and `scan` from JAX before it imports BlackJAX.


@on_load("jax")
def _listen(jax: Any) -> None:
    compiling = Timed("compilation")
    _jax_compiling.listen(jax, _jax_compiling.Listener(compiling.start, lambda _: compiling.stop()))
