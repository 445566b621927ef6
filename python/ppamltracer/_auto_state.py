"""What the rest of the package needs to know of automatic tracing, without importing it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._link import Owner

#: The base and the id of the trace that it writes, while it is on.
trace: tuple[str, int] | None = None
#: When this process last finished compiling, on the tracer's clock.
compiled_ns = 0


def covers(tracer: Owner) -> bool:
    """Whether it records the samplers in this tracer's trace, so that a helper would count them twice."""
    return trace is not None and trace == (tracer._ticket or (tracer._link and tracer._link.trace))
