"""Several processes and hosts in one trace."""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from support import (
    MS,
    TESTS,
    checked,
    compile_c,
    files,
    library_folder,
    limited,
    otfprint_events,
    pkg_config,
    progress,
    run,
    summary,
    whole,
)

HOST = socket.gethostname().split(".")[0]


def is_tidy():
    return all(name.endswith((".otf", ".def", ".events")) for name in files())


def on_host(name, uptime=0):
    """A wrapper under which a program has another host name and another monotonic clock."""
    spaces = ["unshare", "--map-root-user", "--uts", "--time", f"--monotonic={uptime}"]
    return [*spaces, "sh", "-c", f'hostname {name} && exec "$@"', "-"]


@pytest.mark.parametrize("spawned", [0, 1])
def test_a_pool_of_children_joins_and_the_parents_calls_count_once(driver, spawned):
    driver("fork_pool", spawned)
    result = whole()
    assert result.calls == {"a": 20, "b": 1, "c": 3} and result["lane_count"] == 5
    assert bool(result.warnings("unclosed_child")) != bool(spawned)
    assert is_tidy()


def test_terminated_and_killed_workers_lose_nothing_and_are_flagged(driver):
    victims = driver("kill_workers").split()
    result = checked()
    assert 0 <= result.calls["a"] - sum(progress()[:4]) <= 2
    assert (result.calls["b"], result.phase("b")["unfinished"], result["complete"]) == (4, 2, False)
    assert all(f"pid {pid}" in result.warnings("unclosed") for pid in victims)
    assert is_tidy()


@pytest.mark.parametrize("parent_killed", [0, 1])
def test_a_child_records_after_its_parent_has_ended(driver, parent_killed):
    with driver.paused("orphan", parent_killed) as process:
        assert not summary().warnings("running"), "the child must not hold its parent's lock"
    assert process.output == "0 0 \n"
    result = checked()
    assert result.calls == {"a": 1, "b": 1} and result["complete"] != bool(parent_killed)
    assert is_tidy()


def test_a_late_child_leaves_a_newer_trace_alone(driver):
    with driver.paused("orphan", 0) as process:
        driver("many_calls", 9)
    assert process.output.startswith("2 2 ") and "another run has replaced" in process.output
    assert whole().calls == {"a": 9}


def test_events_in_fork_handlers_are_recorded_unless_those_are_older_than_ours(driver):
    driver("fork_handlers", timeout=30)
    result = checked()
    assert (result.calls, result["lost_events"]) == ({"a": 3, "c": 3}, 3)


def test_a_child_that_cannot_join_is_counted_by_its_parent(driver):
    assert "2 events were lost" in driver("no_descriptors")
    result = checked()
    assert (result.calls, result["lost_events"]) == ({"a": 200_000}, 2)


def test_a_failed_join_harms_neither_earlier_nor_later_writers(driver):
    with contextlib.ExitStack() as until_the_first_has_closed:
        with driver.paused("pause_midway", 10):
            assert "Too many open files" in driver("open_with_one_descriptor")
            later = until_the_first_has_closed.enter_context(driver.paused("pause_midway", 100))
        assert summary().calls == {"a": 120, "b": 2} and "t.2.side" in files()
    assert later.returncode == 0 and whole().calls == {"a": 220, "b": 2} and is_tidy()


def test_side_files_of_short_children_do_not_pile_up(driver):
    with driver.paused("many_children", 300):
        assert sum(name.endswith(".side") for name in files()) <= 5
    assert whole().calls == {"a": 600} and is_tidy()


@pytest.mark.native
@pytest.mark.parametrize("manner", [pytest.param("close", marks=pytest.mark.slow), "exit", "stay"])
def test_what_a_process_reads_to_join_does_not_grow_with_the_others(driver, manner):
    means = []
    for count in [300, 1200]:
        driver("children_read", count, ["close", "exit", "stay"].index(manner))
        means.append(sum(progress()) / count)
        assert whole().calls == {"a": count} and summary()["lane_count"] == count and is_tidy()
    assert means[1] < 2 * means[0]


def test_names_keep_their_ids_for_processes_that_skip_what_came_before(driver):
    for number in range(150):
        driver("names", stdin=f'shared\0own "{number % 100}"\0'.encode(), run_id="job")
    assert (
        "ppamltracer index" in Path("t.0.def").read_text() and run("otfprint", "t").stdout.count("DefFunction:") == 104
    )
    assert whole().calls == {"shared": 150, **{f'own "{number}"': 4 if number < 50 else 2 for number in range(100)}}


