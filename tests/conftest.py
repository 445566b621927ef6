"""These tests use the installed library and command, which `ci/test` puts on the search paths."""

import os
import signal

import pytest
from support import TESTS, Driver, compile_c, run

# A shell's background job or `nohup` ignores these, and every program that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with `t` as the base and no other setting."""
    for name in list(os.environ):
        if name.startswith(("PPAMLTRACER_", "SLURM_", "OMPI_", "PMI")):
            monkeypatch.delenv(name)
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PPAMLTRACER_TRACE_BASE", "t")
    monkeypatch.setenv("PROGRESS", str(tmp_path / "progress"))
    return folder


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "driver"
    names = ["driver", "one_process", "faults", "tasks", "processes", "signals", "stress", "budget", "waits"]
    sources = [TESTS / "c" / f"{name}.c" for name in names]
    if build := os.environ.get("BUILD_DRIVER"):
        # ci/sanitise and ci/aarch64 have their own compilers.
        run("bash", "-euc", build, "-", path, *sources, timeout=600)
    else:
        compile_c(path, *sources)
    return Driver(path)


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "shim.so"
    compile_c(path, "-shared", "-fPIC", TESTS / "c" / "shim.c", with_library=False)
    return str(path)
