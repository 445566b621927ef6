"""The command's arguments, streams and exit codes, and files as users keep them."""

import json
import os
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest
from support import (
    ROOT,
    TESTS,
    THREE_FILES,
    checked,
    files,
    library_folder,
    on_a_terminal,
    run,
    summary,
    whole,
    write_trace,
)


def test_json_has_the_promised_fields(driver):
    driver("crossed")
    result = summary()
    top = {"format", "ticks_per_second", "wall_ns", "complete", "unmatched_stops", "lost_events", "phases", "warnings"}
    assert top <= result.keys() and result["format"] == 1
    durations = [f"{name}_ns" for name in ["total", "self", "first", "mean", "min", "p50", "p95", "p99", "max"]]
    assert all(type(result["phases"][0][field]) is int for field in ["calls", "unfinished", *durations])


@pytest.mark.parametrize("spelling", ["t", "t.otf", "t.0.def", "t.1.events", ".", "../scratch/"])
def test_a_trace_is_found_by_base_file_or_folder(driver, spelling):
    driver("many_calls", 3)
    assert summary(spelling).calls == {"a": 3}


@pytest.mark.parametrize(
    ("contents", "argument", "words"),
    [
        ({}, "nothing", "nothing: no such trace"),
        ({}, ".", "holds no trace"),
        ({"a.otf": "1:1\n", "b.otf": "1:1\n"}, ".", "holds 2 traces"),
        ({"notes.txt": "x"}, "notes.txt", "not a file of a trace"),
        ({"font.otf": "OTTO\0\0"}, "font.otf", "font.otf: this is not an OTF master file"),
        ({"run.otf2": ""}, ".", "OTF2"),
        ({"t.1.events": ""}, "t.1.events", "t.otf is missing"),
        ({"t.otf": "1:1\n", "t.0.def": 'DCMT"ppamltracer trace format=4"\n'}, "t", "from a later ppamltracer"),
        ({"t.otf": "1:1\n", "t.1.events": "1\r*1\rE1\r"}, "t", "t.1.events: its lines end in CR alone"),
        ({"t.otf": "1:1\n", "t.1.events": "0" * (17 << 20)}, "t", "t.1.events: the line at byte 0 is longer than 16"),
        ({"t.otf": "1:1\n", "t.1.events": "1\n*1\n" + "E1\n" * (2**20 + 1)}, "t", "nest more than 1048576 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_gets_an_error_that_names_it(contents, argument, words):
    for name, text in contents.items():
        Path(name).write_text(text)
    for command in ["summary", "recover"]:
        done = run("ppamltracer", command, argument, code=1)
        assert done.stdout == "" and words in done.stderr
    assert files() == sorted(contents)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "summary",
        "summary t --colour",
        "run",
        "merge t",
        "run --resolution s x",
        "export t",
        "report t --from soon",
        "summary t --from 2 --to 1",
        "compare --before t",
        "bench true",
        "bench --runs 0 true true",
    ],
)
def test_bad_usage_exits_with_2(arguments):
    done = run("ppamltracer", *arguments.split(), code=2)
    assert done.stdout == "" and "--help" in done.stderr


def test_colour_appears_only_on_a_terminal_and_warnings_only_on_stderr(driver):
    driver("extra_stops")
    done = run("ppamltracer", "summary", "t")
    assert "\x1b" not in done.stdout + done.stderr
    assert "warning" not in done.stdout and "warning: 7 stops" in done.stderr
    assert "\x1b[" in on_a_terminal("ppamltracer", "summary", "t")
    assert "\x1b[" not in on_a_terminal("ppamltracer", "summary", "t", NO_COLOR="1")


def test_bash_completes_and_man_has_a_page_for_each_command():
    share = library_folder().parent / "share"
    script = 'source "$0"; COMP_WORDS=(ppamltracer compare --fa); COMP_CWORD=2; _ppamltracer ppamltracer --fa compare'
    assert (
        run("bash", "-c", script + '; echo "$COMPREPLY"', share / "bash-completion/completions/ppamltracer").stdout
        == "--fail-above\n"
    )
    commands = re.findall(r"^  (\w+)  ", run("ppamltracer", "--help").stdout, re.M)
    assert files(share / "man/man1") == sorted(
        "ppamltracer.1" if name == "help" else f"ppamltracer-{name}.1" for name in commands
    )
    assert "--fail-above" in run("groff", "-man", "-Tascii", "-P-cbou", share / "man/man1/ppamltracer-compare.1").stdout


def test_a_closed_pipe_is_not_an_error(driver):
    driver("recursion")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["ppamltracer", "summary", "t"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_run_passes_on_arguments_and_the_exit_code(driver):
    script = '"$0" no_events; echo "$1" >&2; exit 7'
    options = ["--json", "--resolution", "ns", "-o", "a b"]
    done = run("ppamltracer", "run", *options, "--", "sh", "-c", script, driver.path, "$HOME; --tree", code=7)
    assert json.loads(done.stdout)["ticks_per_second"] == 10**9 and done.stderr == "$HOME; --tree\n"
    whole("a b")


def test_run_never_shows_an_older_trace(driver):
    driver("many_calls", 3)
    done = run("ppamltracer", "run", "true")
    assert done.stdout == "" and "wrote no trace at t" in done.stderr
    assert "cannot run ./missing" in run("ppamltracer", "run", "./missing", code=1).stderr
    assert "no such folder" in run("ppamltracer", "run", "-o", "missing/t", "true", code=1).stderr
    assert whole().calls == {"a": 3}


def unfinished_zlib(data):
    compressor = zlib.compressobj()
    return compressor.compress(data) + compressor.flush(zlib.Z_FULL_FLUSH)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, data: path.write_bytes(data.replace(b"\n", b"\r\n")),
        lambda path, data: path.write_bytes(b"\xef\xbb\xbf" + data),
        lambda path, data: path.write_bytes(data.rstrip()),
        lambda path, data: path.write_bytes(data + b"\n\n"),
        lambda path, data: path.write_bytes(data.replace(b"\n", b" \n")),
        lambda path, data: Path(f"{path}.z").write_bytes(unfinished_zlib(data)),
    ],
    ids=["CRLF", "BOM", "no last newline", "blank lines", "trailing spaces", "compressed"],
)
def test_files_as_editors_and_tools_save_them_read_like_clean_ones(driver, save):
    driver("values")
    clean = summary("t", "--by", "n")
    for path in [*Path().glob("t.*.*")]:
        data = path.read_bytes()
        path.unlink()
        save(path, data)
    assert summary("t", "--by", "n") == clean


