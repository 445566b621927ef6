"""Annotated source, of a profile and of a trace."""

import os
import re
from pathlib import Path

import pytest
from reports import MATRIX, number_of
from support import compile_c, run


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def write_profile(costs):
    body = "".join(f"fl={file}\nfn=f\n{line} {reads} 0 1\n" for (file, line), reads in costs.items())
    write({"p": f"events: Dr Dw D1mr D1mw\n{body}"})


def listing(*options):
    """The references beside each line that has any, and the warnings."""
    done = run("ppamltracer", "cache", "p", *options)
    return [
        (int(reads), text) for reads, text in re.findall(r"^ +(\d+) +\d+ +\d+  (.*)$", done.stdout, re.M)
    ], done.stderr


@pytest.mark.parametrize(
    "data",
    [
        "one\n\tcafé\tx\n".encode(),
        "one\r\n\tcafé\tx\r\n".encode(),
        "one\r\tcafé\tx".encode(),
        "one\n\tcafé\tx\n".encode("utf-8-sig"),
        "one\r\n\tcafé\tx\r\n".encode("utf-16"),
    ],
    ids=["plain", "CRLF", "CR", "BOM", "UTF-16"],
)
def test_sources_as_editors_save_them(data):
    write({"a.c": data})
    write_profile({("a.c", 1): 5, ("a.c", 2): 7})
    assert listing("--source", "a.c") == ([(5, "one"), (7, "    café    x")], "")


def test_a_latin_1_source_keeps_its_lines():
    write({"a.c": "caf\xe9\n\x85\xe0\nthree\n".encode("latin-1")})
    write_profile({("a.c", 1): 5, ("a.c", 2): 6, ("a.c", 3): 7})
    assert listing("--source", "a.c") == ([(5, "caf\ufffd"), (6, "\ufffd\ufffd"), (7, "three")], "")


def test_a_file_is_matched_by_its_path_and_by_its_name_only_if_that_is_unambiguous():
    write({"now/a/walk.c": "A\n", "now/b/walk.c": "B\n", "flat/walk.c": "W\n", "flat/cell.h": "C\n", "idle.c": "\n"})
    paths = {"/old/a/walk.c": 1, "/old/b/walk.c": 2, "/old/a/../cell.h": 10, "/old/b/../cell.h": 20}
    write_profile({(path, 1): reads for path, reads in paths.items()})
    assert listing("--source", "now/b/walk.c", "now/a/walk.c", "flat/cell.h") == ([(2, "B"), (1, "A"), (30, "C")], "")
    lines, warnings = listing("--source", "flat/walk.c", "idle.c", "missing.c")
    assert lines == [] and "/old/b/walk.c or /old/a/walk.c" in warnings
    assert "idle.c has no costs" in warnings and re.search("cannot read .*missing.c", warnings)
    assert sorted(listing("--map", "/old=now")[0]) == [(1, "A"), (2, "B")]
    assert listing("--map", "/old/b=flat", "--source", "flat/walk.c")[0] == [(2, "W")]


def test_a_namesake_of_a_file_that_is_still_there_gets_no_costs():
    write({"a/walk.c": "A\n", "b/walk.c": "B\n"})
    write_profile({("a/walk.c", 1): 1})
    lines, warnings = listing("--source", "b/walk.c")
    assert lines == [] and "a/walk.c" in warnings


def test_the_hottest_lines_come_with_context_and_a_named_file_comes_whole():
    write({"a.c": "".join(f"line{number}\n" for number in range(1, 41)), "cold.c": "cold\n"})
    write({"p": "events: Dr Dw D1mr D1mw\nfl=a.c\nfn=f\n10 900 0 9\n30 900 0 9\n20 1\nfl=cold.c\nfn=g\n1 1\n"})

    def shown(*options):
        text = run("ppamltracer", "cache", "p", *options).stdout
        assert text.count("┌ function f") == 1 and "  cold\n" not in text
        return [int(number) for number in re.findall(r"line(\d+)", text)]

    assert shown() == [*range(7, 14), *range(27, 34)] and shown("--context", "0") == [10, 30]
    assert shown("--source", "a.c") == list(range(1, 41))


def test_a_newer_or_shorter_source_is_pointed_out_and_control_characters_are_not_obeyed():
    write({"a.c": "\x1b[2Jone\n"})
    write_profile({("a.c", 0): 3, ("a.c", 1): 5, ("a.c", 7): 1, ("a.c", 9): 1})
    os.utime("p", (0, 0))
    lines, warnings = listing("--source", "a.c")
    assert lines == [(5, "\\u{1b}[2Jone")]
    assert "a.c is newer than the profile" in warnings and "costs for lines 7 to 9" in warnings


def test_annotate_shows_each_phase_at_the_line_that_created_it():
    compile_c("matrix", MATRIX)
    run("./matrix", 20)
    text = run("ppamltracer", "annotate", "t", "--context", "0").stdout
    assert re.findall(r'^ +(\d+) .* (\d+)  .*"(\w+)"', text, re.M) == [
        ("10", str(number_of(f'"{name}")', MATRIX)), name) for name in ["rows", "columns"]
    ]
    write({"copy/matrix.c": MATRIX.read_text()})
    done = run("ppamltracer", "annotate", "t", "copy/matrix.c", "--map", f"{MATRIX.parent}=copy", "-o", "page.html")
    assert "#include <pthread.h>" in done.stdout and "is newer than the trace" in done.stderr
    assert "PPAML_PHASE_INIT" in Path("page.html").read_text()


def test_annotate_lists_the_phases_of_one_line_and_names_those_without_a_line():
    script = (
        "import ppamltracer\nwith ppamltracer.Tracer() as t:\n    for n in 'abb': t.create_phase(n).begin().end()\n"
    )
    write({"loop.py": script})
    run("python", "loop.py")
    assert sorted(re.findall(r"^ +(\d) .*└ (.)", run("ppamltracer", "annotate", "t").stdout, re.M)) == [
        ("1", "a"),
        ("2", "b"),
    ]
    write({"t.otf": "1:1\n", "t.0.def": 'DTR1\nDP1\nDF1G0NM"a"\n', "t.1.events": "1\n*1\nE1\nL1\n"})
    assert 'no line for 1 phase, such as "a"' in run("ppamltracer", "annotate", "t").stdout
