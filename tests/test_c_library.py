"""The installed C library as a replacement for 0.2.1."""

import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, TESTS, compile_c, files, library_folder, pkg_config, run, summary, whole

LEGACY = [TESTS / "legacy" / "main.c", TESTS / "legacy" / "fibonacci.c"]
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--show-leak-kinds=all"]


@pytest.mark.parametrize("compiler", ["gcc -std=c89", "gcc -O2 -std=c17", "g++ -x c++", "g++ -O2 -std=c++20 -x c++"])
def test_a_2014_program_builds_with_pkg_config_alone_and_is_clean_under_valgrind(compiler):
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(*compiler.split(), *strict, *LEGACY, "-o", "../program", *pkg_config("--cflags", "--libs"))
    done = run(*VALGRIND, "--errors-for-leak-kinds=all", "../program")
    assert (done.stdout, done.stderr) == ("55 16 16\n", "")
    assert files() == ["report.0.def", "report.1.events", "report.otf"]
    assert whole("report").calls == {"fibonacci": 177}
    printed = run("otfprint", "report").stdout
    assert 'process 1, name "main"' in printed and "TicksPerSecond 1000000\n" in printed


def test_a_binary_linked_against_the_old_library_runs_without_relinking():
    functions = re.findall(r"^int (ppaml_\w+)", (TESTS / "legacy" / "old_binary.c").read_text(), re.M)
    Path("../old.c").write_text("".join(f"int {name}(void) {{ return 77; }}\n" for name in functions))
    run("cc", "-shared", "-fPIC", "-Wl,-soname,libppamltracer.so.0", "../old.c", "-o", "../libold.so")
    run("cc", "-rdynamic", TESTS / "legacy" / "old_binary.c", "../libold.so", "-o", "../program")
    run("../program", LD_LIBRARY_PATH=library_folder())
    assert whole().calls == {"old": 1}


def test_only_ppaml_symbols_are_exported_and_the_header_declares_them_all():
    library = library_folder() / "libppamltracer.so"
    exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).stdout.splitlines()}
    header = (library_folder().parent / "include/ppaml/tracer.h").read_text()
    assert exported == set(re.findall(r"^(?:PPAML_API|extern)\s[\w *]*?(ppaml_\w+)[(;]", header, re.M))
    dynamic = run("readelf", "-d", library).stdout
    assert "[libppamltracer.so.0]" in dynamic and "NODELETE" in dynamic and "otf" not in dynamic


@pytest.mark.parametrize("target", ["ppamltracer", "static"])
def test_cmake_finds_an_installation_that_has_been_moved(target, tmp_path):
    shutil.copytree(library_folder().parent, tmp_path / "moved", symlinks=True)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(ppamltracer 0.2.1 REQUIRED)
        add_executable(program {" ".join(map(str, LEGACY))})
        target_link_libraries(program ppamltracer::{target})
    """)
    run("cmake", "-S", "..", "-B", "../build", f"-Dppamltracer_ROOT={tmp_path}/moved")
    run("cmake", "--build", "../build")
    assert ("moved/lib/libppamltracer" in run("ldd", "../build/program").stdout) == (target != "static")
    run("../build/program")
    assert whole("report").calls == {"fibonacci": 177}


def test_a_statically_linked_program_is_closed_at_exit():
    sources = [TESTS / "c" / "driver.c", TESTS / "c" / "one_process.c", library_folder() / "libppamltracer.a"]
    compile_c("../program", *pkg_config("--cflags"), *sources, with_library=False)
    run("../program", "never_close")
    assert whole().calls == {"a": 1, "b": 3}


def test_a_plugin_that_holds_the_static_library_can_be_unloaded():
    source = [*pkg_config("--cflags"), TESTS / "c" / "plugin.c"]
    compile_c(
        "../plugin.so",
        "-DPLUGIN",
        "-shared",
        "-fPIC",
        *source,
        library_folder() / "libppamltracer.a",
        with_library=False,
    )
    compile_c("../host", *source, with_library=False)
    run("../host", "../plugin.so")
    assert whole().calls == {"a": 1}


def test_the_cpp_guard_stops_its_call_when_an_exception_passes():
    compile_c("../program", "-std=c++11", TESTS / "c" / "scope.cpp", compiler="c++")
    run("../program")
    phase = whole().phase("guarded")
    assert (phase["calls"], phase["unfinished"], Path(phase["file"]).name, phase["line"]) == (4, 0, "scope.cpp", 7)


@pytest.mark.parametrize("scenario", ["misuse", "threads 2 3 100", "values", "named_lanes", "finished_calls"])
def test_scenarios_are_clean_under_valgrind(driver, scenario):
    assert run(*VALGRIND, "--errors-for-leak-kinds=all", driver.path, *scenario.split()).stderr == ""


def test_options_win_over_the_environment_and_versions_agree(driver):
    version = driver("options_override_the_environment", enabled=0, resolution="us").strip()
    assert summary("chosen")["ticks_per_second"] == 10**9
    assert run("ppamltracer", "--version").stdout == f"ppamltracer {version}\n"
    assert pkg_config("--modversion") == [version]
    assert f'\nversion = "{version}"' in (ROOT / "Cargo.toml").read_text()


def test_the_fortran_module():
    Path("all.f90").write_text(
        """
        use ppaml_tracer
        type(ppaml_tracer_t) :: tracer
        type(ppaml_phase_t) :: step
        type(ppaml_span_t) :: span
        type(ppaml_counter_t) :: energy
        character(20) :: padded = "step"
        if (ppaml_tracer_init(tracer, "missing/t") /= 2) error stop
        print "(a)", ppaml_last_error()
        call check(ppaml_tracer_init(tracer, "t")); call check(ppaml_tracer_name_lane(tracer, "solver"))
        call check(ppaml_phase_init(tracer, step, padded)); call check(ppaml_counter_init(tracer, energy, "energy"))
        call check(ppaml_phase_start(step))
        call check(ppaml_counter_sample(energy, 1.5d0))
        call check(ppaml_phase_stop(step))
        call check(ppaml_span_begin(step, span)); call check(ppaml_span_end(span))
        call check(ppaml_tracer_flush(tracer)); call check(ppaml_tracer_done(tracer))
        contains
        subroutine check(status)
          integer :: status
          if (status /= 0) error stop 1
        end subroutine
        end
    """.replace("        ", "")
    )
    run(
        "gfortran",
        "-std=f2003",
        "-Wall",
        "-Werror",
        "-c",
        Path(*pkg_config("--variable=includedir"), "ppaml/tracer.f90"),
    )
    run("gfortran", "all.f90", "tracer.o", *pkg_config("--libs"))
    assert "missing/t.0.def" in run("./a.out").stdout
    result = whole("t", "--by", "lane")
    assert (result.calls, result.lane_calls["solver"], result["counters"][0]["last"]) == ({"step": 2}, 1, 1.5)
