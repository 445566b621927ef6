"""`run --auto` on programs that were built with -finstrument-functions."""

import collections
import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from compiled import PROGRAMS, auto, build, build_text, paths
from support import KILLED, MS, checked, compile_c, run, summary, whole


def build_calls(*options, compiler="cc"):
    shutil.copy(PROGRAMS / "library.c", "other.c")
    library = ["-shared", "-fPIC", "-DFUNCTION=in_library", PROGRAMS / "library.c"]
    build("libsums.so", *options, *library, compiler=compiler)
    linking = ["-L.", "-lsums", "-ldl", "-Wl,-rpath,$ORIGIN"]
    build("calls", *options, "-DFUNCTION=in_other_file", PROGRAMS / "calls.c", "other.c", *linking, compiler=compiler)


@pytest.mark.parametrize("options", [["-O0"], ["-O2"], ["-O2", "-no-pie"]], ids=" ".join)
def test_counts_and_lines_are_those_of_gcov(options):
    build_calls(*options, "--coverage", "-fprofile-update=atomic")
    printed = auto("./calls", "count").stdout
    run("gcov", "--json-format", *Path().glob("*.gcda"))
    theirs = collections.Counter()
    for report in Path().glob("*.gcov.json.gz"):
        for file in json.loads(gzip.decompress(report.read_bytes()))["files"]:
            for it in file["functions"]:
                theirs[Path(file["file"]).name, it["start_line"], it["name"]] += it["execution_count"]
    phases = whole()["phases"]
    ours = {(Path(it["file"]).name, it["line"], it["name"].split()[0]): it["calls"] for it in phases}
    assert ours == +theirs and len(ours) == 9
    assert {"helper (calls.c)", "helper (other.c)", "helper (library.c)"} <= {it["name"] for it in phases}
    assert printed == run("./calls", "count").stdout


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["fib*"], {"fibonacci"}),
        (["libsums"], {"in_library", "helper"}),
        (["other.c", "main"], {"in_other_file", "helper (other.c)", "main"}),
        (["!helper", "!programs/library.c"], {"main", "count", "worker", "fibonacci", "in_other_file"}),
    ],
)
def test_patterns_choose_by_name_library_or_file(patterns, names):
    build_calls()
    auto("./calls", "count", options=[f"--functions={pattern}" for pattern in patterns])
    assert {name.replace("helper (library.c)", "helper") for name in whole().calls} == names


@pytest.mark.parametrize(("compiler", "option"), [("cc", "-O0"), ("cc", "-D_FORTIFY_SOURCE=2"), ("clang", "-O2")])
def test_a_jump_ends_the_calls_that_it_leaves_at_once(compiler, option):
    build_calls(option, compiler=compiler)
    auto("./calls", "jump")
    profile = whole("t", "--tree")
    assert profile.calls == {"main": 1, "jump": 1, "descend": 20, "recover": 5}
    assert ("main", "jump", "recover") in paths(profile["tree"])
    assert profile.phase("jump")["self_ns"] >= 100 * MS


@pytest.mark.parametrize(("compiler", "option"), [("c++", "-O0"), ("c++", "-O2"), ("clang++", "-O0")])
def test_cpp_is_demangled_and_survives_exceptions(compiler, option):
    build("throws", option, PROGRAMS / "throws.cpp", compiler=compiler)
    auto("./throws")
    profile = whole("t", "--tree")
    assert profile.calls == {
        "main": 1,
        "model::Normal::density(double) const": 8,
        "model::Normal::density(std::vector<double, std::allocator<double> > const&) const": 4,
        "model::checked<double>(double)": 4,
        "model::propose(double)": 4,
        "model::reject()": 4,
    }
    assert ("main", "model::reject()") in paths(profile["tree"]) and profile["unmatched_stops"] == 0
    assert ("without the compiler's hook" in profile.warnings("auto")) == (compiler == "clang++")
    auto("./throws", options=["--functions", "std::vector*"])
    assert all(name.startswith("std::vector") for name in whole().calls) and whole().calls


def test_fortran_has_its_own_names():
    run("gfortran", "-g", "-finstrument-functions", "-o", "sums", PROGRAMS / "sums.f90")
    auto("./sums")
    profile = whole()
    assert (profile.calls["sums::square"], profile.calls["add"], profile.phase("add")["line"]) == (10, 10, 8)
    assert not profile.warnings("unfinished")


CONTAINED = """program model
  call first()
  call second()
contains
  subroutine first()
    call sweep()
  end subroutine
  subroutine second()
    call sweep(); call sweep()
  end subroutine
  subroutine sweep()
  end subroutine
{}end program
"""


