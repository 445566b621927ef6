"""Kills, full disks and damaged files."""

import itertools
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import KILLED, THREE_FILES, checked, files, limited, progress, run, summary, whole

EXIT_AT_ONCE, EXIT_NORMALLY = -1, -2


def assert_nothing_lost_or_repeated(returned):
    """Each thread's trace has the events that had returned, and perhaps the one under way."""
    before = summary()
    for name, events in zip("ab", returned):
        phase = before.phase(name) if name in before.calls else {"calls": 0, "unfinished": 0}
        assert 2 * phase["calls"] - phase["unfinished"] - events in (0, 1)
    run("ppamltracer", "recover", "t")
    assert checked()["phases"] == before["phases"]
    assert all(name.endswith((".otf", ".def", ".events")) for name in files())
    text = b"".join(path.read_bytes() for path in Path().glob("t.*.events"))
    for name, function in [("a", b"1"), ("b", b"2")]:
        numbers = re.findall(rb"^K4Y7V(\w+)\nE" + function + b"$", text, re.M)
        assert numbers == [b"%x" % number for number in range(before.calls.get(name, 0))]
    return before


@pytest.mark.parametrize("kills", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_death_at_a_random_moment_loses_and_repeats_nothing(driver, kills):
    chance = random.Random(1)
    endings = {signal.SIGKILL: KILLED, signal.SIGABRT: -6, signal.SIGTERM: -15, EXIT_AT_ONCE: 3}
    for _ in range(kills):
        ending, code = chance.choice(list(endings.items()))
        flush_often = chance.random() < 0.3
        run(*limited("-c 0", driver.path, "die", int(ending), chance.randint(1, 3000), int(flush_often)), code=code)
        result = assert_nothing_lost_or_repeated(progress())
        assert not result["complete"] and "did not close" in result.warnings("unclosed")
        assert "did not close" in summary().warnings("unclosed")


def test_exit_from_a_signal_handler_neither_hangs_nor_loses(driver):
    for delay in range(1, 3000, 150):
        driver("die", EXIT_NORMALLY, delay, code=4, timeout=30)
        assert_nothing_lost_or_repeated(progress())


@pytest.mark.parametrize("percent", [0, 50, 100])
def test_death_inside_each_write_from_open_to_the_third_drain(driver, shim, percent):
    for write in range(1, 14):
        driver("record_until_killed", code=KILLED, LD_PRELOAD=shim, FAULT="kill", WRITE=write, PERCENT=percent)
        returned = progress()
        if returned[0] > 0:
            assert_nothing_lost_or_repeated(returned)
        else:
            driver("many_calls", 1)
            assert whole().calls == {"a": 1} and files() == THREE_FILES
    assert returned[0] > 16_000


def test_a_joiner_that_dies_after_completing_a_dead_writer_leaves_nothing_for_good(driver, shim):
    fault = {"LD_PRELOAD": shim, "FAULT": "kill", "PERCENT": 0}
    for first, second in itertools.product(range(1, 7), repeat=2):
        job = {"run_id": f"{first}-{second}"}
        driver("many_calls", 1, **job)
        for write in [first, second]:
            driver("record_until_killed", code=KILLED, WRITE=write, **fault, **job)
        run("ppamltracer", "recover", "t")
        assert all(name.endswith((".otf", ".def", ".events")) for name in files()), (first, second)


@pytest.mark.parametrize("percent", [60, 100])
def test_a_recovery_that_is_killed_can_be_repeated(driver, shim, percent):
    driver("die", int(signal.SIGKILL), 2000, code=KILLED)
    before, write = summary(), 1
    fault = {"LD_PRELOAD": shim, "FAULT": "kill", "PERCENT": percent}
    while run("ppamltracer", "recover", "t", code=None, WRITE=write, **fault).returncode == KILLED:
        assert "t.1.side" in files()
        write += 1
    assert write > 2 and summary()["phases"] == before["phases"]
    assert_nothing_lost_or_repeated(progress())


def test_summary_reads_a_running_program_without_disturbing_it(driver):
    with driver.paused("pause_midway", 100_000) as process:
        result = summary()
        assert result.calls == {"a": 100_000, "b": 1} and result.phase("b")["unfinished"] == 1
        assert not result["complete"] and f"pid {process.pid}" in result.warnings("running")
        assert "still being written" in run("ppamltracer", "recover", "t", code=1).stderr
    assert process.returncode == 0 and whole().calls == {"a": 200_000, "b": 1}


def test_summary_never_sees_a_torn_stream_while_buffers_drain(driver):
    seen = [0]
    with subprocess.Popen(
        [driver.path, "threads_until_told"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        while len(set(seen)) < 10:
            result = summary()
            assert result["unmatched_stops"] == 0 and result.warnings("running")
            assert not result.warnings("damaged") and not result.warnings("unclosed")
            seen.append(result.calls.get("a", 0))
        made = int(process.communicate(b"\n")[0])
    assert seen == sorted(seen) and summary().calls == {"a": made} and made > 200_000


def test_flush_lets_other_tools_read_a_running_trace(driver):
    with driver.paused("pause_midway", 10, 1):
        run("otfinfo-trace", "-a", "t")
        assert run("otfprint", "t").stdout.count("Leave:") == 10


def test_a_killed_run_shows_nothing_of_the_trace_it_replaced(driver):
    driver("live_threads", 12)
    for leftover in ["t.1.def", "t.0.marker", "t.2.stats"]:
        Path(leftover).write_text('DF1G0NM"old"\n')
    unrelated = ["t.1.events.bak", "t.2.otf", "t.2.0.def", "t.cafe.events", "t.notes", "tt.1.events", "t.2.lock"]
    for name in unrelated:
        Path(name).write_text("mine")
    with driver.paused("pause_midway", 7) as process:
        process.kill()
    assert summary().calls == {"a": 7, "b": 1}
    run("ppamltracer", "recover", "t")
    assert checked().calls == {"a": 7, "b": 1}
    assert files() == sorted(THREE_FILES + unrelated)


def on_small_disk(options, script):
    """Runs a script in a new filesystem, then copies out what it holds."""
    Path("../disk").mkdir()
    mount = f'mount -t tmpfs -o {options} none ../disk && here=$PWD && cd ../disk && {script} && cp -r . "$here"'
    return run("unshare", "--map-root-user", "--mount", "sh", "-c", mount)


def outcome(output):
    codes, message, peak = output.splitlines()
    return (*map(int, codes.split()), message, int(peak))


@pytest.mark.parametrize("cause", ["No space left on device", "File too large"])
def test_when_writing_fails_every_event_is_kept_or_counted(driver, cause):
    calls, baseline = 3_000_000, int(driver("many_calls", 100_000, trace_base="../baseline"))
    if cause == "File too large":
        done = run(*limited("-f 1000", driver.path, "carry_on", calls))
    else:
        done = on_small_disk("size=1m", f"{driver.path} carry_on {calls}")
    opened, closed, failures, message, peak = outcome(done.stdout)
    assert (opened, closed) == (0, 1) and peak < baseline + 1024
    assert f"{failures} events were lost" in message and "t.1.events" in message and cause in message
    run("otfinfo-trace", "-a", "t")
    for _ in range(2):
        result = summary()
        phase = result.phase("a")
        assert result["lost_events"] == failures == 2 * calls - (2 * phase["calls"] - phase["unfinished"]) > 0
        assert not result["complete"] and ("disk" in result.warnings("lost_events")) == ("space" in cause)
        run("ppamltracer", "recover", "t")
    checked()


@pytest.mark.parametrize("free_pages", [0, 1, 2])
def test_a_disk_that_is_full_from_the_start_fails_at_open_and_leaves_nothing(driver, free_pages):
    fill = f"head -c {65536 - 4096 * free_pages} /dev/zero > filler"
    opened, closed, failures, message, _ = outcome(
        on_small_disk("size=64k", f"{fill} && {driver.path} carry_on 9").stdout
    )
    assert (opened, closed, failures) == (2, 1, 18) and "No space left" in message and "/disk/t." in message
    assert files() == ["filler"]


def test_a_disk_too_small_for_the_side_file_still_records(driver):
    assert outcome(on_small_disk("size=64k", f"{driver.path} carry_on 1000").stdout)[:3] == (0, 0, 0)
    assert whole().calls == {"a": 1000}


def test_a_read_only_folder_fails_at_open(driver):
    opened, _, _, message, _ = outcome(on_small_disk("ro", f"{driver.path} carry_on 1").stdout)
    assert opened == 2 and "/disk/t.0.def: Read-only file system" in message


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"trace_base": "missing/t"}, 2, "missing/t.0.def: No such file or directory"),
        ({"trace_base": ".otf"}, 2, "has no name"),
        ({"trace_base": ""}, 5, "PPAMLTRACER_TRACE_BASE is unset or empty"),
        ({"resolution": "ms"}, 3, 'PPAMLTRACER_RESOLUTION must be us or ns, not "ms"'),
        ({"enabled": "maybe"}, 3, "PPAMLTRACER_ENABLED must be 1 or 0"),
        ({"side_dir": "missing"}, 2, "side files in missing: No such file"),
    ],
)
def test_bad_settings_fail_at_open(driver, settings, code, words):
    opened, _, _, message, _ = outcome(driver("carry_on", 1, **settings))
    assert opened == code and words in message
    assert files() == []