def test_files_that_a_kill_left_in_mid_removal_go_though_their_writer_was_skipped(driver):
    with driver.paused("pause_midway", 1, run_id="job"):
        left = {name: Path(name).read_bytes() for name in files() if name.endswith((".side", ".alive"))}
        driver("many_children", 100, stdin=b"\n", run_id="job")
        run("ppamltracer", "recover", "t", code=1)  # completes the last child, so that the paused writer ends last
    journal = Path("t.0.def").read_text()
    assert "ppamltracer index" in journal and journal.endswith('end writer=1"\n') and len(left) == 2 and is_tidy()
    for name, contents in left.items():
        Path(name).write_bytes(contents)
    driver("many_calls", 1, run_id="job")
    assert is_tidy()


def test_processes_with_one_pid_on_two_hosts_keep_their_own_lanes(driver):
    driver("many_calls", 1, run_id="job")
    for calls, host in enumerate(["alpha", "beta"], 2):
        run(*on_host(host), "unshare", "--pid", "--fork", driver.path, "many_calls", calls, run_id="job")
    assert whole("t", "--by", "lane").lane_calls == {"main": 1, "pid 1 (alpha)": 2, "pid 1 (beta)": 3}


def test_a_trace_is_joined_while_in_use_and_replaced_afterwards(driver):
    with driver.paused("pause_midway", 1):
        driver("many_calls", 10, resolution="ns")
    result = whole()
    assert (result.calls, result["ticks_per_second"]) == ({"a": 12, "b": 1}, 10**6)
    driver("many_calls", 5)
    assert whole().calls == {"a": 5}


def test_two_copies_of_the_library_in_one_process_share_a_trace():
    copies = [shutil.copy(library_folder() / "libppamltracer.so", f"../copy{n}.so") for n in range(2)]
    compile_c("../program", *pkg_config("--cflags"), TESTS / "c" / "two_copies.c", "-ldl", with_library=False)
    run("../program", *copies)
    result = whole()
    assert result.calls == {"a": 2000} and result["lane_count"] == 2


def test_64_processes_open_one_base_at_the_same_moment(driver):
    for _ in range(3):
        driver("open_at_once", 64)
        progress()
        result = whole()
        assert result.calls == {"a": 6400, "b": 12_800, "c": 19_200} and result["lane_count"] == 64
        assert run("otfprint", "t").stdout.count("DefFunction:") == 3 and is_tidy()


def test_1000_streams_are_written_summarised_and_merged_with_few_descriptors(driver):
    run(*limited("-n 256", driver.path, "live_threads", 1000))
    driver("many_calls", 1, trace_base="u")
    assert len(files()) > 1000
    assert (
        "10,000 calls on 1,000 lanes" in run(*limited("-n 256", "ppamltracer", "summary", "t", "--by", "lane")).stdout
    )
    run(*limited("-n 256", "ppamltracer", "merge", "t", "u", "-o", "merged"))
    assert whole("merged").calls == {"a": 10_001}


@pytest.mark.parametrize("wrapper", [[], ["ppamltracer", "run", "--"]], ids=["bare", "each under run"])
def test_mpi_ranks_join_although_each_ends_before_the_next_starts(driver, wrapper):
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    for _ in range(2):
        run("mpirun", *as_root, "--oversubscribe", "-n", 8, *wrapper, driver.path, "ranks_in_turn")
        progress()
        assert whole("t", "--by", "lane").lane_calls == {f"{HOST} rank {rank}": rank + 1 for rank in range(8)}


def test_slurm_ranks_join_by_step_and_the_slow_one_is_named(driver):
    driver("many_calls", 99, SLURM_JOB_ID=5, SLURM_STEP_ID=0, SLURM_PROCID=0)
    for rank, pause_ms in enumerate([1, 1, 900, 1]):
        driver("slow_rank", pause_ms, SLURM_JOB_ID=5, SLURM_STEP_ID=1, SLURM_PROCID=rank)
    result = whole("t", "--by", "lane")
    assert result.lane_calls == {f"{HOST} rank {rank}": 3 for rank in range(4)}
    assert (result["slowest"]["lane"], result["slowest"]["phase"]) == (f"{HOST} rank 2", "b")


