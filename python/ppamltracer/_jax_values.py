"""JAX's arrays, which may be placeholders, and may not be ready yet."""

from __future__ import annotations

from typing import Any


def is_staging() -> bool:
    """Whether this thread is only building a program, as within `jit`. A `vmap` outside that runs at once."""
    from jax._src import core

    trace = core.trace_ctx.trace
    while trace is not None and type(trace).__name__ != "DynamicJaxprTrace":
        trace = getattr(trace, "parent_trace", None)
    return trace is not None


def is_traced(tree: Any) -> bool:
    """Whether a call with these arguments only builds a program, or is a part of a transformed one."""
    import jax

    return is_staging() or any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def can_call_back() -> bool:
    """A callback runs on JAX's CPU back end, which `JAX_PLATFORMS=cuda` leaves out. Not all platforms can make one."""
    import jax
    from jax._src import xla_bridge

    try:
        xla_bridge.local_devices(backend="cpu")
    except RuntimeError:
        return False
    return jax.default_backend() in ("cpu", "gpu", "tpu") and jax.config.jax_transfer_guard in (None, "allow")


def has_persistent_cache() -> bool:
    """A program that calls back is not kept there, so it would be compiled more often."""
    import jax

    return bool(jax.config.jax_compilation_cache_dir)


def named_leaves(tree: Any) -> dict[str, Any]:
    """Its arrays, by names such as `beta` or `layers.0.weights`. A bare array is called `position`."""
    import jax

    def word(key: Any) -> str:
        return str(next(getattr(key, field) for field in ["key", "name", "idx"] if hasattr(key, field)))

    leaves = jax.tree_util.tree_flatten_with_path(tree)[0]
    return {".".join(map(word, path)) or "position": leaf for path, leaf in leaves}