def test_files_that_belong_to_no_trace_are_left_alone(driver):
    Path("t.otf").write_bytes(b"OTTO\0\x0b")
    Path("u.1.stats").write_text("mine")
    driver("many_calls", 1, trace_base="u")
    assert "t.otf: it is not a trace" in outcome(driver("carry_on", 1))[3]
    assert "t.otf: it is not a trace" in run("ppamltracer", "merge", "u", "-o", "t", code=1).stderr
    assert [name for name in files() if not name.startswith("u.")] == ["t.otf"]
    assert (Path("t.otf").read_bytes(), Path("u.1.stats").read_text()) == (b"OTTO\0\x0b", "mine")


def test_a_failed_open_or_merge_keeps_the_old_trace(driver):
    driver("many_calls", 3)
    driver("many_calls", 10_000, trace_base="../large")
    assert outcome(driver("carry_on", 1, side_dir="missing"))[0] == 2
    merge = ["sh", "-c", "trap '' XFSZ; ppamltracer merge ../large -o t"]
    assert "File too large" in run(*limited("-f 1", *merge), code=1).stderr
    assert whole().calls == {"a": 3} and files() == THREE_FILES


def test_a_program_whose_trace_is_removed_says_so_and_spares_the_next(driver):
    with driver.paused("live_threads", 30, 1) as process:
        for name in files():
            Path(name).unlink()
        driver("live_threads", 30)
        newer = {name: Path(name).read_bytes() for name in files()}
    assert process.returncode == 99
    assert {name: Path(name).read_bytes() for name in files()} == newer


