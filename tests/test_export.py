"""Each export, in the program that it is meant for."""

import collections
import csv
import json
import os
import re
import subprocess
from pathlib import Path

import duckdb
import jsonschema
import perfetto
import pytest
from browser import chromium, served
from support import ROOT, files, limited, peak_kib, run, summary, write_trace

FORMATS = ["chrome", "speedscope", "folded", "csv", "parquet", "perfetto", "pprof"]
SPEEDSCOPE = ROOT / "ci/node/node_modules/speedscope/dist/release"


@pytest.fixture
def traces(driver):
    """One trace of recursion, crossed calls, tasks, threads, values and counters."""
    scenarios = [["recursion"], ["crossed"], ["overlapping"], ["named_lanes"], ["values"], ["finished_calls"]]
    for scenario in scenarios:
        driver(*scenario, trace_base=scenario[0], resolution="ns")
    run("ppamltracer", "merge", *(scenario[0] for scenario in scenarios), "-o", "t")
    return summary()


def self_times(result):
    return {phase["name"]: phase["self_ns"] for phase in result["phases"]}


def export(name, *options):
    run("ppamltracer", "export", "t", "-o", name, *options)
    return Path(name)


@pytest.mark.parametrize("file", ["t.json", "t.pftrace"])
def test_perfetto_finds_the_same_self_times_lanes_values_and_samples(traces, file):
    queries = [
        """select json_group_object(name, own) from (
             select name, sum(dur - coalesce((select sum(dur) from slice child where parent_id = parent.id), 0)) own
             from slice parent group by name)""",
        "select json_group_array(name) from thread where utid in (select utid from thread_track)",
        "select json_group_array(name) from stats where value > 0 and severity in ('error', 'data_loss')",
        "select json_group_array(value) from counter",
        "select json_group_array(distinct display_value) from args where key in ('args.n', 'debug.n')",
    ]
    own, lanes, errors, samples, values = perfetto.query(export(file), queries)
    assert own == self_times(traces) and errors == []
    assert set(lanes) >= summary("t", "--by", "lane").lane_calls.keys()
    assert traces["counters"][0]["min"] in samples and {"-1.5", str(2**63 - 1)} <= set(values)
    assert "NaN" in values or file == "t.pftrace"


@pytest.mark.slow
def test_pprof_finds_the_same_calls_and_times(traces):
    def top(*options):
        shown = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none", *options, "t.pprof").stdout
        rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$", shown, re.M)
        return {name: (int(own), int(total)) for own, total, name in rows}

    export("t.pprof")
    times = {it["name"]: (it["self_ns"], it["total_ns"]) for it in traces["phases"] if it["total_ns"]}
    assert top("-unit=ns") == times
    assert {name: calls for name, (calls, _) in top("-sample_index=calls").items()} == traces.calls


def speedscope_self_times(document):
    times = collections.Counter()
    for profile in document["profiles"]:
        stack, last = [], profile["startValue"]
        for event in profile["events"]:
            assert last <= event["at"] <= profile["endValue"]
            if stack:
                times[document["shared"]["frames"][stack[-1]]["name"]] += event["at"] - last
            last = event["at"]
            if event["type"] == "O":
                stack.append(event["frame"])
            else:
                assert stack.pop() == event["frame"]
        assert not stack
    return dict(times)


def test_speedscope_follows_its_schema_and_opens(traces):
    path = export("t.speedscope.json")
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))
    assert speedscope_self_times(document) == self_times(traces)
    with served(SPEEDSCOPE) as address, chromium() as browser:
        page = browser.new_page()
        page.goto(address)
        page.set_input_files("input[type=file]", path)
        page.wait_for_selector(f"text=/{len(document['profiles'])})", timeout=120_000)


def test_speedscope_separates_lanes_that_interleave_for_long():
    calls = (f"{3 * i + 1:x}\n*{i % 3 + 1}\nE{i % 2 + 1}\n{3 * i + 3:x}\n*{i % 3 + 1}\nL\n" for i in range(300_000))
    write_trace("t", "".join(calls))
    document = json.loads(export("t.speedscope.json").read_text())
    assert len(document["profiles"]) == 3 and speedscope_self_times(document) == self_times(summary())