def test_recover_changes_nothing_in_a_whole_trace(driver):
    driver("crossed")
    before = [Path(name).read_bytes() for name in THREE_FILES]
    run("ppamltracer", "recover", "t")
    assert [Path(name).read_bytes() for name in files()] == before


@pytest.mark.parametrize("fixture", sorted(path.name for path in (TESTS / "fixtures").glob("format-*")))
def test_stored_traces_of_every_format_still_open(fixture):
    shutil.unpack_archive(TESTS / "fixtures" / fixture, ".")
    expected = json.loads(Path("expected.json").read_text())

    def figures(result):
        fields = ["name", "calls", "unfinished", "total_ns", "self_ns"]
        return [{field: phase[field] for field in fields} for phase in result["phases"]]

    assert figures(summary()) == expected
    run("ppamltracer", "recover", "t")
    assert figures(checked()) == expected


@pytest.mark.parametrize(
    "example",
    [
        "c",
        "mpi",
        "python",
        "rust",
        "node",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ["java", "haskell"]),
    ],
)
def test_the_example_finds_the_posterior_and_prints_its_summary(example):
    output = run(ROOT / "examples" / "run", example, timeout=600).stdout
    means = [line.replace(")", "").split() for line in output.splitlines() if line.lstrip().startswith("beta[")]
    assert len(means) == 4 and all(abs(float(words[2]) - float(words[-1])) < 0.25 for words in means)
    base = next(line for line in output.splitlines() if " calls on 4 lanes" in line).split(": ")[0]
    calls = whole(base).calls
    assert (calls["warm-up"], calls["sampling"], calls["proposal"]) == (
        4,
        4,
        1200 if example in ("python", "haskell") else 5200,
    )


@pytest.mark.parametrize("command", ["report", "annotate"])
def test_a_page_replaces_only_a_page(command):
    write_trace("t", "1\n*1\nE1\nL1\n")
    Path("model.py").write_text("pass\n")
    assert "model.py: the page would replace" in run("ppamltracer", command, "t", "-o", "model.py", code=1).stderr
    assert Path("model.py").read_text() == "pass\n"
    for _ in range(2):
        run("ppamltracer", command, "t", "-o", "page")


@pytest.mark.parametrize("options", [["run", "--from", "2", "--to", "1"], ["cache", "--run", "--save", "-"]])
def test_a_mistake_in_the_options_does_not_cost_a_run(options):
    run("ppamltracer", *options, "--", "touch", "ran", code=2)
    assert files() == []