def test_without_mappings_a_run_is_whole_and_a_kill_is_owned_up_to(driver, shim):
    driver("many_calls", 100_000, LD_PRELOAD=shim, FAULT="no mappings")
    assert whole().calls == {"a": 100_000}
    with driver.paused("pause_midway", 10, LD_PRELOAD=shim, FAULT="no mappings") as process:
        process.kill()
    run("ppamltracer", "merge", "t", "-o", "merged")
    assert all("last events are missing" in summary(base).warnings("unclosed") for base in ["t", "merged"])
    run("ppamltracer", "recover", "t")
    checked()


@pytest.mark.parametrize("error", [38, 524], ids=["ENOSYS", "Cray DVS"])
def test_without_locks_one_process_works_and_sharing_is_refused(driver, shim, error):
    fault = {"LD_PRELOAD": shim, "FAULT": "no locks", "ERRNO": error, "run_id": "job"}
    driver("threads", 1, 2, 5, **fault)
    assert "no file locks" in outcome(driver("carry_on", 1, **fault))[3]
    assert whole().calls == {"a": 10}
    del fault["run_id"]
    with driver.paused("pause_midway", 1, **fault) as process:
        assert "no file locks" in outcome(driver("carry_on", 1, **fault))[3]
        process.kill()
    driver("many_calls", 7, **fault)
    assert whole().calls == {"a": 7} and files() == THREE_FILES


@pytest.mark.parametrize("name", THREE_FILES)
@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_a_file_cut_at_any_byte_gives_whole_records_and_a_warning(driver, name, stride):
    Path("../original").mkdir()
    driver("crossed", trace_base="../original/t")
    data = Path("../original", name).read_bytes()
    # Losing only the last newline loses nothing.
    for length in range(0, len(data) - 1, stride):
        shutil.copytree("../original", ".", dirs_exist_ok=True)
        Path(name).write_bytes(data[:length])
        result = summary()
        assert name in result.warnings("damaged") and not result["complete"], length
        if name == "t.1.events":
            entered = set(re.findall(rb"^E(\d)\n", data[:length], re.M))
            assert result.calls == {"ab"[int(function) - 1]: 1 for function in entered}
        else:
            # Without the marks' definitions, the two pieces of b read as two calls.
            assert sorted(result.calls.values()) == (
                [1, 1] if b'continued"T""' in data[:length] or name == "t.otf" else [1, 2]
            )
        if length % 3 == 0 or name != "t.0.def" or data[length - 1] == ord("\n"):
            run("ppamltracer", "recover", "t")
            assert checked()["phases"] == result["phases"], length


def test_a_missing_stream_is_named_and_the_others_are_read(driver):
    driver("live_threads", 3)
    Path("t.3.events").unlink()
    for _ in range(2):
        result = summary()
        assert result.calls == {"a": 20} and "t.3.events is missing" in result.warnings("damaged")
        run("ppamltracer", "recover", "t")
    checked()


def test_a_missing_side_file_is_named(driver):
    with driver.paused("pause_midway", 100_000) as process:
        process.kill()
    Path("t.1.side").unlink()
    for _ in range(2):
        result = summary()
        assert 0 < result.calls["a"] < 100_000 and "t.1.side is missing" in result.warnings("damaged")
        run("ppamltracer", "recover", "t")
    checked()