def inferno_totals(folded):
    done = run("inferno-flamegraph", "--minwidth", "0", folded)
    assert "Ignored" not in done.stderr
    frames = re.findall(r"<title>(.*?) \(([\d,]+) samples, [\d.]+%\)</title>", done.stdout)
    return sorted((name, int(ns.replace(",", ""))) for name, ns in frames)


def test_inferno_draws_the_call_tree(traces):
    def frames(nodes):
        return [frame for node in nodes for frame in [(node["name"], node["total_ns"]), *frames(node["children"])]]

    tree = summary("t", "--tree")["tree"]
    assert inferno_totals(export("t.folded")) == sorted([("all", sum(self_times(traces).values())), *frames(tree)])


def test_names_are_never_taken_for_folded_syntax():
    names = ["layer 3", "a;b", "# note", "", "tab\t1.5"]
    write_trace("t", "0\n*1\n" + "".join(f"E{id}\n{id}\n*1\nL\n" for id in range(1, 6)), names)
    shown = ["layer_3", "a:b", "#_note", "_", "tab_1.5"]
    assert inferno_totals(export("t.folded")) == sorted([("all", 5000), *((name, 1000) for name in shown)])


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("part", [[], ["--from", "3ms", "--to", "0.2"], ["--phase", "a", "--phase", "b"]], ids=" ".join)
def test_duckdb_adds_the_rows_up_to_the_summary(traces, name, part):
    query = "select phase, count(*), sum(self_ns), max(duration_ns), sum(unfinished::int) from"
    rows = duckdb.sql(f"{query} '{export(name, *part)}' group by phase").fetchall()
    fields = ["name", "calls", "self_ns", "max_ns", "unfinished"]
    assert rows and sorted(rows) == sorted(tuple(map(phase.get, fields)) for phase in summary("t", *part)["phases"])


def test_values_become_typed_columns_and_text_stays_text():
    keys = "".join(f'DK{id:x}Y7NM"{name}"T""\n' for id, name in enumerate(["Depth", "ratio", "mixed", "@key"], 11))
    first = "KbY7V7\nKcY7V2\nKdY7Vffffffffffffffff\nKeYbV2b312c220a00L6\nE1\n"
    write_trace("t", f"1\n*1\n{first}KcYaV3fe0000000000000\nE2\n3\n*1\nKdYbV7800L2\nL2\n", ["=1+1", "b"], keys)
    table = duckdb.sql(f"from '{export('t.parquet')}'")
    assert table.columns[5:] == ["depth", "unfinished", "@key", "value.Depth", "mixed", "ratio"]
    assert table.fetchall() == [
        ("one", "b", 1000, 2000, 2000, 1, False, None, None, "x", 0.5),
        ("one", "=1+1", 1000, 2000, 0, 0, True, '+1,"\n', 7, "-1", 2.0),
    ]
    heading, _, row = csv.reader(export("t.csv").open(newline=""))
    assert (heading[7], row[1], row[7], row[9]) == ("'@key", "'=1+1", "'+1,\"\n", "-1")


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_streams(driver, format):
    driver("many_calls", 3_000_000)
    assert peak_kib("ppamltracer", "export", "t", "--format", format, "-o", os.devnull) < 80_000


@pytest.mark.parametrize("format", FORMATS)
def test_a_failed_export_leaves_the_old_file_and_a_closed_pipe_is_no_failure(driver, format):
    driver("recursion")
    Path("out").write_text("old")
    before, command = files(), ["ppamltracer", "export", "t", "--format", format]
    full = limited("-f 0 && trap '' XFSZ", *command, "-o", "out")
    assert "out: cannot write the export" in run(*full, code=1).stderr
    assert "a file of a trace" in run(*command, "-o", "t.1.events", code=1).stderr
    os.symlink("t.1.events", "link")
    assert "a file of a trace" in run(*command, "-o", "link", code=1).stderr
    os.remove("link")
    assert "no such folder" in run(*command, "-o", "missing/out", code=1).stderr
    assert files() == before and Path("out").read_text() == "old" and summary()["complete"]
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer).returncode == 0
    os.close(writer)


@pytest.mark.parametrize("command", [["export", "t", "-o", "t.csv"], ["merge", "t", "-o", "merged"]])
def test_an_interrupted_command_leaves_no_file_and_a_new_one_keeps_the_old_mode(command):
    write_trace("t", "1\n*1\n")
    Path("out").touch()
    Path("out").chmod(0o666)
    assert export("out", "--format", "csv").stat().st_mode & 0o777 == 0o666
    Path("t.1.events").unlink()
    os.mkfifo("t.1.events")
    before = files()
    with subprocess.Popen(["ppamltracer", *command]) as process, open("t.1.events", "w"):
        assert len(files()) == len(before) + 1
        process.terminate()
        process.wait()
    assert files() == before


