"""Work and waiting: CPU times, against the threads' own clocks."""

import json
import re
import shutil
import sys
import threading
import time
from pathlib import Path

import ppamltracer
import pytest
from browser import column, opened
from support import (
    KILLED,
    MS,
    TESTS,
    checked,
    compile_haskell,
    compile_java,
    otfprint_events,
    run,
    summary,
    whole,
    write_measured,
    write_trace,
)

CPU_FIELDS = ["cpu_ns", "self_cpu_ns", "queued_ns"]


def cpu_figures(row):
    return [row[field] for field in CPU_FIELDS]


def blocked(row):
    return row["total_ns"] - row["cpu_ns"] - row["queued_ns"]


def assert_crowded(result, worked_ns):
    work, sleep = result.phase("a"), result.phase("b")
    assert work["cpu_ns"] == work["self_cpu_ns"] == pytest.approx(worked_ns, rel=0.05)
    assert work["total_ns"] > 2 * worked_ns and blocked(work) < 0.1 * work["total_ns"]
    assert sleep["cpu_ns"] < 40 * MS and blocked(sleep) > 380 * MS
    assert "short of cores" in result.warnings("short_of_cores") and not result.warnings("scattered_waits")


@pytest.mark.parametrize("resolution", ["us", "ns"])
@pytest.mark.parametrize("pieces", [1, 100])
def test_four_threads_on_one_core_are_queued_at_work_and_blocked_asleep(driver, pieces, resolution):
    done = run(driver.path, "crowded", pieces, resolution=resolution)
    worked_ns, by_thread = int(done.stdout), sorted(map(int, done.stderr.split()))
    result = whole("t", "--tree", "--by", "lane")
    assert_crowded(result, worked_ns)
    [outer] = result["tree"]
    assert cpu_figures(outer) == cpu_figures(result.phase("c"))
    assert all(cpu_figures(node) == cpu_figures(result.phase(node["name"])) for node in outer["children"])
    assert outer["cpu_ns"] == pytest.approx(sum(phase["self_cpu_ns"] for phase in result["phases"]), rel=0.02)
    assert sorted(lane["cpu_ns"] for lane in result["lanes"]) == pytest.approx(by_thread, rel=0.05)
    assert sum(lane["queued_ns"] for lane in result["lanes"]) == outer["queued_ns"]
    assert len(otfprint_events()) == 4 * (2 + 4 * pieces) and not any(
        call.values for call in ppamltracer.load("t").calls()
    )
    assert re.search(r"^phase +calls +total +self +(net self +)?cpu ", run("ppamltracer", "summary", "t").stdout, re.M)


@pytest.mark.parametrize("is_killed", [0, 1])
@pytest.mark.parametrize("budget", [{}, {"max_size": "60kB"}])
def test_the_figures_outlast_a_budget_a_kill_recovery_and_a_merge(driver, budget, is_killed):
    worked_ns = int(driver("crowded", 100, 3000, is_killed, code=KILLED if is_killed else 0, **budget))
    before = summary("t", "--tree")
    assert_crowded(before, worked_ns)
    assert (before["kept_calls"] < sum(before.calls.values())) == bool(budget)
    assert cpu_figures(before["tree"][0]["children"][0]) == cpu_figures(before.phase("a"))
    driver("many_calls", 0, trace_base="fine", resolution="ns")
    run("ppamltracer", "merge", "t", "fine", "-o", "merged")
    run("ppamltracer", "recover", "t")
    for base in ["t", "merged"]:
        after = checked(base)
        assert [cpu_figures(it) for it in after["phases"]] == [cpu_figures(it) for it in before["phases"]]
        assert after["processes"][0] == before["processes"][0] and after["processes"][0]["cpu_ns"] > 0.9 * worked_ns


def test_waits_of_30_microseconds_go_to_their_own_phase(driver):
    ran_asleep_ns = int(driver("short_waits"))
    result = whole()
    work, sleep = result.phase("a"), result.phase("b")
    assert sleep["cpu_ns"] < ran_asleep_ns + 0.05 * sleep["total_ns"] and work["cpu_ns"] > 0.95 * 5000 * 40_000