@pytest.mark.parametrize("shared_folder", [True, False])
def test_hosts_are_aligned_by_the_wall_clock(driver, shared_folder):
    hosts = [("alpha", 500_000, "ns"), ("beta", 0, "ns"), ("gamma", 90_000, "us")]
    for rank, (host, uptime, resolution) in enumerate(hosts):
        place = {"run_id": "job", "PMI_RANK": rank} if shared_folder else {"trace_base": host}
        run(*on_host(host, uptime), driver.path, "slow_rank", 20, resolution=resolution, **place)
    if not shared_folder:
        own_time = sum(summary(host).phase("b")["total_ns"] for host, *_ in hosts)
        run("ppamltracer", "merge", "gamma", "alpha.otf", "alpha.0.def", "beta", "-o", "t")
        assert summary().phase("b")["total_ns"] == own_time
    result = whole("t", "--by", "lane")
    names = [f"{host} rank {rank}" if shared_folder else f"{host} main" for rank, (host, *_) in enumerate(hosts)]
    assert sorted(result.lane_calls) == names
    assert 60 * MS <= result["wall_ns"] < 120_000 * MS
    assert [record for _, record, function, _ in otfprint_events() if function == 1] == ["Enter", "Leave"] * 3


def test_merge_reads_a_killed_trace_without_changing_it(driver):
    with driver.paused("pause_midway", 5) as process:
        process.kill()
    driver("extra_stops", trace_base="u")
    before = {name: Path(name).read_bytes() for name in files()}
    run("ppamltracer", "merge", "t", "u", "-o", "../merged")
    assert "both an input and the output" in run("ppamltracer", "merge", "t", "u", "-o", "./u.otf", code=1).stderr
    assert {name: Path(name).read_bytes() for name in files()} == before
    result = checked("../merged", "--by", "lane")
    assert result.lane_calls == {"t main": 6, "u main": 2} and result["unmatched_stops"] == 7
    assert result.phase("b")["unfinished"] == 1 and result.warnings("unclosed")


def test_side_files_can_live_in_a_local_folder(driver, tmp_path):
    local = tmp_path / "local disk"
    local.mkdir()
    with driver.paused("pause_midway", 5, wrapper=on_host("far"), side_dir=local) as process:
        process.kill()
    assert len(files(local)) == 1 and not any(name.endswith(".side") for name in files())

    local.rename(tmp_path / "out of reach")
    assert "local disk/ppamltracer-" in summary().warnings("damaged")
    assert "side files on far" in run("ppamltracer", "recover", "t", code=1).stderr
    shutil.copytree(".", "../copy")
    run("ppamltracer", "recover", "../copy", "--force")
    assert checked("../copy/t").calls == {}

    (tmp_path / "out of reach").rename(local)
    run("ppamltracer", "recover", "t")
    assert checked().calls == {"a": 5, "b": 1} and files(local) == []


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(500), marks=pytest.mark.slow)], ids=str)
def test_threads_tasks_forks_joiners_and_kills_give_exact_counts(driver, seeds):
    for seed in seeds:
        driver("stress", seed, timeout=60)
        counters = progress()
        result = checked() if seed % 4 == 0 else summary()
        assert (result["lost_events"], result["unmatched_stops"], result.warnings("damaged")) == (0, 0, ""), seed
        for slot, (attempted, returned) in enumerate(zip(counters[1:257], counters[257:])):
            assert returned <= result.calls.get(f"w{slot}", 0) <= attempted <= returned + 1, (seed, slot)
        assert is_tidy(), (seed, files())


def test_run_covers_sequential_and_background_children(driver):
    driver("many_calls", 1000)
    script = '"$0" many_calls 1; cd /; "$0" many_calls 10; (sleep 0.2; "$0" slow_rank 100) &'
    done = run("ppamltracer", "run", "--", "sh", "-c", script, driver.path)
    assert "t: 14 calls on 3 lanes" in done.stdout
    assert whole().calls == {"a": 12, "b": 1, "c": 1}


def test_run_completes_a_crashed_trace_up_to_the_crash(driver):
    command = limited("-c 0", "ppamltracer", "run", "-o", "crash", "--", driver.path, "abort_in_a_long_call")
    assert "ended by signal 6" in run(*command, code=128 + signal.SIGABRT).stderr
    phase = checked("crash").phase("a")
    assert phase["unfinished"] == 1 and phase["total_ns"] >= 100 * MS and is_tidy()


def test_run_passes_on_a_termination(driver):
    with driver.paused("pause_midway", 3, wrapper=["ppamltracer", "run", "--"]) as process:
        process.terminate()
        assert process.wait(timeout=60) == 128 + signal.SIGTERM
    assert "4 calls" in process.output and is_tidy()
