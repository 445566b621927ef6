"""Traces that ppamltracer did not write, files that are no traces, and the reader's limits."""

import gzip
import itertools
import random
import zlib
from pathlib import Path

import pytest
from support import TESTS, compile_c, on_a_terminal, otfprofile, peak_kib, run, summary, write_trace


@pytest.fixture(scope="module")
def libotf_writer(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "libotf_writer"
    libotf = ["-isystem", "/usr/include/open-trace-format", "-lopen-trace-format"]
    compile_c(path, TESTS / "c" / "libotf_writer.c", *libotf, with_library=False)
    return path


@pytest.mark.parametrize("spelling", ["short", "long"])
@pytest.mark.parametrize(("streams", "processes", "hertz"), [(1, 1, 10**6), (3, 20, 2_893_437_011), (18, 40, 1000)])
def test_calls_and_self_times_equal_otfprofile(libotf_writer, spelling, streams, processes, hertz):
    arguments = [libotf_writer, streams + processes, streams, processes, hertz, spelling]
    run(*arguments, "plain")
    ours = summary("t", "--by", "lane")
    assert ours["complete"] and ours["lane_count"] == processes and ours["counters"][0]["samples"] == 120
    assert ours.calls == otfprofile("t", "calls") and {"f0", "f4", "caf\\xe9"} <= ours.calls.keys()
    for name, self_ns in otfprofile("t").items():
        assert ours.phase(name)["self_ns"] == pytest.approx(self_ns, rel=1e-5, abs=1)

    for path in list(Path().iterdir()):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert summary("t", "--by", "lane") == ours

    Path("z").mkdir()
    run(*arguments, "compressed", cwd="z")
    assert Path("z/t.1.events.z").exists() and summary("z", "--by", "lane") == ours
    Path("z/t.otf.z").write_bytes(zlib.compress(Path("z/t.otf").read_bytes()))
    Path("z/t.otf").unlink()
    assert summary("z", "--by", "lane") == ours
    run("ppamltracer", "merge", "z", "-o", "merged")
    assert summary("merged").calls == ours.calls


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("traces.otf2", b"\x03\x42OTF2", "anchor file is cut short"),
        ("font.otf", b"OTTO\0\x0b\0\x80", "an OpenType font"),
        ("t.otf", b"i1:2:3\n1:1\n", "IOFSL"),
        ("trace.json", b'{"traceEvents": []}', "a Chrome trace"),
        ("callgrind.out.1", b"version: 1\nevents: Ir\n", "for `ppamltracer cache`"),
        ("run.tgz", gzip.compress(b"1:1\n"), "a .gz archive, to be unpacked first"),
        ("plot", b"\x89PNG\r\n\x1a\n", "a .png file"),
        ("weights.csv", b"BMI,age\n22,40\n", "some other text"),
        ("nothing", b"", "it is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(name, contents, words):
    Path(name).write_bytes(contents)
    message = run("ppamltracer", "summary", name, code=1).stderr
    assert name in message and words in message


def test_another_programs_processes_of_one_name_keep_their_own_rows():
    write_trace("t", "0\n*1\nE1\n*2\nE1\n1\n*1\nL1\n9\n*2\nL1\n", more='DP1NM"worker"\nDP2NM"worker"\n')
    run("ppamltracer", "merge", "t", "-o", "merged")
    for base in ["t", "merged"]:
        result = summary(base, "--by", "lane")
        assert result.lane_calls == {"worker (process 1)": 1, "worker (process 2)": 1}
        assert result["slowest"]["lane"] == "worker (process 2)"


def test_a_mean_does_not_depend_on_which_stream_is_read_first():
    for values in itertools.permutations([2**53, 1, 1, 2]):
        write_trace("t", "", more='DP3NM"three"\nDP4NM"four"\nDCNT1G0NM"energy"P5U""\n')
        Path("t.otf").write_text("1:1\n2:2\n3:3\n4:4\n")
        for stream, value in enumerate(values, 1):
            Path(f"t.{stream}.events").write_text(f"1\n*{stream}\nCNT1V{value:x}\n")
        assert summary()["counters"][0]["mean"] == 2**51 + 1, values


def test_a_garbled_time_is_not_taken_for_a_record_to_skip():
    write_trace("t", "10\n*1\nE1\nA0\n*1\nL1\n")
    assert "lines that are not events (1, the first at byte 9)" in summary().warnings("damaged")
    recovery = run("ppamltracer", "recover", "t")
    assert "lines that are not events" in recovery.stderr and "cannot be mended" in recovery.stdout


@pytest.mark.parametrize("seed", range(5))
def test_the_quick_reader_agrees_with_the_full_parser(seed):
    chance, tick, events = random.Random(seed), 0xFFF00, ["fff00", "*1"]
    for _ in range(3000):
        tick += chance.choice([0, 1, 1, 300, 70_000, -2])
        phase = chance.choice(["1", "2", "1f"])
        events += chance.choice([[f"{tick:x}", "*1"], [f"E{phase}"], [f"L{phase}"], [f"E{phase}", "L0"], ["L"], ["*2"]])
    # Only the full parser takes an indented line.
    for base, indent in [("quick", ""), ("full", " ")]:
        write_trace(base, "".join(f"{indent}{event}\n" for event in events))
    quick, full = (summary(base, "--tree", "--by", "lane") for base in ["quick", "full"])
    assert sum(quick.calls.values()) > 500 and {**quick, "warnings": []} == {**full, "warnings": []}


def test_lines_and_nesting_are_read_up_to_their_limits():
    write_trace("t", "1\n*1\n" + "#" * ((16 << 20) - 1) + "\n" + "E1\n" * 2**20 + "2\n*1\n" + "L1\n" * 2**20)
    assert summary().calls == {"a": 2**20}
    write_trace("t", "1\n*1\nE2\n" + "E1\n" * 1000 + "L2\n")
    assert summary().calls == {"a": 1000, "b": 1}


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ("#" * (16 << 20) + "\n", "is longer than 16 MiB"),
        ("E1\n" * 2**20 + "E1\nL1\n", "nest more than 1048576 deep"),
        ("E2\n" + "E1\n" * 1001 + "L2\n", "more than 1000 calls still open inside"),
    ],
    ids=["line", "depth", "crossing"],
)
def test_one_beyond_a_limit_is_refused(events, words):
    write_trace("t", "1\n*1\n" + events)
    message = run("ppamltracer", "summary", "t", code=1).stderr
    assert "t.1.events" in message and words in message