@pytest.mark.parametrize("calls_before", [20, 100])
def test_a_short_wait_among_many_calls_is_not_charged_to_a_later_phase(driver, calls_before):
    driver("hidden_waits", calls_before)
    assert whole().phase("a")["cpu_ns"] > 0.93 * 1000 * 150_000


@pytest.mark.native
def test_a_wait_within_a_reading_of_the_clock_is_charged_to_the_gap_in_which_it_fell(driver, shim):
    worked_ns = int(driver("crossed_work", LD_PRELOAD=shim, FAULT="held up in readings"))
    result = whole()
    assert result.phase("b")["total_ns"] > worked_ns + 100 * MS
    assert all(0.9 * worked_ns < result.phase(name)["cpu_ns"] < 2 * worked_ns for name in "ab"), result["phases"]


@pytest.mark.native
def test_a_reading_that_holds_up_another_thread_moves_no_wait(driver, shim):
    driver("close_beside_work", LD_PRELOAD=shim, FAULT="held up in readings")
    call = summary().phase("a")
    assert call["total_ns"] - call["cpu_ns"] > 48 * MS


def test_workers_that_never_note_their_usage_have_the_cpu_time_of_their_calls(driver):
    driver("brief_workers")
    _, *workers = summary()["processes"]
    assert [worker["cpu_ns"] for worker in workers] == pytest.approx([10 * MS] * 10, rel=0.3)


def test_two_python_threads_are_blocked_by_the_gil():
    worked_ns, both_in_their_calls = [], threading.Barrier(2)

    def work():
        with phase.running():
            before = time.thread_time_ns()
            both_in_their_calls.wait()
            while time.thread_time_ns() < before + 200 * MS:
                sum(range(50_000))
            worked_ns.append(time.thread_time_ns() - before)

    # A thread that waits for the GIL wakes at this interval, and on a busy machine each waking is queued.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        with ppamltracer.Tracer() as tracer:
            phase = tracer.create_phase("a")
            threads = [threading.Thread(target=work) for _ in range(2)]
            for act in [threading.Thread.start, threading.Thread.join]:
                for thread in threads:
                    act(thread)
    finally:
        sys.setswitchinterval(usual_interval)
    figures = ppamltracer.load("t")["a"]
    assert figures.cpu_ns == pytest.approx(sum(worked_ns), rel=0.05)
    assert figures.total_ns - figures.cpu_ns - figures.queued_ns > 100 * MS


@pytest.mark.parametrize("budget", [{}, {"max_size": "10kB"}])
@pytest.mark.parametrize("is_traced", [0, 1])
def test_a_child_that_was_waited_for_counts_once(driver, is_traced, budget):
    childs_ns = int(driver("work_in_a_child", 100_000, is_traced, **budget))
    run("ppamltracer", "merge", "t", "-o", "merged")
    for base in ["t", "merged"]:
        result = summary(base)
        assert result.phase("a")["children_cpu_ns"] == pytest.approx(childs_ns, abs=MS)
        assert result.phase("c")["children_cpu_ns"] == 0
        parent, *child = result["processes"]
        assert parent["children_cpu_ns"] + sum(it["cpu_ns"] for it in child) == pytest.approx(childs_ns, abs=MS)


def test_work_that_moves_to_a_child_or_a_thread_fails_the_gate_by_cpu_time(driver):
    def compared(other):
        command = [
            "--metric=cpu",
            "--fail-above=10",
            "--runs=5",
            "--json",
            f"{driver.path} work_in_a_child 1000",
            other,
        ]
        return json.loads(run("ppamltracer", "bench", *command, code=3).stdout)

    result = compared(f"{driver.path} work_in_a_child 100000")
    assert (
        result["phases"][0]["name"] == "a" and result["phases"][0]["verdict"] == result["wall"]["verdict"] == "slower"
    )
    assert compared(f"{driver.path} helped")["wall"]["verdict"] == "slower"


