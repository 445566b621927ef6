"""Mark the phases of a program, and see where its time goes.

with ppamltracer.Tracer("trace") as tracer:
    step = tracer.create_phase("step")
    with step.running():
        ...
print(ppamltracer.load("trace"))
"""

from __future__ import annotations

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
from ._native import VERSION as __version__  # noqa: F401
from ._phase import Counter, Phase, Span
from ._tracer import Tracer

# Importing `typing` would take longer than all of this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import emcee as emcee
    from . import jax as jax
    from . import numpyro as numpyro
    from . import profile as profile
    from . import pymc as pymc
    from ._text import Path, Text

__all__ = [
    "ClockAcquisitionError",
    "ClosedError",
    "ConfigurationError",
    "Counter",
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
    "load",
]


def load(trace: Path, *, by: Text | None = None) -> profile.Profile:
    """The profile of a finished, running or killed trace, given its base, a file of it or its folder.

    With `by`, calls are also grouped by their value under that key.
    """
    from .profile import Profile

    return Profile(trace, by=by)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("emcee", "jax", "numpyro", "profile", "pymc"):
            return __import__(f"{__name__}.{name}", fromlist=[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
