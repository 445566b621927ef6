"""JAX's arrays, which may be placeholders, and may not be ready yet."""

from __future__ import annotations

from typing import Any

from .. import session


def is_traced(tree: Any) -> bool:
    """Whether a call with these arguments only builds a program, or is a part of a transformed one."""
    import jax

    return session.is_in("compilation") or any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def may_call_back() -> bool:
    """A program that calls back is not kept in the persistent cache, so it would be compiled more often."""
    import jax

    return not jax.config.jax_compilation_cache_dir
