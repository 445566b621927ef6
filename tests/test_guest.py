"""The program keeps its files, its signals and its exit, whatever it does around the tracer."""

import fcntl
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from support import checked, files, library_folder, run, summary, whole

KINDS = {
    name: number for number, name in enumerate(["plain", "values", "task", "span", "counter", "recorded", "crossed"])
}


def assert_recording_went_on(output, kind):
    result = checked()
    assert (int(output), result.calls["c"]) == (0, 2000 if kind == "task" else 1000)
    assert result["complete"] and result["unmatched_stops"] == 0, result["warnings"]


@pytest.mark.native
@pytest.mark.parametrize("settings", [{}, {"clock": "monotonic"}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_a_thread_records_again_after_jumping_out_of_events(driver, kind, settings):
    assert_recording_went_on(driver("jump_out", KINDS[kind], 200, timeout=60, **settings), kind)


@pytest.mark.native
@pytest.mark.parametrize("kind", KINDS)
def test_a_handler_may_end_its_thread_in_the_middle_of_an_event(driver, kind):
    assert_recording_went_on(driver("end_threads_in_a_handler", KINDS[kind], 60, timeout=60), kind)


@pytest.mark.native
def test_no_event_function_has_a_landing_pad():
    """Rust aborts when pthread_exit unwinds from a function that has one. The test above only samples the places."""
    library = library_folder() / "libppamltracer.so"
    symbols = re.findall(r"^0*(\w+) T (ppaml_\w+)", run("nm", "-D", library).stdout, re.M)
    frames = run("readelf", "--debug-dump=frames", library).stdout
    with_pads = set(re.findall(r"pc=0*(\w+)\.\..*\n +Augmentation data", frames))
    assert len(symbols) > 20 and len(with_pads) > 20
    # Diagnosing draws allocates and takes long, so no handler may leave it in any case.
    assert {name for address, name in symbols if address in with_pads} <= {"ppaml_fit_add_draws"}


@pytest.mark.native
def test_exit_does_not_wait_for_ever_for_threads_parked_in_a_handler(driver):
    driver("exit_with_parked_threads", timeout=40)
    result = summary()
    assert result.calls["c"] == 5 and not result.warnings("unclosed") and not result.warnings("damaged")
    assert all(name.endswith((".otf", ".def", ".events")) for name in files())


@pytest.mark.parametrize("kind", ["plain", "task"])
def test_an_event_survives_a_handler_that_closes_its_tracer(driver, kind):
    # Freed memory is overwritten, and never reused at once.
    poison = {"MALLOC_PERTURB_": 165, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    driver("close_in_a_handler", KINDS[kind], 300, **poison)
    assert not checked().warnings("damaged")


@pytest.mark.native
def test_without_membarrier_no_thread_enters_anothers_stream(driver):
    assert re.match("1 .*membarrier", driver("forbid_membarrier"))
    assert whole().calls == {"a": 10}


def test_a_program_that_closes_our_descriptors_keeps_its_files_and_its_trace(driver):
    with driver.paused("close_every_descriptor") as process:
        assert summary().warnings("running")
    assert process.returncode == 0 and whole().calls == {"a": 200_000}
    assert [Path(f"mine{number}").read_text() for number in range(6)] == ["xx"] * 6


def test_a_fork_that_began_before_the_first_open_gives_a_child_of_its_own(driver):
    driver("fork_during_the_first_open", timeout=60)
    assert whole().calls == {"a": 1, "b": 20, "c": 100}


def test_a_program_that_waits_for_the_lock_can_be_terminated(driver):
    with open("t.0.def", "w") as definitions, driver.paused("wait_for_the_lock") as process:
        fcntl.flock(definitions, fcntl.LOCK_EX)
        print(file=process.stdin, flush=True)
        time.sleep(0.3)
        process.terminate()
        assert process.wait(timeout=30) == -signal.SIGTERM


def test_on_an_overlay_a_program_that_closes_our_descriptors_does_not_seem_dead():
    Path("script.py").write_text("""if True:
        import os, subprocess, ppamltracer
        with ppamltracer.Tracer("merged/t") as tracer, tracer.create_phase("a").running():
            os.closerange(3, 1000)
            subprocess.run(["ppamltracer", "summary", "--json", "merged/t"])
    """)
    mounting = (
        "mkdir layers merged && mount -t tmpfs none layers && mkdir layers/lower layers/upper layers/work && "
        'mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work none merged && exec "$@"'
    )
    shown = run("unshare", "--map-root-user", "--mount", "sh", "-c", mounting, "-", sys.executable, "script.py").stdout
    assert "still being written" in shown
