"""`ppamltracer run --auto` puts this folder on PYTHONPATH, so that every Python runs this before its program."""

import os
import sys


def _import_package() -> None:
    """The command's own, if it came with one and this Python lacks it."""
    try:
        import ppamltracer
    except ImportError:
        link = os.path.join(os.path.dirname(__file__), "package")
        sys.path.append(link)
        try:
            import ppamltracer  # noqa: F401
        finally:
            sys.path.remove(link)


def _main() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    # The module that this one hides may set up the path on which the package is.
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if getattr(error, "name", None) != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        _start()


def _start() -> None:
    try:
        _import_package()
        from ppamltracer._auto import start

        start()
    except Exception as error:
        sys.stderr.write(f"ppamltracer: {sys.executable} is not traced: {error}; is the package installed there?\n")


_main()
