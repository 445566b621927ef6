"""`ppamltracer run --auto` puts this folder on the path, so that every Python runs this before its program.

That includes Python 2, so it has no newer syntax.
The program must find `sys.path` and `sys.modules` as it would without us.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)
# Before Python 3.10, importing it a second time would drop the first one's handlers.
KEPT_MODULES = ["ppamltracer"] + (["atexit"] if sys.version_info < (3, 10) else [])


def main():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    sys.path_importer_cache.pop(FOLDER, None)
    # This imports the module that ours hides, which may set up the path on which the package is. If there is none, the
    # error tells `site` so, and no module of this name stays loaded.
    ours = sys.modules.pop("sitecustomize")  # noqa: F841 (Python 2 empties a module that nothing refers to)
    try:
        import sitecustomize  # noqa: F401
    finally:
        start_unseen()


def start_unseen():
    # type: () -> None
    """The program may have modules of its own that are named like those that we import."""
    path, modules = list(sys.path), set(sys.modules)
    # The last folder has the command's own package, if it came with one.
    sys.path[:] = [os.path.dirname(os.__file__)] + path + [os.path.join(FOLDER, "package")]  # noqa: RUF005
    try:
        from ppamltracer._auto import start

        start()
    except Exception as error:
        remark(error)
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - modules:
            if name.partition(".")[0] not in KEPT_MODULES:
                del sys.modules[name]


def remark(error):
    # type: (Exception) -> None
    """For the summary, since the program's output is its own."""
    remedy = "; install the package there" if isinstance(error, ImportError) else ""
    text = sys.executable + " is not traced: " + str(error) + remedy
    file = os.path.join(os.environ.get("PPAMLTRACER_AUTO", FOLDER), "python-" + str(os.getpid()))
    try:
        with open(file, "w") as draft:
            draft.write(text)
        os.rename(file, file + ".remark")
    except (EnvironmentError, UnicodeError):  # noqa: UP024
        pass


main()
