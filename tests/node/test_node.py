"""The installed Node package."""

import os
import shutil
from pathlib import Path

import pytest
from ppamltracer import load
from support import MS, ROOT, assert_two_overlapping_calls, run, whole

SCENARIOS = Path(__file__).with_name("scenarios.js")


@pytest.mark.parametrize("scenario", ["asyncFunctions", "returnedPromises"])
def test_promises_overlap_and_keep_their_own_durations(scenario):
    run("node", SCENARIOS, scenario)
    assert_two_overlapping_calls("step")


@pytest.mark.parametrize("scenario", ["nestedPromises", "promiseInAPlainCall"])
def test_a_promises_call_and_one_around_it_do_not_trade_ends(scenario):
    run("node", SCENARIOS, scenario)
    outer, inner = sorted(load("t").calls(), key=lambda call: call.level)
    assert whole()["unmatched_stops"] == 0 and (outer.unfinished, inner.unfinished) == (False, False)
    assert 100 * MS <= outer.duration_ns < inner.duration_ns >= 300 * MS


def test_an_async_generator_is_returned_as_it_is():
    run("node", SCENARIOS, "generator")
    assert whole().calls == {"step": 1}


def test_synchronous_work_nests_while_a_promise_is_pending():
    run("node", SCENARIOS, "nesting")
    result = whole()
    assert result.calls == {"outer": 4, "step": 4} and result["unmatched_stops"] == 0
    assert [call.level for call in load("t").calls() if call.phase == "step"] == [1, 1, 1, 1]
    assert result.phase("step")["max_ns"] >= 10 * MS and result.phase("step")["file"] == str(SCENARIOS)


def test_failures_end_their_calls_and_errors_have_codes():
    run("node", SCENARIOS, "failures")
    result = whole()
    assert (result.calls, result.phase("step")["unfinished"], result["unmatched_stops"]) == (
        {"step": 5, "outer": 1},
        0,
        0,
    )


def test_finished_calls_from_all_three_clocks_land_together():
    slack = int(run("node", SCENARIOS, "record").stdout) + 2 * MS
    calls = load("t").calls()
    assert len(calls) == 3 and calls[-1].start_ns - calls[0].start_ns <= slack
    assert all(abs(call.duration_ns - 10 * MS) <= 1000 for call in calls)


def test_terminated_worker_threads_lose_nothing():
    run("node", SCENARIOS, "workers")
    assert whole().calls == {"step": 300_000}


def test_es_modules_and_typescript_see_the_classes():
    shutil.copytree(os.environ["NODE_PATH"].split(":")[0], "../node_modules")
    Path("../user.mts").write_text("""
        import { Tracer, TracerError } from 'ppamltracer';
        using tracer = new Tracer(undefined, { resolution: 'ns' });
        const answer: number = await tracer.createPhase('step').run(async () => 42, { depth: 3 });
        // @ts-expect-error
        const wrong: string = tracer.createPhase('step').run(() => answer);
        new TracerError('ERR_TRACER_OPEN', wrong);
    """)
    run("tsc", "--strict", "--target", "es2022", "--module", "node16", "user.mts", cwd="..")
    run("node", "../user.mjs")
    assert whole().calls == {"step": 2} and whole().phase("step")["file"] == str(Path("../user.mjs").resolve())


def test_webppl_iterations_are_counted():
    output = run("node", ROOT / "examples" / "node" / "webppl.js").stdout
    assert abs(float(output.split()[-1]) - 2) < 0.3
    result = whole("t", "--by", "stage")
    assert result.calls == {"compilation": 1, "initialisation": 1, "iteration": 2500}
    assert [group["calls"] for group in result["by"]["phases"][0]["groups"]] == [500, 2000]