def test_a_user_in_many_groups_has_a_peak_memory(driver):
    """The groups stand before the peak in the kernel's account. Only root can join any, so a file stands in for it."""
    status = Path("/proc/self/status").read_text()
    Path("status").write_text(re.sub("Groups:.*", "Groups:\t" + "1234567890 " * 5000, status))
    line = 'mount --bind status /proc/$$/status && exec "$@"'
    run("unshare", "--map-root-user", "--mount", "sh", "-c", line, "-", driver.path, "many_calls", 1)
    assert summary()["processes"][0]["peak_memory_bytes"] == 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@pytest.mark.parametrize("is_killed", [0, 1])
def test_a_process_shows_the_work_and_memory_of_unmarked_threads(driver, is_killed):
    # The process that starts it is larger, which `getrusage` would report.
    ballast = b"x" * 200_000_000
    used_ns = int(driver("helped", is_killed, code=KILLED if is_killed else 0))
    result = summary()
    [process] = result["processes"]
    assert process["cpu_ns"] == pytest.approx(used_ns, rel=0.05) and result.phase("a")["cpu_ns"] < 0.1 * used_ns
    assert 80e6 < process["least_peak_memory_bytes"] < 0.75 * len(ballast)
    assert process["peak_memory_bytes"] == (None if is_killed else process["least_peak_memory_bytes"])
    assert re.search(r"^main +[\d.]+ m?s +≥?[\d.]+ MB$", run("ppamltracer", "summary", "t").stdout, re.M)


@pytest.mark.parametrize("budget", [[], ["--max-size", "10kB"]])
def test_the_time_between_the_last_event_and_a_kill_is_not_guessed(driver, budget):
    run("ppamltracer", "run", *budget, "--", driver.path, "killed_asleep", 600_000, code=137)
    result = checked()
    assert result.phase("a")["self_ns"] > 100 * MS and cpu_figures(result.phase("a")) == [None] * 3
    assert result.phase("b")["cpu_ns"] == pytest.approx(50 * MS, rel=0.05)


def test_a_call_follows_its_own_thread_or_is_unknown(driver):
    driver("calls_apart_from_their_threads")
    result = checked()
    assert blocked(result.phase("a")) > 120 * MS and blocked(result.phase("b")) > 45 * MS
    assert result.phase("a")["cpu_ns"] < 20 * MS and cpu_figures(result.phase("c")) == [None] * 3
    assert result.phase("d")["cpu_ns"] == pytest.approx(30 * MS, rel=0.05)


def test_tasks_spans_and_recorded_calls_have_no_cpu_times(driver):
    driver("calls_without_a_thread")
    result = whole("t", "--by", "lane", "--tree")
    assert [cpu_figures(row) for row in result["phases"] + result["tree"]] == [[None] * 3] * 6
    assert [lane["name"] for lane in result["lanes"] if lane["cpu_ns"] is not None] == ["main"]
    assert result.phase("c")["net_total_ns"] == result.phase("c")["total_ns"]


def test_without_measurements_the_figures_are_null(driver):
    driver("crowded", 1, cpu=0)
    assert not any("ppaml" in path.read_text() for path in Path().glob("t.*.events"))
    write_trace("foreign", "0\n*1\nE1\n5\n*1\nL1\n")
    shutil.unpack_archive(TESTS / "fixtures" / "format-1-finished.tar.gz", "older")
    for base in ["t", "foreign", "older"]:
        result = summary(base, "--by", "lane")
        assert {figure for row in result["phases"] + result["lanes"] for figure in cpu_figures(row)} == {None}
        assert all(process["cpu_ns"] is None for process in result["processes"])
        assert "cpu" not in run("ppamltracer", "summary", base).stdout.lower()
        refused = run("ppamltracer", "compare", "--metric", "cpu", "--before", base, "--after", base, code=1)
        assert "has no CPU times" in refused.stderr
    assert "PPAMLTRACER_CPU" in run(driver.path, "many_calls", 1, cpu="maybe", code=None).stderr


