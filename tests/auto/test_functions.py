"""`run --functions` on Python, through a profile function and through `sys.monitoring`."""

import os
import pstats
import sys
import textwrap
from pathlib import Path

import pytest
from support import MS, TESTS, run, summary, whole

PROGRAM = TESTS / "auto" / "programs" / "functions.py"


@pytest.fixture(params=["usual", "new"])
def python(request):
    """The new one lacks the package, and gets that of the command."""
    return sys.executable if request.param == "usual" else os.environ["PYTHON_WITH_MONITORING"]


def traced(python, *arguments, patterns=("",), source=None, **settings):
    if source:
        Path("script.py").write_text(textwrap.dedent(source))
    options = [f"--functions={pattern}" for pattern in patterns]
    command = [sys.executable, "-m", "ppamltracer", "run", "-q", *options, "--", python]
    return run(*command, *(arguments or ["script.py"]), **settings)


def test_counts_are_those_of_cprofile(python):
    printed = traced(python, PROGRAM).stdout
    assert printed == run(python, "-m", "cProfile", "-o", "theirs", PROGRAM).stdout
    rows = pstats.Stats("theirs").stats.items()
    theirs = {(line, name): calls for (file, line, name), (_, calls, *_) in rows if file == str(PROGRAM)}
    profile = whole()
    phases = [phase for phase in profile["phases"] if phase["name"] != "imports"]
    assert {(it["line"], it["name"].split(".")[-1].split(":")[0]): it["calls"] for it in phases} == theirs
    assert profile["unmatched_stops"] == 0 and not profile.warnings("unfinished")
    # Neither a generator's consumer nor a coroutine's waiting counts as theirs.
    # A task's 40 ms of sleep and the consumer's 50 are the only ones, so a phase that had them would be blocked.
    assert profile.phase("functions.consume")["self_ns"] >= 50 * MS
    for phase in map(profile.phase, ["functions.relay", "functions.task"]):
        assert phase["net_total_ns"] - phase["cpu_ns"] - phase["queued_ns"] < 20 * MS
    assert {phase["file"] for phase in phases} == {str(PROGRAM)}


@pytest.mark.parametrize(
    ("patterns", "has", "lacks"),
    [
        (["json"], "json.encoder.JSONEncoder.encode", "functions.main"),
        (["programs/*.py"], "functions.main", "json.dumps"),
        (["Point"], "functions.Point.size", "functions.main"),
        (["__main__", "!fib*"], "functions.main", "functions.fibonacci"),
    ],
)
def test_patterns_choose_by_module_file_or_name(python, patterns, has, lacks):
    traced(python, PROGRAM, patterns=patterns)
    assert has in whole().calls and lacks not in whole().calls


def test_all_of_python_can_be_traced(python):
    traced(python, PROGRAM, patterns=["*"])
    profile = summary()
    assert len(profile.calls) > 300 and profile["complete"] and profile["unmatched_stops"] == 0


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_threads_and_workers_have_their_lanes(python, method):
    source = f"""
        import multiprocessing, threading
        def work(_=None): pass
        def launch():
            context = multiprocessing.get_context("{method}")
            started = context.Barrier(3)
            with context.Pool(2, started.wait) as pool:
                started.wait()
                pool.map(work, range(10))
        if __name__ == "__main__":
            launch()
            threads = [threading.Thread(target=work) for _ in range(3)]
            for thread in threads: thread.start(), thread.join()
    """
    traced(python, source=source)
    profile = whole("t", "--by", "lane")
    assert profile.calls["script.work"] == 13 and profile["unmatched_stops"] == 0
    assert "script.work" not in [
        it["name"] for lane in profile["lanes"] if lane["name"] == "main" for it in lane["phases"]
    ]


def test_a_threads_first_call_and_one_after_a_restored_profile_function_are_recorded(python):
    source = """
        import sys, threading
        class Worker(threading.Thread):
            def run(self): pass
        def work(): pass
        Worker().start()
        sys.setprofile(sys.getprofile())
        work()
    """
    traced(python, source=source)
    profile = whole()
    assert profile.calls["script.Worker.run"] == profile.calls["script.work"] == 1 and profile["unmatched_stops"] == 0


def test_a_forked_child_returns_through_its_parents_calls(python):
    traced(python, source="import os\ndef work(): pass\ndef split(): os.fork() and os.wait()\nsplit()\nwork()")
    profile = whole()
    assert (profile.calls["script.split"], profile.calls["script.work"], profile["unmatched_stops"]) == (1, 2, 0)


def test_greenlets_that_take_turns_keep_their_calls():
    source = """
        import gevent
        def nap(seconds): gevent.sleep(seconds)
        gevent.joinall([gevent.spawn(nap, 0.3), gevent.spawn(nap, 0.05)])
    """
    traced(sys.executable, source=source)
    nap = whole().phase("script.nap")
    assert nap["calls"] == 2 and nap["min_ns"] >= 50 * MS and 300 * MS <= nap["max_ns"] == nap["first_ns"]


def test_code_that_is_freed_leaves_its_name_to_no_other(python):
    source = """
        for number in range(200):
            space = {"__name__": "made"}
            exec(compile(f"def f{number}(): pass\\nf{number}()", f"made{number}.py", "exec"), space)
            space.clear()
    """
    traced(python, source=source)
    assert all(whole().calls[f"made.f{number}"] == 1 for number in range(0, 200, 50))


def test_marks_made_by_hand_nest_with_the_functions(python):
    source = """
        import ppamltracer
        def inside(): pass
        def after(): pass
        with ppamltracer.Tracer() as tracer, tracer.create_phase("step").running():
            inside()
        after()
    """
    traced(python, source=source)
    profile = whole("t", "--tree")
    [module] = [node for node in profile["tree"] if node["name"] == "script.<module>"]
    below = {node["name"]: [it["name"] for it in node["children"]] for node in module["children"]}
    assert below["step"] == ["script.inside"] and "script.after" in below and len(profile["processes"]) == 1


def test_overflowing_the_stack_is_still_the_programs_own_error(python):
    source = """
        def down(): down()
        try: down()
        except RecursionError: print("caught")
    """
    assert traced(python, source=source).stdout == "caught\n"
    assert summary().calls["script.down"] > 900 and summary()["unmatched_stops"] == 0


def test_a_profiler_of_the_programs_own_works_and_a_loss_is_told(python):
    source = """
        import cProfile
        def work(): pass
        with cProfile.Profile() as theirs: work()
        work()
        assert any("work" in str(it.code) for it in theirs.getstats())
    """
    traced(python, source=source)
    assert summary().calls.get("script.work") == 2 or "profile function of its own" in summary().warnings("auto")
