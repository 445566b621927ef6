"""A trace of any length in a fixed amount of disk."""

import csv
import json
import os
import random
import shutil
import sys
import time
from pathlib import Path

import ppamltracer
import pytest
from browser import opened
from support import (
    KILLED,
    MS,
    TESTS,
    THREE_FILES,
    checked,
    compile_c,
    compile_haskell,
    compile_java,
    files,
    otfprint_events,
    progress,
    run,
    summary,
    whole,
)

ROUND = 3000


def size(base="t"):
    return sum(os.path.getsize(name) for name in files() if name.startswith(f"{base}.") and not name.endswith(".side"))


def assert_long_run(result, rounds, runs=1):
    functions = {f"f{number}": 10 * rounds * runs for number in range(300)}
    assert result.calls == {"a": runs, "b": rounds * runs, **functions}
    assert sum(phase["self_ns"] for phase in result["phases"]) == result.phase("a")["total_ns"]
    level = {"samples": rounds * runs, "min": 0, "mean": (rounds - 1) / 2, "max": rounds - 1, "last": rounds - 1}
    assert result["counters"] == [{"name": "level", **level, "last_sum": runs * (rounds - 1)}]


@pytest.fixture
def folded(driver):
    """Three million calls in 1 MB."""
    driver("long_run", 1000 * ROUND, max_size="1MB")
    return summary()


