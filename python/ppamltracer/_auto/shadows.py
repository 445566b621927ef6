"""Our late imports, in a program that has modules of its own with the names of standard ones, such as `signal.py`."""

from __future__ import annotations

import os
import sys

from .._source import is_own

_STANDARD_FOLDER = os.path.dirname(os.__file__)


def _modules_in(folder: str) -> set[str]:
    try:
        return {name.removesuffix(".py") for name in os.listdir(folder or ".")}
    except OSError:
        return set()


def _hides_a_standard_module(folder: str, module: str) -> bool:
    """A folder of data hides nothing, and neither does a file whose namesake has been loaded already."""
    has_code = any(os.path.isfile(os.path.join(folder, file)) for file in [f"{module}.py", f"{module}/__init__.py"])
    loaded_from = getattr(sys.modules.get(module), "__file__", None) or ""
    return has_code and not loaded_from.startswith(_STANDARD_FOLDER + os.sep)


def import_past_own_modules(name: str) -> None:
    """It gets the standard modules, and neither runs the program's nor takes their place."""
    own_folders = [it for it in sys.path if isinstance(it, str) and is_own(os.path.join(os.path.abspath(it), ""))]
    standard = _modules_in(_STANDARD_FOLDER)
    shadows = {
        module
        for folder in own_folders
        for module in _modules_in(folder) & standard
        if _hides_a_standard_module(folder, module)
    }
    if not shadows:
        __import__(name)
        return
    loaded = {module: sys.modules.pop(module) for module in shadows if module in sys.modules}
    sys.path.insert(0, _STANDARD_FOLDER)
    try:
        __import__(name)
    finally:
        sys.path.remove(_STANDARD_FOLDER)
        for module in shadows:
            sys.modules.pop(module, None)
        sys.modules.update(loaded)