def test_a_crossed_call_that_ends_where_a_part_starts_is_not_in_it():
    write_trace("t", "0\n*1\nE1\n5\n*1\nE2\na\n*1\nL1\nL2\nf\n*1\n")
    assert summary("t", "--from", "10us").calls == {}


@pytest.mark.parametrize("to", ["3us", "5us", "7us"])
def test_a_crossed_call_that_a_part_cuts_keeps_the_values_of_its_stop(to):
    events = "0\n*1\nE1\n1\n*1\nE2\nE3\n5\n*1\nK9Y7V1\nL1\n8\n*1\nK9Y7V2\nL2\n9\n*1\nK9Y7V3\nL3\n"
    write_trace("t", events, more='DK9Y7NM"n"T""\n')
    rows = run("ppamltracer", "export", "t", "--format", "csv", "--to", to).stdout.splitlines()[1:]
    assert sorted((row.split(",")[1], row.split(",")[-1]) for row in rows) == [("a", "1"), ("b", "2"), ("c", "3")]


def test_a_share_does_not_depend_on_the_phases_chosen():
    write_trace("t", "0\n*1\nE1\n*2\nE2\n64\n*1\nL1\n*2\nL2\n")
    assert "50.0%" in run("ppamltracer", "summary", "t", "--phase", "a").stdout


def test_a_part_is_cut_from_the_calls_that_reach_into_it():
    write_trace("t", "3e8\n*1\nE1\n3f2\n*1\nE2\n3fc\n*1\nL1\n406\n*1\nL2\nE3\n410\n*1\nL3\n")

    def figures(*part):
        return {row["name"]: (row["calls"], row["total_ns"], row["self_ns"]) for row in summary("t", *part)["phases"]}

    assert figures("--from", "5us", "--to", "0.025ms") == {"a": (1, 15_000, 5000), "b": (1, 15_000, 15_000)}
    assert figures("--from", "30us") == {"c": (1, 10_000, 10_000)}
    assert figures("--to", "20us") == {"a": (1, 20_000, 10_000), "b": (1, 10_000, 10_000)}
    assert figures("--phase", "a") == {"a": figures()["a"]}
    assert "the trace lasts 0.00004 s" in summary("t", "--from", "1h").warnings("empty_selection")
    assert 'no phase is named "z"; it has "a"' in run("ppamltracer", "summary", "t", "--phase", "z", code=1).stderr


def test_a_log_behind_standard_error_is_appended_to():
    write_trace("t", "1\n*1\nE1\n2\n*1\nL1\n")
    Path("log").write_text("earlier\n")
    run("sh", "-c", "ppamltracer export t --format folded -o /dev/stderr 2>>log")
    assert Path("log").read_text().startswith("earlier\na 1000\n")


@pytest.mark.parametrize("file", ["t.json", "t.pftrace"])
def test_perfetto_has_the_true_end_of_every_call_however_deep(file):
    depth = 1200
    events = [f"{tick:x}\n*1\n{'E1' if tick < depth else 'L1'}\n" for tick in range(2 * depth)]
    write_trace("t", "".join(events))
    queries = [
        "select json_group_array(dur / 1000) from slice",
        "select json_group_array(name) from thread where utid in (select utid from thread_track)",
    ]
    durations, threads = perfetto.query(export(file), queries)
    assert sorted(durations) == list(range(1, 2 * depth, 2))
    # The newest importer drops what lies over 512 deep on one thread, though the one here may not.
    assert len(threads) > depth / 512 and "one, from depth 250" in threads


def test_csv_keeps_a_formula_behind_blanks_as_text():
    names = [" =1+1", "\u00a0@SUM(1)", "\u3000\uff1d1", "  -1", " plain"]
    write_trace("t", "1\n*1\n" + "".join(f"E{id}\nL{id}\n" for id in range(1, 6)), names)
    assert [row[1] for row in csv.reader(export("t.csv").open(newline=""))][1:] == [
        *(f"'{it}" for it in names[:4]),
        " plain",
    ]