def test_a_stretch_has_the_waits_that_surely_lie_in_it():
    """Call "a" waits throughout its first millisecond, and "b" within it for half of the second."""
    events = '0\n*1\nE1\n3e8\n*1\n#"ppaml wait 3e8 3e8 0"\nE2\n7d0\n*1\n#"ppaml wait 3e8 1f4 c8"\nL2\nbb8\n*1\nL1\n'
    write_measured("t", events)

    def figures(name, *options):
        return [ns if ns is None else ns // 1000 for ns in cpu_figures(summary("t", *options).phase(name))]

    assert (figures("a"), figures("b")) == ([1500, 1000, 200], [500, 500, 200])
    assert figures("a", "--phase", "a") == figures("a") == figures("a", "--from", "400us")
    assert figures("a", "--to", "400us") == [0, 0, 0] and figures("a", "--from", "2ms") == [1000, 1000, 0]
    assert figures("b", "--to", "1500us") == [None] * 3 and figures("a", "--from", "1500us") == [None, 1000, None]


def test_waits_that_cannot_be_placed_count_in_the_call_around_them_and_warn():
    write_measured("t", '0\n*1\nE1\n1\n*1\nE2\n4e20\n*1\nL2\nE2\n9c40\n*1\n#"ppaml scattered 9c40 2710"\nL2\nL1\n')
    result = summary()
    assert [result.phase("a")[it] for it in ["cpu_ns", "queued_ns"]] == [30 * MS, None]
    assert result.phase("b")["cpu_ns"] == result.phase("b")["total_ns"]
    assert "10.0 ms of waiting" in result.warnings("scattered_waits")
    compare = ["ppamltracer", "compare", "--before", "t", "--after", "t", "--metric"]
    assert run(*compare, "cpu").stderr.count("10.0 ms of waiting") == 1
    assert "of waiting" not in run(*compare, "wall").stderr


def test_compare_says_when_some_process_has_no_cpu_time():
    write_measured("t", "0\n*1\nE1\n3e8\n*1\nL1\n", "writer id=2 pid=2 host=h label=two call_ns=0", "end writer=2")
    assert (
        "1 of its 2 processes"
        in run("ppamltracer", "compare", "--before", "t", "--after", "t", "--metric", "cpu").stderr
    )
    assert re.search(r"^two +\S +\S$", run("ppamltracer", "summary", "t").stdout, re.M)


def test_a_wait_within_a_drain_leaves_the_net_cpu_time_only_once():
    """Of 10 ms, the tracer paused for 4, and waited for 3 of those."""
    comments = ["wait fa0 bb8 bb8", "pause fa0 fa0", "stall fa0 bb8"]
    write_measured("t", "0\n*1\nE1\n2710\n*1\n" + "".join(f'#"ppaml {it}"\n' for it in comments) + "L1\n")
    assert [summary().phase("a")[it] for it in ["cpu_ns", "net_total_ns"]] == [7 * MS, 6 * MS]
    done = run("ppamltracer", "compare", "--before", "t", "--after", "t", "--metric", "cpu", "--net", "--json")
    assert json.loads(done.stdout)["phases"][0]["after"]["runs_ns"] == [6 * MS]


def test_drains_on_a_crowded_core_note_their_waits(driver):
    driver("crowded", 10, 100_000, max_size="1GB")
    assert any('#"ppaml stall ' in path.read_text() for path in Path().glob("t.*.events"))


def test_compare_suggests_cpu_time_when_waiting_hides_a_change():
    for side, work in [("before", 1000), ("after", 1200)]:
        Path(side).mkdir()
        for number, wait in enumerate([100, 3000, 900, 5000, 10, 2000, 400, 4000]):
            end = work + number + wait
            write_measured(f"{side}/{number}", f'0\n*1\nE1\n{end:x}\n*1\n#"ppaml wait {end:x} {wait:x} 0"\nL1\n')
    command = ["ppamltracer", "compare", "--before", "before", "--after", "after"]
    by_wall, by_cpu = (json.loads(run(*command, "--json", "--metric", it).stdout) for it in ["wall", "cpu"])
    assert by_wall["phases"][0]["verdict"] == "unclear" and "`--metric cpu`" in by_wall["warnings"][0]
    assert (by_cpu["metric"], by_cpu["phases"][0]["verdict"], by_cpu["warnings"]) == ("cpu", "slower", [])
    assert by_cpu["phases"][0]["ratio"] == pytest.approx(1.2, abs=0.005)
    assert "by CPU time" in run(*command, "--metric", "cpu", "--fail-above", 10, code=3).stdout


def test_bench_by_cpu_time_names_the_phases_that_it_leaves_out(driver):
    command = f"{driver.path} calls_without_a_thread"
    done = run("ppamltracer", "bench", command, command, "--runs", 3, "--metric", "cpu", "--json")
    result = json.loads(done.stdout)
    assert result["phases"] == [] and 'no CPU time is known for "a" and 2 more' in done.stderr
    assert result["wall"]["before"]["total_ns"] > 20 * MS


def test_the_page_shows_the_three_parts():
    write_measured("t", '0\n*1\nE1\n3e8\n*1\n#"ppaml wait 3e8 2bc c8"\nL1\n')
    run("ppamltracer", "report", "t")
    with opened(Path("t.html")) as page:
        assert [column(page, "work", index)[0] for index in range(5)] == ["a", "300 µs", "200 µs", "500 µs", "30.0%"]
        widths = [
            page.locator(f"#work .bar .{part}").bounding_box()["width"] for part in ["running", "queued", "blocked"]
        ]
        assert widths == pytest.approx([42, 28, 70], abs=1)
        assert column(page, "work", 1)[1] == "1.00 ms"


SLEEPERS = {
    "py": """import time, ppamltracer
with ppamltracer.Tracer() as tracer, tracer.create_phase("a").running():
    time.sleep(0.2)""",
    "js": """const tracer = new (require('ppamltracer').Tracer)();
        tracer.createPhase('a').run(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200));
        tracer.close();""",
    "java": """import com.galois.ppaml.tracer.*;
        class Main {
            public static void main(String[] arguments) throws Exception {
                try (Tracer tracer = new ExplicitlyConfiguredTracer("t", new Options());
                     Span call = tracer.createPhase("a").running()) {
                    Thread.sleep(200);
                }
            }
        }""",
    "hs": """import Control.Concurrent
import PPAML.Tracer
main :: IO ()
main = withTracer' $ \\tracer -> withPhase tracer "a" $ \\a -> withPhase tracer "b" $ \\b -> do
  done <- newEmptyMVar
  _ <- forkIO (withPhaseRunning_ b (threadDelay 1000) >> putMVar done ())
  withPhaseRunning_ a (withLane tracer "named" (threadDelay 200000) >> takeMVar done)""",
}


@pytest.mark.parametrize("language", [*SLEEPERS, "unthreaded.hs"])
def test_every_language_has_cpu_times(tmp_path, language):
    ending = language.split(".")[-1]
    source = tmp_path / f"Main.{ending}"
    source.write_text(SLEEPERS[ending] + "\n")
    command = {
        "py": lambda: [sys.executable, source],
        "js": lambda: ["node", source],
        "java": lambda: [*compile_java(tmp_path, source), "Main"],
        "hs": lambda: [compile_haskell(tmp_path, source)],
        # This runtime would wake for its timer, and on a busy machine each waking is queued.
        "unthreaded.hs": lambda: (
            run("ghc", "-with-rtsopts=-V0", "-o", tmp_path / "main", source) and [tmp_path / "main"]
        ),
    }[language]()
    run(*command)
    result = whole()
    assert result.phase("a")["cpu_ns"] < 50 * MS and blocked(result.phase("a")) > 190 * MS
    assert ending != "hs" or result.phase("b")["cpu_ns"] is None
    assert "ppamltracer cost " in Path("t.0.def").read_text()
