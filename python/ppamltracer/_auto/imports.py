"""Times the imports of libraries, and patches each library that has an adapter as it is loaded."""

from __future__ import annotations

import sys

from .._native import monotonic_ns
from .._source import is_own, unseen
from . import session
from .shadows import import_past_own_modules
from .timed import Timed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Callable

#: The file in `adapters` for each package.
ADAPTERS = {
    "arviz": "arviz",
    "blackjax": "blackjax",
    "cmdstanpy": "cmdstanpy",
    "emcee": "emcee",
    "jax": "jax",
    "numba": "pytensor",
    "numpyro": "numpyro",
    "nutpie": "nutpie",
    "pymc": "pymc",
    "pytensor": "pytensor",
}

_bootstrap: Any = sys.modules["_frozen_importlib"]
_load_unlocked = _bootstrap._load_unlocked
_SourceLoader: Any = sys.modules["_frozen_importlib_external"].SourceLoader
_source_to_code = _SourceLoader.source_to_code
_waiting: dict[str, Callable[[Any], object]] = {}


def when_loaded(name: str, action: Callable[[Any], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _waiting[name] = action


def _load(spec: ModuleSpec) -> Any:
    if session.current is None or (spec.has_location and is_own(spec.origin or "")):
        module = _load_unlocked(spec)
    else:
        with Timed("imports"):
            module = _load_unlocked(spec)
    if spec.name in _waiting:
        _waiting.pop(spec.name)(module)
    if spec.name == "importlib.util":
        _watch_lazy_loading(module)
    if session.current is not None and spec.name.partition(".")[0] in ADAPTERS:
        _patch(spec.name, everywhere=False)
    return module


# Warnings and tracebacks skip the import system's frames, and so must skip this one.
_load.__code__ = _load.__code__.replace(co_filename=_load_unlocked.__code__.co_filename)


def _watch_lazy_loading(util: Any) -> None:
    """A module that is loaded lazily, as ArviZ loads JAX, runs at its first use and not through `_load`."""
    defer = getattr(util.LazyLoader.exec_module, "_ppamltracer_original", util.LazyLoader.exec_module)

    def exec_module(lazy_loader: Any, module: Any) -> None:
        name, loader = module.__name__, lazy_loader.loader

        @unseen
        def run_at_last(module: Any) -> None:
            del loader.exec_module
            with Timed("imports"):
                loader.exec_module(module)
            if session.current is not None:
                _patch(name, everywhere=False)

        # Such a loader serves this one module.
        if name.partition(".")[0] in ADAPTERS and isinstance(loader, _SourceLoader):
            loader.exec_module = run_at_last
        defer(lazy_loader, module)

    vars(exec_module)["_ppamltracer_original"] = defer
    util.LazyLoader.exec_module = exec_module


def _compile_source(loader: Any, data: Any, path: Any, *args: Any, **options: Any) -> Any:
    """For a module whose bytecode Python has not found, and is told not to keep."""
    began_ns = monotonic_ns()
    code = _source_to_code(loader, data, path, *args, **options)
    if session.current is not None and isinstance(path, str) and not is_own(path):
        session.current.repeats.add_uncached("bytecode", monotonic_ns() - began_ns)
    return code


_compile_source.__code__ = _compile_source.__code__.replace(co_filename=_source_to_code.__code__.co_filename)


def _patch(module: str, *, everywhere: bool) -> None:
    adapter = f"{__package__}.adapters.{ADAPTERS[module.partition('.')[0]]}"
    if adapter not in sys.modules:
        import_past_own_modules(adapter)
    from . import hooks

    hooks.patch(module, everywhere=everywhere)


def watch() -> None:
    """No public hook sees a module both before and after it runs. This one has been the same since Python 3.4."""
    _bootstrap._load_unlocked = _load
    if "importlib.util" in sys.modules:
        _watch_lazy_loading(sys.modules["importlib.util"])
    if sys.dont_write_bytecode:
        _SourceLoader.source_to_code = _compile_source
    for name in [name for name in sys.modules if name.partition(".")[0] in ADAPTERS]:
        _patch(name, everywhere=True)
