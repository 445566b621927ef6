"""`cache --run`: real programs under Callgrind."""

import os
import re
import shutil
from pathlib import Path

import pytest
from reports import MATRIX, by_phase, cache, number_of
from support import ROOT, compile_c, compile_haskell, compile_java, files, run, summary

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "matrix"
    compile_c(path, MATRIX)
    return path


def reads_and_misses(report):
    costs = by_phase(report, MATRIX, number_of("(void)*cell", MATRIX))
    return {phase: (line["Dr"], line["D1mr"]) for phase, line in costs.items()}


@pytest.mark.parametrize("manner", ["plain", "nested", "threads"])
@pytest.mark.parametrize(("calls", "method"), [(200, "dump"), (4000, "toggle")])
def test_columns_miss_sixteen_times_as_often_as_rows(matrix, manner, calls, method):
    report, reads = cache("--run", "--", matrix, calls, manner), 16 * calls
    # Valgrind may change threads within a call. The other thread then evicts, or has loaded, some of one set's 8 lines.
    slack = 8 if manner == "threads" else 0
    assert reads_and_misses(report) == {
        "rows": (reads, pytest.approx(reads // 16, abs=slack)),
        "columns": (reads, pytest.approx(reads, abs=slack)),
    }
    assert report["method"] == method and report["warnings"] == [] and files() == []
    assert all(reads <= phase["costs"]["Dr"] < 2 * reads for phase in report["phases"])


@pytest.mark.slow
def test_a_million_calls_fit_in_fifty_megabytes(matrix):
    Path("small").mkdir()
    script = 'mount -t tmpfs -o size=50m none small && TMPDIR=$PWD/small exec "$@"'
    command = ["ppamltracer", "cache", "--run", "--", matrix, 1_000_000]
    text = run("unshare", "--map-root-user", "--mount", "sh", "-c", script, "-", *command, timeout=900).stdout
    assert re.findall(r"([\d,]+) +([\d,]+) +└ in phase (\w+)", text.split("(void)*cell;")[1])[:2] == [
        ("16,000,000", "16,000,000", "columns"),
        ("16,000,000", "1,000,000", "rows"),
    ]


def test_the_example_shows_each_phase_under_the_line():
    text = run(ROOT / "examples" / "run", "cache", timeout=600).stdout
    assert re.search(r"\(void\)\*cell;\n +3,200 +3,200 +└ in phase columns.*\n +3,200 +200 +└ in phase rows", text)
    assert "simulated" in text and "32768 B, 64 B" in text and "Method: dumping" in text


@pytest.mark.parametrize("method", ["dump", "toggle"])
def test_crossed_calls_tasks_threads_and_forks_go_to_the_innermost_phase(method):
    source = HERE / "manners.c"
    compile_c("manners", source)
    report = cache("--method", method, "--run", "--", "./manners")
    marked = [(number, line) for number, line in enumerate(source.read_text().split("\n"), 1) if "/* reads in" in line]
    totals = {row["line"]: row["costs"]["Dr"] for row in report["lines"] if row["file"].endswith("manners.c")}
    for number, line in marked:
        expected = {"a": {"a": 1000}, "b": {"b\n100%": 1000}, "phase": {}}[line.split()[-2]]
        assert {phase: costs["Dr"] for phase, costs in by_phase(report, source, number).items()} == expected, number
        assert totals[number] == 1000, number
    assert len(marked) == 19 and "were not recorded" in summary("own").warnings("damaged")


def test_outside_valgrind_the_variable_changes_nothing(matrix):
    run(matrix, callgrind="ppamltracer dump")
    assert summary().calls == {"rows": 100, "columns": 100}


def test_accesses_are_counted_by_their_size():
    def measure(count):
        compile_c("sizes", HERE / "sizes.c", "-static", "-nostartfiles", f"-DCOUNT={count}", with_library=False)
        return cache("--run", "--", "./sizes")

    fewer, some = measure(11_000), measure(12_000)
    for field, total, share in [("reads", "Dr", 1), ("writes", "Dw", 0.5)]:
        before, after = ({row["bytes"]: row[field] for row in report["access_sizes"]} for report in [fewer, some])
        added = {size: count - before.get(size, 0) for size, count in after.items() if count != before.get(size, 0)}
        assert added == {size: 1000 * size * share for size in [1, 2, 4, 8, 16]}
        assert sum(after.values()) == some["totals"][total]
    assert sum(row["read_misses"] for row in some["access_sizes"]) == some["totals"]["D1mr"]


def test_a_rebuilt_or_missing_program_leaves_its_sizes_unknown():
    compile_c("sizes", HERE / "sizes.c", with_library=False)
    first = cache("--save", "profile", "--run", "--", "./sizes", 11_000)
    assert cache("profile")["access_sizes"] == first["access_sizes"]

    def assert_unknown(cause):
        report = cache("profile")
        assert f"sizes {cause}" in report["warnings"][0] and report["totals"] == first["totals"]
        assert report["access_sizes"][-1]["bytes"] is None and report["access_sizes"][-1]["reads"] > 31_000

    compile_c("sizes", HERE / "sizes.c", "-O0", with_library=False)
    assert_unknown("is newer than the profile")
    os.utime("sizes", (0, 0))
    assert_unknown("is not the build that was profiled")
    os.remove("sizes")
    assert_unknown("is not here")


def test_only_the_chosen_phases_get_a_run_and_each_gets_the_same_input(matrix):
    Path("input").write_text("4000\n")
    program = f"read calls; echo ran >>log; exec {matrix} $calls"
    done = run("sh", "-c", 'ppamltracer cache --phase rows --phase x --run -- sh -c "$0" <input', program)
    assert re.findall(r"([1-9][\d,]+) +└ in phase (\w+)", done.stdout) == [("4,000", "rows")]
    assert Path("log").read_text() == "ran\n" * 2 and 'no call of a phase named "x"' in done.stderr


def test_a_program_that_does_more_when_run_again_is_pointed_out(matrix):
    program = f"test -e ran && exec {matrix} 40000; touch ran; exec {matrix} 2"
    report = cache("--method", "toggle", "--phase", "columns", "--run", "--", "sh", "-c", program)
    assert "did not do the same in each run" in " ".join(report["warnings"])


def test_what_goes_wrong_is_said():
    alone = Path("bin").absolute()
    alone.mkdir()
    no_valgrind = run(shutil.which("ppamltracer"), "cache", "--run", "--", "true", code=1, PATH=alone)
    assert "needs Valgrind" in no_valgrind.stderr
    assert "no profile of ./missing" in run("ppamltracer", "cache", "--run", "--", "./missing", code=1).stderr
    done = run("ppamltracer", "cache", "--json", "--run", "--", "sh", "-c", "echo noise; exit 5", code=5)
    assert done.stdout.startswith("{") and "noise" in done.stderr and "started no phase" in done.stderr


PROGRAMS = {
    "work.py": """
import ppamltracer
with ppamltracer.Tracer() as tracer:
    light, heavy = tracer.create_phase("light"), tracer.create_phase("heavy")
    with light.running():
        with heavy.running():
            sum(range(100_000))
""",
    "work.js": """
const tracer = new (require('ppamltracer').Tracer)();
const [light, heavy] = ['light', 'heavy'].map((name) => tracer.createPhase(name));
light.run(() => heavy.run(() => new Array(3e5).fill(1).join()));
tracer.close();
""",
    "Work.hs": """
import PPAML.Tracer
main :: IO ()
main = withTracer "t" $ \\tracer -> withPhase tracer "light" $ \\light -> withPhase tracer "heavy" $ \\heavy ->
  withPhaseRunning light $ withPhaseRunning heavy $ writeFile "/dev/null" (show [1 .. 20000 :: Int])
""",
    "Work.java": """
import com.galois.ppaml.tracer.*;
public class Work {
    public static void main(String[] arguments) throws Exception {
        try (Tracer tracer = new EnvironmentConfiguredTracer()) {
            Phase light = tracer.createPhase("light"), heavy = tracer.createPhase("heavy");
            light.running().close();
            try (Span outer = light.running(); Span inner = heavy.running()) {
                java.util.Arrays.fill(new int[3_000_000], 1);
            }
        }
    }
}
""",
}


@pytest.mark.parametrize(
    "name", ["work.py", "Work.hs", *(pytest.param(name, marks=pytest.mark.slow) for name in ["work.js", "Work.java"])]
)
def test_every_binding_has_its_phases_measured(name, scratch):
    source = scratch / name
    source.write_text(PROGRAMS[name])
    command = {
        ".py": lambda: ["python", source],
        ".js": lambda: ["node", source],
        ".hs": lambda: [compile_haskell(scratch, source)],
        ".java": lambda: [*compile_java(scratch, source), "Work"],
    }[source.suffix]()
    report = cache("--run", "--", *command, timeout=900)
    reads = {phase["name"]: phase["costs"]["Dr"] for phase in report["phases"]}
    assert reads["heavy"] > 300_000 and reads["heavy"] > 5 * reads["light"] > 0


@pytest.mark.parametrize("method", ["dump", "toggle"])
@pytest.mark.parametrize("manner", ["exec", "thread, exec", "fork", "thread, fork", "living thread, fork"])
def test_work_before_a_fork_or_an_exec_counts_once(manner, method):
    def instructions(rows, name):
        return sum(row["costs"]["Ir"] for row in rows if row["name"] == name)

    compile_c("forks", HERE / "forks.c")
    once = instructions(cache("--run", "--", "./forks", "plain")["functions"], "heavy")
    report = cache("--run", "--method", method, "--save", "saved", "--", "./forks", manner)
    assert instructions(report["functions"], "heavy") == instructions(cache("saved")["functions"], "heavy") == once
    assert instructions(report["phases"], "a") == pytest.approx(once, rel=0.25)
    assert instructions(report["functions"], "light") == pytest.approx(("fork" in manner) * once / 100, rel=0.01)