@pytest.mark.parametrize(
    ("calls", "budget"), [(10**7, 2 * 10**6), pytest.param(10**9, 20 * 10**6, marks=pytest.mark.slow)]
)
def test_a_long_run_fits_in_flat_memory_with_every_figure_and_its_slow_call(driver, calls, budget):
    short_kib = int(driver("long_run", calls // 10, max_size=budget, timeout=600))
    assert int(driver("long_run", calls, max_size=budget, timeout=600)) < short_kib + 5000
    result, rounds = whole(), -(-calls // ROUND)
    assert size() <= budget and files() == sorted([*THREE_FILES, "t.1.figures"])
    assert_long_run(result, rounds)
    assert not result.warnings("kept_calls") + result.warnings("over_budget")
    with pytest.warns(UserWarning, match=f"only the {result['kept_calls']:,} calls that the size budget kept"):
        kept = ppamltracer.load("t").calls()
    [slow] = [call for call in kept if call.phase == "f7" and call.values]
    assert slow.duration_ns >= 30 * MS and slow.values == {"n": rounds - 2} and slow.level == 2
    longest = {call.phase: call.duration_ns for call in sorted(kept, key=lambda call: call.duration_ns)}
    assert longest == {phase["name"]: phase["max_ns"] for phase in result["phases"]}

    # Some call is kept in each quarter of the run.
    # A call that the machine has held up may reach across one.
    def quarter(ns):
        return 4 * (ns - kept[0].start_ns) // result["wall_ns"]

    inner = [call for call in kept if call.level > 0]
    reached = {at for it in inner for at in range(quarter(it.start_ns), quarter(it.start_ns + it.duration_ns) + 1)}
    assert reached >= {0, 1, 2, 3}


def test_a_run_that_fits_in_half_the_budget_is_whole(driver):
    for scenario in [("many_calls", 300_000), ("threads", 3, 8), ("finished_calls_backwards", 200_000)]:
        driver(*scenario)
        calls = summary().calls
        driver(*scenario, max_size=2 * size() + 20_000, run_id=scenario[0])
        result = whole()
        assert result.calls == calls and result["kept_calls"] == sum(calls.values())
        assert not [name for name in files() if name.endswith(".figures")]


@pytest.mark.parametrize("budget", [1_500_000, 8_000_000])
def test_eight_processes_share_one_budget(driver, budget):
    script = 'for rank in 1 2 3 4 5 6 7 8; do "$0" long_run "$1" & done; wait'
    run("ppamltracer", "run", "--max-size", budget, "--", "sh", "-c", script, driver.path, 300 * ROUND)
    result = whole()
    assert_long_run(result, 300, runs=8)
    assert size() <= budget and result["lane_count"] == 8 and not result.warnings("over_budget")


def test_the_files_stay_within_the_budget_while_the_program_runs(driver):
    with driver.paused("pause_midway", 3_000_000, max_size="200kB"):
        result = summary()
        assert size() <= 200_000 and os.path.getsize("t.1.side") <= 2 << 20
        assert result.calls["a"] >= 3_000_000 > 100 * result["kept_calls"] and result.warnings("running")
    assert whole()["kept_calls"] < 30_000 and size() <= 200_000


def test_names_and_figures_that_cannot_fit_are_kept_with_a_warning(driver):
    driver("long_run", 100 * ROUND, max_size="1kB")
    result = whole()
    assert_long_run(result, 100)
    assert "more than its budget of 1.0 kB" in result.warnings("over_budget")


@pytest.mark.parametrize("kills", [30, pytest.param(1000, marks=pytest.mark.slow)])
def test_kills_past_the_budget_lose_and_repeat_nothing(driver, kills):
    chance = random.Random(2)
    for seed in range(kills):
        driver("killed_past_the_budget", seed, chance.randint(0, 30_000), max_size="100kB", code=KILLED)
        before = summary("t", "--tree")
        for worker, events in enumerate(progress()[:4]):
            phase = before.phase(f"w{worker}")
            under_way = (0, 2) if (worker + seed) % 5 == 2 else (0, 1)
            assert 2 * phase["calls"] - phase["unfinished"] - events in under_way, (seed, worker)
        assert before["kept_calls"] < sum(before.calls.values()) and not before.warnings("damaged"), seed
        run("ppamltracer", "recover", "t")
        after = (checked if seed % 10 == 0 else summary)("t", "--tree")
        for phase in before["phases"] + after["phases"]:
            del phase["kept_calls"]
        assert (after["phases"], after["tree"]) == (before["phases"], before["tree"]), seed
        assert size() <= 100_000 and all(name.endswith((".otf", ".def", ".events", ".figures")) for name in files())


@pytest.mark.parametrize("percent", [60, *(pytest.param(it, marks=pytest.mark.slow) for it in [0, 100])])
def test_death_inside_each_write_around_the_turn_to_figures(driver, shim, percent):
    fault = {"LD_PRELOAD": shim, "FAULT": "kill", "PERCENT": percent}
    for write in range(8, 100):
        done = run(driver.path, "many_calls", 400_000, max_size="2MB", WRITE=write, code=None, **fault)
        before = summary()
        run("ppamltracer", "recover", "t")
        assert checked().calls == before.calls and not before.warnings("damaged"), write
        if done.returncode == 0:
            break
    assert write > 12 and before.calls == {"a": 400_000} and "t.1.figures" in files()


def test_threads_tasks_forks_and_joiners_give_exact_counts_under_a_budget(driver):
    for seed in range(6):
        driver("stress", seed, max_size="300kB", timeout=60)
        counters, result = progress(), summary()
        assert (result["lost_events"], result["unmatched_stops"], result.warnings("damaged")) == (0, 0, ""), seed
        for slot, (attempted, returned) in enumerate(zip(counters[1:257], counters[257:])):
            assert returned <= result.calls.get(f"w{slot}", 0) <= attempted, (seed, slot)
        assert size() <= 300_000 or result.warnings("over_budget")


def test_a_key_with_few_values_is_exact_and_one_with_many_warns(driver, folded):
    result = summary("t", "--by", "n")
    groups = {phase["name"]: phase["groups"] for phase in result["by"]["phases"]}
    assert [(group["label"], group["calls"]) for group in groups["b"]] == [("0", 500), ("1", 500)]
    assert [(group["label"], group["calls"]) for group in groups["f7"]] == [("998", 1), ("(no value)", 9999)]
    assert not result.warnings("kept_calls")
    driver("numbered_calls", 500_000, max_size="100kB")
    result = summary("t", "--by", "n")
    assert f'only {result["kept_calls"]} of the 500000 calls of "a"' in result.warnings("kept_calls")


def test_a_key_that_no_kept_call_has_is_not_denied():
    with ppamltracer.Tracer(max_size="20kB") as tracer:
        phase = tracer.create_phase("a")
        for call in range(400_000):
            with phase.running(**({"n": call} if 350_000 <= call < 350_100 else {})):
                if call % 1000 == 500:
                    time.sleep(0.0005)
    assert 'of the 400000 calls of "a"' in summary("t", "--by", "n").warnings("kept_calls")


def test_a_stretch_of_folded_calls_has_exact_sums_and_no_other_figure(folded):
    before = summary("t", "--to", f"{folded['wall_ns'] // 2}ns", "--tree")
    after = summary("t", "--from", f"{before['selection']['to_ns']}ns")
    assert after["selection"]["from_ns"] == before["selection"]["to_ns"] >= folded["wall_ns"] // 2
    for name in ["a", "b", "f7"]:
        parts = [part.phase(name) for part in [before, after] if name in part.calls]
        assert all(sum(part[it] for part in parts) == folded.phase(name)[it] for it in ["total_ns", "self_ns"])
    assert [before.phase("f7")[it] for it in ["p50_ns", "max_ns", "first_ns", "cpu_ns"]] == [None] * 4
    assert "tree" not in before and "exact for that" in before.warnings("kept_calls")
    stacks = run("ppamltracer", "export", "t", "--format=folded", f"--from={before['selection']['to_ns']}ns", code=1)
    assert "only for the whole run" in stacks.stderr
    assert summary("t", "--phase", "f1")["phases"] == [folded.phase("f1")]
    assert summary("t", "--to", "1h")["phases"] == folded["phases"]


def test_a_stretch_widens_to_whole_slices_but_not_in_an_export_of_calls():
    """The calls have their times from the test, so the truth is known."""
    with ppamltracer.Tracer(max_size="300kB") as tracer:
        phase, start = tracer.create_phase("a"), time.time_ns() // 1000 * 1000
        for call in range(400_000):
            phase.record_ns(start + 10_000 * call, start + 10_000 * call + 5000, lane="given", clock="epoch")
    part, origin = summary("t", "--from", "2s"), ppamltracer.load("t").wall_ns - (10_000 * 400_000 - 5000)
    from_ns = part["selection"]["from_ns"]
    inside = [min(max(origin + 10_000 * call + 5000 - from_ns, 0), 5000) for call in range(400_000)]
    assert 1.9e9 < from_ns <= 2e9
    assert (part.calls["a"], part.phase("a")["total_ns"]) == (sum(ns > 0 for ns in inside), sum(inside))
    rows = csv.DictReader(run("ppamltracer", "export", "t", "--format=csv", "--from=2s").stdout.splitlines())
    assert min(int(row["start_ns"]) for row in rows) >= 2e9
    run("ppamltracer", "report", "t", "--from=2s", "-o", "page.html")
    with opened(Path("page.html")) as page:
        assert "exact for that" in page.inner_text("body") and "NaN" not in page.inner_text("body")


def test_a_stretch_that_widens_to_the_whole_run_says_so():
    shutil.unpack_archive(TESTS / "fixtures" / "format-2-finished.tar.gz", ".")
    middle = summary()["wall_ns"] // 2000
    assert "the figures are from" in summary("t", f"--from={middle}us", f"--to={middle + 10}us").warnings("kept_calls")


def test_exports_of_calls_warn_and_the_rest_use_the_full_figures(folded):
    for name in ["x.csv", "x.parquet", "x.json", "x.speedscope.json"]:
        warning = f"only the {folded['kept_calls']:,} calls that the size budget kept, of 3,001,001"
        assert warning in run("ppamltracer", "export", "t", "-o", name).stderr
    rows = list(csv.DictReader(Path("x.csv").read_text().splitlines()))
    assert len(rows) == folded["kept_calls"] == len(otfprint_events()) // 2 and "ppamltracer.self" not in rows[0]
    assert [int(row["self_ns"]) for row in rows if row["phase"] == "a"] == [folded.phase("a")["self_ns"]]
    stacks = run("ppamltracer", "export", "t", "--format", "folded")
    own = {line.split()[0].split(";")[-1]: int(line.split()[1]) for line in stacks.stdout.splitlines()}
    assert own == {phase["name"]: phase["self_ns"] for phase in folded["phases"]} and "kept" not in stacks.stderr


def test_compare_and_annotate_use_the_full_figures(driver):
    for base, calls in [("before", 300_000), ("after", 600_000)]:
        driver("many_calls", calls, trace_base=base, max_size="20kB")
    shown = run("ppamltracer", "compare", "--before", "before", "--after", "after").stdout
    assert "300,000" in shown and "600,000" in shown
    assert "600,000" in run("ppamltracer", "annotate", "after").stdout


def test_merging_keeps_the_figures_of_budgeted_and_whole_traces(driver, folded):
    driver("many_calls", 5, trace_base="fine", resolution="ns")
    run("ppamltracer", "merge", "t", "fine", "-o", "both")
    run("ppamltracer", "merge", "both", "-o", "again")
    result = whole("again")
    assert result.calls == {**folded.calls, "a": 6} and result["kept_calls"] == folded["kept_calls"] + 5
    assert result.phase("f7")["total_ns"] == folded.phase("f7")["total_ns"]
    run("ppamltracer", "merge", "fine", "-o", "again")
    assert whole("again").calls == {"a": 5} and "again.1.figures" not in files()


def test_the_page_charts_every_call_and_says_what_its_timeline_has(folded):
    run("ppamltracer", "report", "t", "-o", "page.html")
    with opened(Path("page.html")) as page:
        assert f"3,001,001 calls ({folded['kept_calls']:,} kept)" in page.inner_text("header")
        assert f"The timeline and the slowest calls have the {folded['kept_calls']:,} calls" in page.inner_text("body")
        data = json.loads(page.locator("script[type='application/json']").text_content())
    for phase, charts in zip(data["phases"], data["overview"]["phases"]):
        assert sum(charts["histogram"]["counts"]) == sum(step[1] for step in charts["series"]) == phase["calls"]
    [(_, [(_, steps)])] = data["overview"]["counters"]
    assert sum(step[1] for step in steps) == 1000 and steps[-1][4] == 999 and steps[-1][0] > 150
    assert "n = 998" in json.dumps(data["overview"]["lanes"])


@pytest.mark.parametrize("harm", ["missing", "cut", "flipped", "another run's", "empty"])
def test_damaged_figures_are_named_and_never_pass_for_whole(driver, folded, harm):
    path = Path("t.1.figures")
    data = path.read_bytes()
    if harm == "another run's":
        driver("long_run", 1000 * ROUND, max_size="1MB")
    path.unlink()
    if harm != "missing":
        flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
        path.write_bytes({"cut": data[:-1], "flipped": flipped, "empty": b""}.get(harm, data))
    result = summary()
    assert not result["complete"] and "t.1.figures is missing, damaged" in result.warnings("damaged")
    assert "t.1.figures" in run("ppamltracer", "recover", "t").stderr
    run("ppamltracer", "merge", "t", "-o", "merged")
    assert not summary("merged")["complete"]


def test_a_users_own_figures_file_is_not_replaced(driver):
    Path("t.1.figures").write_text("Figure 1: the posterior\n")
    done = run(driver.path, "many_calls", 1_000_000, max_size="10kB", code=None)
    assert done.returncode != 0 and "t.1.figures" in done.stderr
    driver("many_calls", 1)
    assert Path("t.1.figures").read_text() == "Figure 1: the posterior\n"


def test_a_copy_of_a_killed_run_with_a_stale_side_file_warns(driver):
    with driver.paused("pause_midway", 1_000_000, max_size="10kB"):
        shutil.copytree(".", "../early")
    shutil.copy("t.1.figures", "../early")
    assert summary("../early/t").calls == summary().calls
    os.remove("../early/t.1.figures")
    assert "t.1.figures" in summary("../early/t").warnings("damaged")


@pytest.mark.parametrize("text", ["lots", "0", "-5MB", "1,5 GB", "10 Mbit"])
def test_a_size_that_is_none_is_refused_by_name(driver, text):
    done = run(driver.path, "many_calls", 1, max_size=text, code=None)
    assert done.returncode != 0 and "PPAMLTRACER_MAX_SIZE" in done.stderr and text in done.stderr and files() == []
    assert "such as 100MB" in run("ppamltracer", "run", f"--max-size={text}", "true", code=2).stderr


def test_bench_gives_each_run_the_budget(driver):
    command = f"{driver.path} many_calls 300000"
    run("ppamltracer", "bench", command, command, "--runs", 2, "--warmup", 0, "--max-size", "20 KiB", "--keep", "kept")
    result = whole("kept/after/run-002")
    assert result.calls == {"a": 300_000} and result["kept_calls"] < 3000


@pytest.mark.slow
def test_the_summary_of_a_large_trace_names_the_budget(driver):
    driver("numbered_calls", 70_000_000, timeout=600)
    assert size() > 10**9 and "PPAMLTRACER_MAX_SIZE" in summary().warnings("large")
    driver("numbered_calls", 1_000_000)
    assert not summary().warnings("large")


PROGRAMS = {
    "c": """#include <ppaml/tracer.h>
        int main(void) {
            ppaml_options_t options = {.max_size = 50000};
            ppaml_tracer_t tracer;
            ppaml_phase_t phase;
            if (ppaml_tracer_init_with(&tracer, &options) || ppaml_phase_init(&tracer, &phase, "a")) return 1;
            for (int i = 0; i < 200000; i++) ppaml_phase_start(&phase), ppaml_phase_stop(&phase);
            return ppaml_tracer_done(&tracer);
        }""",
    "py": """import ppamltracer
with ppamltracer.Tracer(max_size="50 kB") as tracer:
    phase = tracer.create_phase("a")
    for _ in range(200_000):
        with phase.running():
            pass""",
    "js": """const tracer = new (require('ppamltracer').Tracer)(undefined, { maxSize: 50000 });
        const phase = tracer.createPhase('a');
        for (let i = 0; i < 200000; i++) { phase.start(); phase.stop(); }
        tracer.close();""",
    "java": """import com.galois.ppaml.tracer.*;
        class Main {
            public static void main(String[] arguments) throws Exception {
                try (Tracer tracer = new ExplicitlyConfiguredTracer("t", new Options().maxSize("50k"))) {
                    Phase phase = tracer.createPhase("a");
                    for (int i = 0; i < 200000; i++) { phase.start(); phase.stop(); }
                }
            }
        }""",
    "hs": """import Control.Monad (replicateM_)
import PPAML.Tracer
main :: IO ()
main = withBudgetedTracer 50000 defaultOptions $ \\tracer ->
  withPhase tracer "a" $ \\phase -> replicateM_ 200000 (withPhaseRunning_ phase (pure ()))""",
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_every_language_has_the_option_and_it_beats_the_environment(tmp_path, language):
    source = tmp_path / f"Main.{language}"
    source.write_text(PROGRAMS[language] + "\n")
    command = {
        "c": lambda: compile_c(tmp_path / "main", source) or [tmp_path / "main"],
        "py": lambda: [sys.executable, source],
        "js": lambda: ["node", source],
        "java": lambda: [*compile_java(tmp_path, source), "Main"],
        "hs": lambda: [compile_haskell(tmp_path, source)],
    }[language]()
    run(*command, max_size="1GB")
    assert whole().calls == {"a": 200_000} and size() <= 50_000