@pytest.mark.parametrize("name", ["t.1.events", "t.0.def", "t.otf"])
def test_a_compressed_file_may_grow_only_so_far(name):
    write_trace("t", "1\n*1\nE1\nL1\n")
    clean = Path(name).read_bytes()
    Path(name).unlink()
    comment = b"#" + b" " * 1022 + b"\n"
    Path(f"{name}.z").write_bytes(zlib.compress(clean + comment * (60 << 10)))
    assert summary().calls == {"a": 1}
    Path(f"{name}.z").write_bytes(zlib.compress(clean + comment * (70 << 10)))
    message = run("ppamltracer", "summary", "t", code=1).stderr
    assert name in message and "64 MiB" in message
    Path(f"{name}.z").write_bytes(gzip.compress(clean))
    assert "not zlib data" in run("ppamltracer", "summary", "t", code=1).stderr


def test_many_lanes_and_phases_take_memory_for_their_sum_not_their_product():
    write_trace("t", "1\n" + "".join(f"*{id:x}\nE{id:x}\n{id << 30:x}\nL{id:x}\n" for id in range(1, 30_000)))
    assert peak_kib("ppamltracer", "summary", "t", "--json") < 150_000


def test_long_work_shows_a_progress_bar_on_a_terminal():
    write_trace("t", "")
    Path("t.1.events").unlink()
    run("mkfifo", "t.1.events")
    slow_writer = r"""(printf '1\n*1\n'; sleep 1; printf 'E1\nL1\n') >t.1.events & ppamltracer summary t >out"""
    assert "reading" in on_a_terminal("sh", "-c", slow_writer)
    assert "reading" not in run("sh", "-c", slow_writer).stderr
