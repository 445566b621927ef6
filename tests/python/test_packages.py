"""Each way of installing, into a clean environment, from sources that are then removed."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, run, snapshot_of_the_checkout, whole

BUILD_SECONDS = 900


def wheel():
    (path,) = Path(os.environ["WHEELS"]).glob("*.whl")
    return path


def install_and_run_the_example(tmp_path, source, python=sys.executable):
    binaries = tmp_path / "environment" / "bin"
    run(python, "-m", "venv", binaries.parent)
    run(binaries / "pip", "install", "--no-cache-dir", source, timeout=BUILD_SECONDS)
    shutil.rmtree(tmp_path / "source")
    assert len(run(binaries / "pip", "freeze").stdout.splitlines()) == 1
    shutil.copy(ROOT / "examples" / "python" / "sampler.py", ".")
    output = run(binaries / "ppamltracer", "run", "--", binaries / "python", "sampler.py").stdout
    assert "Posterior means" in output and whole().calls["proposal"] == 1200
    return binaries / "python"


def test_the_wheel(tmp_path):
    assert "-cp39-abi3-" in wheel().name
    assert {"ppamltracer/py.typed", "ppamltracer/_native.pyi"} <= set(zipfile.ZipFile(wheel()).namelist())
    (tmp_path / "source").mkdir()
    install_and_run_the_example(tmp_path, shutil.copy(wheel(), tmp_path / "source"))


@pytest.mark.packages
def test_the_sdist(tmp_path):
    (tmp_path / "source").mkdir()
    install_and_run_the_example(tmp_path, shutil.copy(os.environ["PYTHON_SDIST"], tmp_path / "source"))


@pytest.mark.slow
def test_a_git_url(tmp_path):
    install_and_run_the_example(
        tmp_path, f"git+file://{snapshot_of_the_checkout(tmp_path / 'source')}#subdirectory=python"
    )


@pytest.mark.slow
def test_a_free_threaded_build_keeps_the_gil_off(tmp_path):
    source = snapshot_of_the_checkout(tmp_path / "source") / "python"
    python = install_and_run_the_example(tmp_path, source, os.environ["FREE_THREADED_PYTHON"])
    script = """if True:
        import asyncio, sys, threading, ppamltracer
        async def task(phase):
            for i in range(25_000):
                with phase.running():
                    await asyncio.sleep(0)
        async def tasks(phase):
            await asyncio.gather(task(phase), task(phase))
        def work(phase):
            for i in range(50_000):
                with phase.running(), phase.running(i=i):
                    pass
            asyncio.run(tasks(phase))
        with ppamltracer.Tracer() as tracer:
            phase = tracer.create_phase("step")
            threads = [threading.Thread(target=work, args=(phase,)) for _ in range(4)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(sys._is_gil_enabled())
    """
    assert run(python, "-W", "error", "-c", script).stdout == "False\n"
    result = whole()
    assert (result.calls, result["unmatched_stops"]) == ({"step": 600_000}, 0)