def test_a_contained_procedure_keeps_its_name_when_another_is_added():
    for name, more in [("old", ""), ("new", "  subroutine added()\n  end subroutine\n")]:
        Path(f"{name}.f90").write_text(
            CONTAINED.format(more).replace("  call first", "  call added()\n  call first" if more else "  call first")
        )
        run("gfortran", "-g", "-finstrument-functions", "-o", name, f"{name}.f90")
    compared = json.loads(run("ppamltracer", "bench", "--auto", "--runs=3", "--json", "./old", "./new").stdout)
    verdicts = {phase["name"]: phase["verdict"] for phase in compared["phases"]}
    assert {"first", "second", "sweep"} <= verdicts.keys()
    assert {name: it for name, it in verdicts.items() if it in ("added", "removed")} == {"added": "added"}


@pytest.mark.parametrize("options", [["-g"], ["-g0"]], ids=" ".join)
def test_contained_procedures_of_one_name_stay_apart(options):
    host = "subroutine {}()\n  {}\ncontains\n  subroutine inner()\n  end subroutine\nend subroutine\n"
    hosts = host.format("one", "call inner()") + host.format("two", "call inner(); call inner()")
    Path("model.f90").write_text(hosts + "program model\n  call one(); call two()\nend program\n")
    run("gfortran", *options, "-finstrument-functions", "-o", "model", "model.f90")
    auto("./model")
    assert sorted(calls for name, calls in whole().calls.items() if name.startswith("inner")) == [1, 2]


def test_symbols_of_the_newest_compilers_are_read_and_matched():
    """The symbols are as GCC 16 and Clang 18 make them for lambdas with template parameters, and for constraints."""
    symbols = [
        "_ZZN5model7densityEvENKUlTyT_E_clIdEEDaS0_",
        "_ZZN5model7densityEvENKUlTyT_E_clIfEEDaS0_",
        "_ZZN5model7densityEvENKUlTpTnmSt16integer_sequenceImJXspT_EEEE_clIJLm0ELm1ELm2EEEEDaS1_",
        "_ZN5model6squareITkSt14floating_pointdEET_S2_",
        "_ZN5model6squareITkSt14floating_pointfEET_S2_",
    ]
    functions = "".join(f'void f{n}(void) __asm__("{it}"); void f{n}(void) {{}}\n' for n, it in enumerate(symbols))
    calls = "".join(f"f{n}(); " for n in range(len(symbols)))
    auto(build_text("newest.c", f"{functions}int main(void) {{ {calls}}}"), options=["--functions=model"])
    names = whole().calls
    assert len(names) == len(symbols) and all(name.startswith("model::") for name in names), names
    assert sum("lambda" in name for name in names) == 3


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_a_stripped_program_has_its_names_from_its_debug_file(folder):
    program = build_text("model.c", "static void step(void) {}\nint main(void) { step(); }\n")
    Path(folder).mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", program, f"{folder}/model.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/model.debug", program)
    auto(program)
    assert whole().calls == {"main": 1, "step": 1} and summary().phase("main")["line"] == 2
    # That of another build would give wrong names.
    run("objcopy", "--redefine-sym", "step=other", f"{folder}/model.debug")
    auto(program)
    assert all(name.startswith("model+0x") for name in whole().calls)


OPENER = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int which(void) { return 1; }
int main(void) { printf("%d\\n", ((int (*)(void))dlsym(OPEN, "entry"))()); }
"""


def build_opener(opening):
    """The plugin calls its own `which` only under deep binding, and is found only by the program's own search path."""
    Path("plugins").mkdir()
    Path("plugin.c").write_text("int which(void) { return 2; }\nint entry(void) { return which(); }\n")
    build("plugins/plugin.so", "-shared", "-fPIC", "plugin.c")
    return build_text("opener.c", OPENER, f"-DOPEN={opening}", "-rdynamic", "-ldl", "-Wl,-rpath,$ORIGIN/plugins")


@pytest.mark.parametrize("binding", ["RTLD_NOW", "RTLD_LAZY"])
def test_a_deeply_bound_plugin_is_traced_and_binds_as_ever(binding):
    program = build_opener(f'dlopen("plugin.so", {binding} | RTLD_DEEPBIND)')
    assert auto(program).stdout == run(program).stdout == "2\n"
    assert ("main", "entry", "which") in paths(whole("t", "--tree")["tree"])


def test_a_plugin_in_another_namespace_is_named():
    auto(build_opener('dlmopen(LM_ID_NEWLM, "plugin.so", RTLD_NOW)'))
    assert "plugin.so is not traced" in whole().warnings("auto")


