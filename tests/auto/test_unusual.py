"""`run --auto` on compiled programs whose calls do not simply nest and return."""

import pytest
from compiled import PROGRAMS, auto, build, paths
from support import MS, run, summary, whole


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "unusual"
    # Binding a function lazily takes more stack than the smallest of these has.
    build(path, PROGRAMS / "unusual.c", "-Wl,-z,now", "-Wno-cast-function-type")
    return path


def clean(*options):
    profile = whole("t", "--tree", *options)
    assert not profile.warnings("unfinished") + profile.warnings("unmatched_stops") + profile.warnings("auto")
    return profile


def test_a_forked_child_does_not_wait_for_the_loaders_lock(program):
    auto(program, "fork_under_the_loaders_lock")
    assert whole().calls["only_in_child"] == 1


@pytest.mark.parametrize("budget", ["1MB", "100MB"])
@pytest.mark.parametrize("scenario", ["small_thread", "small_signal_stack", "small_coroutine"])
def test_a_stack_that_does_for_the_program_does_for_us(program, scenario, budget):
    run(program, scenario)
    auto(program, scenario, max_size=budget)
    assert clean().calls["leaf"] == 300_000


def test_a_suspended_coroutine_is_not_charged_for_the_work_of_others(program):
    auto(program, "take_turns")
    profile = clean()
    assert {"take_turns": 1, "particle": 2, "yield": 6, "leaf": 6, "nap": 8}.items() <= profile.calls.items()
    assert {path for path in paths(profile["tree"]) if path[-1] in ("nap", "leaf")} == {
        ("take_turns", "nap"),
        ("particle", "leaf"),
    }
    assert profile.phase("take_turns")["self_ns"] >= 20 * MS
    # The coroutines' own time lies within the scheduler's suspensions.
    [scheduler] = [node for node in profile["tree"] if node["name"] == "take_turns"]
    [suspended] = [node for node in scheduler["children"] if node["name"] == "suspended in swapcontext"]
    assert sum(profile.phase(name)["self_ns"] for name in ["particle", "yield", "leaf"]) <= suspended["total_ns"] + MS


def test_the_calls_of_a_thread_end_when_it_exits(program):
    lived_ns = int(auto(program, "threads_that_exit").stdout)
    profile = clean()
    assert profile.calls["chain"] == 3 and profile.phase("chain")["total_ns"] <= lived_ns


@pytest.mark.parametrize("second_signal_us", [0, 100])
def test_a_handlers_calls_are_recorded_with_their_times(program, second_signal_us):
    signals, leaves, handlers_ns = map(int, auto(program, "interrupted", second_signal_us).stdout.split())
    profile = clean()
    assert profile.calls == {"interrupted": 1, "leaf": leaves, "on_signal": signals, "within_handler": signals}
    assert profile.phase("within_handler")["total_ns"] > 0.85 * handlers_ns
    assert [node["name"] for node in profile["tree"]] == ["interrupted"]


def test_a_handler_that_jumps_away_ends_the_calls_that_it_leaves(program):
    auto(program, "time_out")
    profile = clean()
    assert profile.calls["jump_away"] == 200
    assert [path for path in paths(profile["tree"]) if path[-1] == "nap"] == [("time_out", "nap")]


@pytest.mark.parametrize("is_abrupt", [0, 1])
def test_a_handler_that_ends_the_program_is_recorded(program, is_abrupt):
    for _ in range(5):
        auto("sh", "-c", f"{program} exit_in_handler {is_abrupt}; true")
        assert clean().calls["leave_for_good"] == 1


def test_a_jump_to_code_that_is_not_instrumented_ends_all_calls(program):
    auto(program, "catch_errors")
    assert set(paths(clean()["tree"])) == {("evaluate",), ("evaluate", "raise_error"), ("nap",)}


@pytest.mark.parametrize("line", ["exec {} replace_self", "{} replace_self; true"])
def test_a_program_that_calls_exec_is_complete_and_ends_there(program, line):
    start_ns = int(run("date", "+%s%N").stdout)
    end_ns = int(auto("sh", "-c", f"({line.format(program)}); date +%s%N").stdout)
    assert clean().phase("replace_self")["total_ns"] <= end_ns - start_ns - 200 * MS


def test_a_kill_after_an_exec_that_failed_is_a_kill(program):
    auto(program, "fail_to_exec", code=137)
    assert summary().warnings("unclosed") and not summary()["complete"]


def test_a_jump_through_a_copied_buffer_keeps_the_calls_around_its_landing(program):
    auto(program, "jump_through_a_copy")
    profile = whole("t", "--tree")
    assert ("jump_through_a_copy", "nap") in paths(profile["tree"]) and profile["unmatched_stops"] == 0


def test_functions_keep_their_names_after_the_first_thread_has_ended(program):
    auto(program, "end_main_first")
    assert clean().calls == {"end_main_first": 1, "outlive_main": 1, "after_main": 1, "leaf": 2}


def test_a_handler_whose_stack_is_a_local_array_tears_no_event(program):
    signals, leaves = map(int, auto(program, "signal_stack_in_a_frame").stdout.split())
    assert {"leaf": leaves, "on_signal": signals}.items() <= clean().calls.items()


def test_a_thread_may_be_cancelled_at_any_moment(program):
    auto(program, "cancel_at_once", max_size="1MB")
    assert summary().calls["cancel_at_once"] == 1


def test_a_child_that_runs_no_fork_handlers_leaves_its_parents_calls_whole(program):
    auto(program, "raw_fork")
    assert clean().calls == {"raw_fork": 1, "leaf": 100_000}


@pytest.mark.parametrize(("scenario", "least_ms"), [("virtual_fork", 200), ("quit_quickly", 20)])
def test_vfork_and_quick_exit_leave_a_function_its_own_time(program, scenario, least_ms):
    auto(program, scenario)
    assert clean().phase(scenario)["self_ns"] >= least_ms * MS
