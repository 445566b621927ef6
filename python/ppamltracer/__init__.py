"""Mark the phases of a program, and see where its time goes.

with ppamltracer.Tracer("trace") as tracer:
    step = tracer.create_phase("step")
    with step.running():
        ...
print(ppamltracer.load("trace"))
"""

from __future__ import annotations

import builtins

from ._errors import (
    ClockAcquisitionError,
    ClosedError,
    ConfigurationError,
    InvalidArgumentError,
    OTFError,
    OTFManagerError,
    OTFManagerInitializationError,
    OTFWriterCloseError,
    OTFWriterEntryError,
    OTFWriterError,
    OTFWriterExitError,
    OTFWriterInitializationError,
    OTFWriterPhaseDefinitionError,
    OTFWriterProcessDefinitionError,
    OTFWriterResolutionError,
    ReadError,
    TimingError,
    TracerError,
    UndefinedTracerBasePathError,
    UnwrappedCErrorWarning,
)
from ._fit import Fit
from ._native import VERSION as __version__  # noqa: F401
from ._native import Chain
from ._phase import Counter, Phase, Span
from ._tracer import Tracer

# Importing `typing` would take longer than all of this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from . import emcee as emcee
    from . import jax as jax
    from . import numpyro as numpyro
    from . import profile as profile
    from . import pymc as pymc
    from ._auto.block import Auto
    from ._text import Path, Text

__all__ = [
    "Chain",
    "ClockAcquisitionError",
    "ClosedError",
    "ConfigurationError",
    "Counter",
    "Fit",
    "InvalidArgumentError",
    "OTFError",
    "OTFManagerError",
    "OTFManagerInitializationError",
    "OTFWriterCloseError",
    "OTFWriterEntryError",
    "OTFWriterError",
    "OTFWriterExitError",
    "OTFWriterInitializationError",
    "OTFWriterPhaseDefinitionError",
    "OTFWriterProcessDefinitionError",
    "OTFWriterResolutionError",
    "Phase",
    "ReadError",
    "Span",
    "TimingError",
    "Tracer",
    "TracerError",
    "UndefinedTracerBasePathError",
    "UnwrappedCErrorWarning",
    "auto",
    "load",
]


def load(trace: Path, *, by: Text | None = None) -> profile.Profile:
    """The profile of a finished, running or killed trace, given its base, a file of it or its folder.

    With `by`, calls are also grouped by their value under that key.
    """
    from .profile import Profile

    return Profile(trace, by=by)


def auto(
    base: Path | None = None,
    *,
    functions: bool | str | Sequence[str] = False,
    lines: bool = False,
    variables: bool = False,
) -> Auto:
    """Traces a `with` block as `ppamltracer run --auto` does a program. In a notebook, it then shows the page.

    `functions` is True for your own functions, or patterns as for `--functions`. `lines` is `--auto=lines`, and
    `variables` is `--auto=variables`.
    """
    from ._auto.block import Auto

    return Auto(base, functions, "lines" if lines else "variables" if variables else None)


def load_ipython_extension(shell: Any) -> None:
    """Adds the cell magic `%%ppamltracer`. Importing this package in a notebook does so too."""
    from ._auto.block import cell_magic

    shell.register_magic_function(cell_magic, "cell", "ppamltracer")


if _shell := getattr(builtins, "get_ipython", lambda: None)():
    load_ipython_extension(_shell)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("emcee", "jax", "numpyro", "profile", "pymc"):
            return __import__(f"{__name__}.{name}", fromlist=[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
