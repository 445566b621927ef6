"""The installed jar."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from support import MS, assert_two_overlapping_calls, compile_java, files, run, summary, whole

SIMPLE = "com.galois.ppaml.tracer.examples.Simple"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return compile_java(tmp_path_factory.mktemp("classes"), Path(__file__).with_name("Scenarios.java"))


@pytest.mark.parametrize("kind", ["platform", "virtual"])
def test_a_thousand_threads_sleep_in_nested_phases(java, kind):
    modern = [f"{os.environ['MODERN_JDK']}/bin/java", "--enable-native-access=ALL-UNNAMED", "-Xcheck:jni", *java[1:]]
    done = run(*modern, "Scenarios", kind)
    assert done.stdout + done.stderr == ""
    result = whole("t", "--tree")
    assert result.calls == {"outer": 1000, "inner": 1000} and result["unmatched_stops"] == 0
    assert result.phase("inner")["min_ns"] >= 10 * MS and result["tree"][0]["children"][0]["calls"] == 1000


def test_calls_end_in_other_stages_of_a_future(java):
    run(*java, "Scenarios", "futures")
    assert_two_overlapping_calls("step")


def test_class_loaders_and_jvms_load_at_once_and_leave_no_litter(java):
    Path("../temporary").mkdir()
    command = [*java, "-Djava.io.tmpdir=../temporary", "Scenarios", "loaders"]
    jvms = [subprocess.Popen(command, env={**os.environ, "PPAMLTRACER_RUN_ID": "job"}) for _ in range(3)]
    assert [jvm.wait() for jvm in jvms] == [0, 0, 0]
    assert whole().calls == {"factorial": 9 * 21, "fibonacci": 9 * 21891}
    run(*command[:-1], "halt", code=9)
    assert summary().phase("step")["unfinished"] == 1 and files("../temporary") == []


def test_a_copy_of_the_library_that_an_earlier_jvm_could_not_delete_is_removed(java):
    for folder, file in [("ppamltracer1", "libppamltracer_java.so"), ("ppamltracer2", "notes.txt")]:
        Path("../temporary", folder).mkdir(parents=True)
        Path("../temporary", folder, file).touch()
        os.utime(f"../temporary/{folder}", (0, 0))
    run(*java, "-Djava.io.tmpdir=../temporary", SIMPLE)
    assert files("../temporary") == ["ppamltracer2"]


@pytest.mark.parametrize("folder", ["/missing", "/proc"])
def test_an_unusable_temporary_folder_is_named_with_the_override(java, folder):
    broken = [*java, f"-Djava.io.tmpdir={folder}"]
    message = run(*broken, SIMPLE, code=1).stderr
    assert f"library in {folder}; set -Dppamltracer.tmpdir" in message
    run(*broken, "-Dppamltracer.tmpdir=..", SIMPLE)
    with zipfile.ZipFile(os.environ["JAR"]) as jar:
        library = jar.extract(next(name for name in jar.namelist() if name.endswith(".so")), "..")
    run(*broken, f"-Dppamltracer.library={library}", SIMPLE)
    assert whole().calls["factorial"] == 21


def test_the_jars_have_a_module_name_sources_and_javadoc():
    jar = os.environ["JAR"]
    run("java", "--module-path", jar, "--module", f"com.galois.ppaml.tracer/{SIMPLE}")
    assert whole().calls["factorial"] == 21
    for kind, page in [("sources", "Phase.java"), ("javadoc", "Phase.html")]:
        assert any(name.endswith(page) for name in zipfile.ZipFile(jar.replace(".jar", f"-{kind}.jar")).namelist())


@pytest.mark.slow
def test_it_runs_on_java_8(java):
    assert '"1.8.' in run(os.environ["JAVA_8"], "-version").stderr
    run(os.environ["JAVA_8"], *java[1:], "Scenarios", "platform")
    assert whole().calls == {"outer": 1000, "inner": 1000}