@pytest.mark.parametrize(
    ("compiler", "more", "cause"),
    [
        (["cc", "-static"], "", "linked statically"),
        (["musl-gcc"], "HOOKS", "linked with musl"),
        (["cc"], "HOOKS", "defines __cyg_profile_func_enter itself"),
    ],
)
def test_a_program_that_cannot_be_traced_runs_as_ever_and_is_named(compiler, more, cause):
    hook = "__attribute__((no_instrument_function)) void __cyg_profile_func_{}(void *a, void *b) {{}}\n"
    hooks = hook.format("enter") + hook.format("exit") if more else ""
    Path("other.c").write_text(f'#include <stdio.h>\n{hooks}int main(void) {{ puts("ran"); return 3; }}')
    run(*compiler, "-finstrument-functions", "-o", "other", "other.c")
    done = auto("sh", "-c", f"{build_text('model.c', 'int main(void) {}')}; ./other", code=3)
    assert (done.stdout, done.stderr) == ("ran\n", "")
    assert f"{Path('other').absolute()} is not traced" in whole().warnings("auto") and cause in summary().warnings(
        "auto"
    )
    alone = run("ppamltracer", "run", "--auto", "--", "./other", code=3)
    assert alone.stdout == "ran\n" and cause in alone.stderr


def test_a_killed_run_has_its_names_without_the_program():
    build_calls()
    auto("./calls", "die", code=128 - KILLED)
    os.remove("calls")
    assert checked().calls == {"main": 1, "die": 1} and summary().phase("die")["file"].endswith("calls.c")


def test_exit_and_fork_leave_no_call_unpaired():
    build_calls()
    auto("./calls", "quit", code=7)
    assert whole().calls == {"main": 1, "quit": 1} and not summary().warnings("unfinished")
    auto("./calls", "fork")
    profile = whole()
    assert profile.calls["fibonacci"] == 177 and profile.calls["forks"] == 1
    assert profile["unmatched_stops"] == 0 and not profile.warnings("unfinished")


def test_a_library_that_takes_the_place_of_another_gets_its_own_names():
    build_calls()
    for name in ["first", "other"]:
        Path(f"{name}.c").write_text(f"static void {name}(void) {{}}\nvoid entry(void) {{ {name}(); }}\n")
        build(f"{name}.so", "-shared", "-fPIC", f"{name}.c")
    auto("./calls", "plugins", "./first.so", Path("other.so").absolute())
    assert {"first": 1, "other": 1, "entry": 1, "entry (other.c)": 1}.items() <= whole().calls.items()


def test_without_symbols_a_function_is_named_by_its_place():
    build_calls("-s")
    auto("./calls", "count")
    calls = whole().calls
    assert calls["in_library"] == 1 and sum(name.startswith("calls+0x") for name in calls) >= 5


def test_an_instrumented_allocator_is_not_entered_twice():
    Path("own.c").write_text("""
        #include <stdlib.h>
        #include <stdio.h>
        void *__libc_malloc(size_t);
        static volatile int busy;
        static void *take(size_t size) { return __libc_malloc(size); }
        void *malloc(size_t size) { if (busy++) abort(); void *block = take(size); busy--; return block; }
        int main(void) { return puts("done") < 0; }
    """)
    build("own", "own.c")
    assert auto("./own").stdout == "done\n" and whole().calls["take"] >= 1


def test_marks_made_by_hand_nest_with_the_functions():
    Path("marks.c").write_text("""
        #include <ppaml/tracer.h>
        static void inside(void) {}
        static void after(void) {}
        int main(void) {
            ppaml_tracer_t tracer;
            ppaml_phase_t step;
            int failed = ppaml_tracer_init_from_env(&tracer) || ppaml_phase_init(&tracer, &step, "step");
            ppaml_phase_start(&step);
            inside();
            ppaml_phase_stop(&step);
            failed |= ppaml_tracer_done(&tracer);
            after();
            return failed;
        }
    """)
    compile_c("marks", "-finstrument-functions", "marks.c")
    auto("./marks")
    profile = whole("t", "--tree")
    assert set(paths(profile["tree"])) == {("main",), ("main", "step"), ("main", "step", "inside"), ("main", "after")}
    assert len(profile["processes"]) == 1


def test_other_programs_run_as_ever_and_the_warning_says_what_auto_needs():
    done = run("ppamltracer", "run", "--auto", "--", "bash", "-c", "f() { return 3; }; f; echo $?; cat /proc/$$/maps")
    assert done.stdout.startswith("3\n") and "-finstrument-functions" in done.stderr
    # It would take the place of a newer one that the program brings.
    assert "libgcc_s" not in done.stdout and "libppamltracer_preload.so" in done.stdout


def test_bench_keeps_its_library_beside_one_that_a_command_preloads():
    program = build_text("model.c", "int main(void) {}")
    done = run("ppamltracer", "bench", "--auto", "--runs=1", "--json", f"LD_PRELOAD=libm.so.6 {program}", program)
    assert [phase["name"] for phase in json.loads(done.stdout)["phases"] if phase["before"]] == ["main"]


def test_the_default_budget_gives_way_to_the_users():
    def budget(*options, **variables):
        return auto("printenv", "PPAMLTRACER_MAX_SIZE", options=options, **variables).stdout.strip()

    assert [budget(), budget("--max-size", "5MB"), budget(max_size="7MB")] == ["100MB", "5000000", "7MB"]
