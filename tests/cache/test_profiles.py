"""Reading profiles: against Valgrind's own scripts, and in the forms that other programs write."""

import collections
import gzip
import os
import re
from pathlib import Path

import pytest
from reports import MATRIX, cache
from support import compile_c, run

GEOMETRY = ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=262144,8,64"]


def profile(tool, name, *options, program=("./matrix",)):
    run("valgrind", f"--tool={tool}", f"--{tool}-out-file={name}", *GEOMETRY, *options, *program)
    return name


def annotated(script, name, events):
    """The script's totals, its costs by file and function, and those of each line of the example."""
    options = ["--show-percs=no", f"--show={','.join(events)}", "--context=1000", "--auto=no"]
    options.append("--threshold=0" if script == "cg_annotate" else "--threshold=100")
    text = run(script, *options, name, MATRIX).stdout
    summary, source = text.split("-- User-annotated source")[:2]
    row = re.compile(rf"^ *((?:(?:[\d,]+|\.) +){{{len(events)}}})(.*)$", re.M)

    def rows(text):
        for figures, rest in row.findall(text):
            yield (
                rest,
                collections.Counter(dict(zip(events, (int(re.sub(r"\D", "", n) or 0) for n in figures.split())))),
            )

    (_, totals), *function_rows = rows(summary)
    functions = collections.defaultdict(collections.Counter)
    for label, costs in function_rows:
        file, name = re.sub(r" \[[^ ]*\]$", "", label).split(":", 1)
        functions[os.path.normpath(file), name] += costs
    lines = [costs for text, costs in rows(source) if not text.startswith(("=> ", "events annotated", "<counts"))]
    return totals, functions, lines


@pytest.mark.parametrize(
    ("tool", "script", "options"),
    [
        ("cachegrind", "cg_annotate", ["--branch-sim=yes"]),
        ("callgrind", "callgrind_annotate", []),
        ("callgrind", "callgrind_annotate", ["--dump-instr=yes", "--collect-jumps=yes"]),
        ("callgrind", "callgrind_annotate", ["--compress-strings=no", "--compress-pos=no", "--separate-callers=2"]),
    ],
    ids=["cachegrind", "callgrind", "instructions and jumps", "plain, by caller"],
)
def test_totals_functions_and_lines_equal_those_of_valgrinds_scripts(tool, script, options):
    compile_c("matrix", MATRIX)
    ours = cache(profile(tool, "profile", *options))
    totals, functions, lines = annotated(script, "profile", list(ours["totals"]))
    our_functions = collections.defaultdict(collections.Counter)
    for function in ours["functions"]:
        our_functions[function["file"], function["name"]] += function["costs"]
        for part in function["inlined"]:
            our_functions[function["file"], function["name"]] -= part["costs"]
            our_functions[part["file"], function["name"]] += part["costs"]
    assert {key: costs for key, costs in our_functions.items() if costs} == {k: v for k, v in functions.items() if v}
    assert len(functions) > 300 and sum(functions.values(), collections.Counter()) == collections.Counter(
        ours["totals"]
    )
    # Callgrind's summary line, which its script prints, is a few instructions off the sum of its costs.
    assert ours["totals"] == pytest.approx(totals, rel=0, abs=0 if tool == "cachegrind" else 200)
    our_lines = {row["line"]: row["costs"] for row in ours["lines"] if row["file"] == str(MATRIX)}
    assert len(lines) == len(MATRIX.read_text().splitlines()) and len(our_lines) > 15
    assert [collections.Counter(our_lines.get(number, {})) for number in range(1, len(lines) + 1)] == lines


@pytest.mark.parametrize("options", ["", "--dump-bbs=yes --separate-callers=2"])
def test_unmangled_names_give_the_same_totals_although_callgrind_forgets_some(options):
    plain = cache(profile("callgrind", "p", program=["ls", "/"]))
    unmangled = cache(profile("callgrind", "p", "--mangle-names=no", *options.split(), program=["ls", "/"]))
    assert unmangled["totals"]["Ir"] == plain["totals"]["Ir"] and "--mangle-names=no" in unmangled["warnings"][0]


# What each program wrote, with its paths shortened. The totals are sums of the own costs' column, made with awk.
WRITERS = {
    "xdebug": ("Time_(10ns)", 72597),
    "yappi": ("Ticks", 11367),
    "pyprof2calltree": ("ns", 900779),
    "pprofile": ("hits", 3949),
    "ruby-prof": ("wall_time", 2014),
    "go-pprof": ("cpu(ms)", 190),
    "gperftools": ("Hits", 31),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_other_programs_profiles_are_ordinary_ones(writer):
    path, (event, total) = Path(__file__).with_name("writers") / writer, WRITERS[writer]
    assert cache(path)["totals"][event] == total
    done = run("ppamltracer", "cache", path)
    assert "100.0%" in done.stdout and done.stderr == ""


def test_freed_memory_does_not_make_a_profile_a_difference_and_a_killed_script_is_named():
    Path("p").write_text("creator: xdebug 2.9\nevents: Time Memory\nfl=(1) a\nfn=(1) f\n3 70 90\nfn=(2) g\n5 30 -40\n")
    done = run("ppamltracer", "cache", "p")
    assert re.search(r"f \(a\) +70 +70.0%", done.stdout) and "did not run to its end" in done.stderr


@pytest.mark.parametrize("jump", ["jump=3 7", "jcnd=1/3 7", "jump=3 7\n1", "jump=3 7\nfn=g"])
def test_the_line_after_a_jump_counts_if_it_has_costs(jump):
    Path("p").write_text(f"events: Ir\nfl=a\nfn=f\n1 10\n{jump}\n2 20\n3 5\njump=1 1\n")
    assert cache("p")["totals"] == {"Ir": 35}


def test_profiles_may_follow_the_sources():
    for name in ["a.c", "b.yaml"]:
        Path(name).write_text("name: mine\n  - x\nevents: none\n")
    Path("p").write_text("events: Ir\nfl=a.c\nfn=f\n1 10\nfl=b.yaml\n1 1\n")
    assert cache("p", "--source", "a.c", "b.yaml", "p")["totals"] == {"Ir": 22}
    assert run("ppamltracer", "cache", "--source", "a.c", "b.yaml", "p").stdout.count("name: mine") == 2
    assert "cannot read q" in run("ppamltracer", "cache", "--source", "a.c", "q", code=1).stderr
    run("ppamltracer", "cache", "--source", "a.c", code=2)


def test_parts_threads_and_profiles_add_up():
    compile_c("matrix", MATRIX)
    program = ["./matrix", 200, "threads"]
    whole = profile("cachegrind", "whole", program=program)
    parts = profile("callgrind", "parts", "--combine-dumps=yes", "--dump-every-bb=9000", program=program)
    profile("callgrind", "thread", "--separate-threads=yes", program=program)
    threads = sorted(Path().glob("thread*"))

    def reads(*files):
        return sum(row["costs"]["Dr"] for row in cache(*files)["functions"] if row["name"] == "read_cells")

    assert Path(parts).read_text().count("\npart:") > 1 and len(threads) == 3
    assert reads(whole) == reads(parts) == reads(*threads) == 6600 and reads(whole, parts, *threads) == 3 * 6600
    assert "NAME-01" in run("ppamltracer", "cache", "thread", code=1).stderr


def test_relative_positions_in_parts_equal_absolute_ones():
    compile_c("sizes", MATRIX.parents[2] / "tests/cache/sizes.c", with_library=False)
    options = [
        "--combine-dumps=yes",
        "--dump-before=malloc",
        "--dump-before=strlen",
        "--dump-after=strcmp",
        "--collect-jumps=yes",
    ]
    relative, absolute = (
        cache(profile("callgrind", "p", *options, f"--compress-pos={choice}", program=["./sizes"]))["lines"]
        for choice in ["yes", "no"]
    )
    assert [(row["line"], row["costs"]["Ir"]) for row in relative] == [
        (row["line"], row["costs"]["Ir"]) for row in absolute
    ]


CALLGRIND = """\
# callgrind format
creator: callgrind-3.5.0
cmd: ./a
desc: L2 cache: 64 B
positions: instr line
events: Ir Dr Dw D1mr D1mw D2mr D2mw

ob=(0) /nowhere/a
fl=(1) ./src/../a.c
fn=(1) (below main)
0x10 2 5 4 . 1
fi=(2) .//b.h
+2 +8 1 9000000000000000000
cfi=(3) c.c
cfn=(2) g
calls=1 0x99 -3
* +1 1000 1000
jcnd=1/2 +5 *
* *
fe=(1)
+1 -7 1 0 2 0 1
fl=(3)
fn=(2)
0x99 0 3 1
totals: 10 9000000000000000005 2 1 1
"""


def test_the_details_of_the_format():
    Path("p").write_text(CALLGRIND)
    report = cache("p", "p", "p")
    assert report["totals"] == dict(Ir=30, Dr=27 * 10**18 + 15, Dw=6, D1mr=3, D1mw=3, DLmr=0, DLmw=0)
    assert [(row["file"], row["line"], row["costs"]["Ir"]) for row in report["lines"]] == [
        ("a.c", 2, 15),
        ("a.c", 3, 3),
        ("b.h", 10, 3),
        ("c.c", 0, 9),
    ]
    functions = [(row["name"], row["file"], row["line"], row["costs"]["Ir"]) for row in report["functions"]]
    assert functions == [("(below main)", "a.c", 2, 21), ("g", "c.c", None, 9)]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b" \n\n"),
        gzip.compress,
    ],
    ids=["CRLF", "BOM", "no last newline", "spaces and blank lines", "gzip"],
)
def test_a_profile_as_users_save_it_reads_like_a_clean_one(save):
    Path("clean").write_text(CALLGRIND)
    Path("saved").write_bytes(save(CALLGRIND.encode()))
    assert cache("saved") == cache("clean")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CALLGRIND.replace("0x10 2 5", "0x10 2 5x"), 'line 11: "5x" is not a count'),
        (
            CALLGRIND.replace("0x10 2 5", "0x10 2 6"),
            "line 25: the totals line gives 10 Ir, but the lines above add up to 11",
        ),
        (CALLGRIND.replace("fe=(1)", "fe=(9)"), "line 20: no name has been given to (9)"),
        (CALLGRIND.replace("+1 -7", "+1 -70"), "line 21"),
        (CALLGRIND.replace("* +1 1000 1000\n", ""), "line 17: the call above lacks its line of costs"),
        (CALLGRIND[: CALLGRIND.index("totals")], "line 24: the profile is cut short"),
        ("cmd: a\nevents: Ir\nfl=a\nfn=f\n1 2\n", "line 5: the profile is cut short"),
        ("cmd: a\nevents: Ir\nfl=a\nfn=f\n1 2\nsummary: 3\n", "line 6: the summary line gives 3 Ir"),
        ("events: Ir\n1 2 3\n", "line 2: there are more counts than the 1 events"),
        ("events: Ir\n1 99999999999999999999\n", "line 2"),
        ("events: Ir\n1 2\nevents: Dr\n", "line 3: its events (Dr) differ from those before (Ir)"),
        ("events: " + " ".join(f"e{i}" for i in range(65)), "line 1: a profile has 1 to 64 events"),
        ("events: Ir\nfn=" + "f" * (16 << 20), "longer than 16 MiB"),
        ("<<<<<<< HEAD\nevents: Ir\n", 'line 1: "<<<<<<< HEAD" is not a line of a profile'),
        ("int main(void) {}\n", "not a Cachegrind or Callgrind profile"),
        ("", "it is empty"),
    ],
    ids=lambda value: value[:30],
)
def test_a_damaged_profile_is_refused_with_its_line(text, words):
    Path("my.profile").write_text(text)
    done = run("ppamltracer", "cache", "my.profile", code=1)
    assert done.stdout == "" and "my.profile" in done.stderr and words in done.stderr


@pytest.mark.parametrize("event", ["Ir", "Time_(10ns)"])
def test_a_profile_without_cache_events_says_how_to_get_them(event):
    Path("p").write_text(
        f"creator: xdebug 3\nevents: {event}\nfl=(1) a\nfn=(1) f\n3 7000\ncalls=1 0 0\n3 9\nsummary: 1\n"
    )
    text = run("ppamltracer", "cache", "p").stdout
    assert (
        "--cache-sim=yes" in text and re.search(r"f \(a\) +7,000 +100.0% +100.0%\n", text) and "miss rate" not in text
    )
    assert cache("p")["totals"] == {event: 7000}


def test_a_function_starts_in_its_own_file_and_its_page_spares_the_profile():
    text = "creator: callgrind-3\nevents: Ir\nfl=a.c\nfn=f\nfi=b.h\n1 1\nfn=g\n2 5\ntotals: 6\n"
    Path("p").write_text(text)
    assert [(row["file"], row["line"]) for row in cache("p")["lines"]] == [("a.c", 2), ("b.h", 1)]
    assert "would replace" in run("ppamltracer", "cache", "p", "-o", "./p", code=1).stderr
    assert Path("p").read_text() == text


def test_functions_are_sorted_and_small_ones_folded():
    small = "".join(f"fn=s{i}\n1 0 5\n" for i in range(3))
    Path("p").write_text(f"events: Ir Dr Dw D1mr D1mw\nfl=a\nfn=f\n1 9 90000 0 10\nfn=g\n1 1 9985 0 30\n{small}")

    def table(*options):
        text = run("ppamltracer", "cache", "p", *options).stdout
        assert "NaN" not in text and re.search(r"\ntotal +0 +- +0 +- +-\n", text)
        return [re.split(" {2,}", line) for line in text.split("\nfunction")[1].split("\n\n")[0].splitlines()[1:]]

    assert table() == [
        ["g (a)", "9,985", "10.0%", "10.0%", "30", "75.0%", "75.0%", "0.30%"],
        ["f (a)", "90,000", "90.0%", "100.0%", "10", "25.0%", "100.0%", "0.01%"],
        ["3 more, each under 0.01%", "15", "0.01%", "100.0%", "0", "0.0%", "100.0%", "0.0%"],
    ]
    assert [row[0][0] for row in table("--sort", "references", "--threshold", "0")] == list("fgsss")
    assert table("--sort", "instructions")[0][-2] == "9"
    assert "the profile has misses, references, Ir" in run("ppamltracer", "cache", "p", "--sort", "x", code=1).stderr


def test_a_difference_ignores_build_folders_and_hashes():
    def write(name, folder, hash, reads, events="Dr Dw D1mr D1mw"):
        functions = [
            ("a/walk.rs", f"walk::h{hash * 16}"),
            ("b/walk.rs", "walk"),
            ("m.rs", f"m[{hash * 16}]::f.llvm.{hash * 9}"),
        ]
        costs = [f"{count} 0 0 0" if events[1] == "r" else f"0 {count} 0 0" for count in reads]
        body = "".join(
            f"fl={folder}/{file}\nfn={name}\n{hash} {cost}\n" for (file, name), cost in zip(functions, costs)
        )
        Path(name).write_text(f"events: {events}\n{body}")

    write("old", "/home/one/src", "1", [100, 200, 300])
    write("new", "/build/two", "2", [40, 200, 305], events="Dw Dr D1mr D1mw")
    report = cache("--diff", "old", "new")
    assert [(row["file"], row["name"], row["before"]["Dr"], row["costs"]["Dr"]) for row in report["functions"]] == [
        ("/build/two/a/walk.rs", "walk", 100, -60),
        ("/build/two/m.rs", "m::f", 300, 5),
    ]
    assert re.search(r"references +600 +545 +-55 +-9.2%", run("ppamltracer", "cache", "--diff", "old", "new").stdout)
    run("ppamltracer", "cache", "--diff", "old", code=2)


@pytest.mark.parametrize(
    "loader", ["ob=/lib64/ld-linux-x86-64.so.2\nfl=strcmp.S\nfn=strcmp", "fl=elf/dl-lookup.c\nfn=check"]
)
def test_a_difference_follows_lines_that_moved_and_folds_the_loader(loader):
    def write(name, shift, misses, in_loader):
        own = f"fl=a.c\nfn=f\n3 10 0 0 0\nfn=g\n{10 + shift} 5 0 0 0\n{12 + shift} 900 0 {misses} 0\n"
        Path(name).write_text(
            f"events: Dr Dw D1mr D1mw\n{own}{loader}\n7 500 0 {in_loader} 0\nfn=_dl_start\n9 1 0 0 0\n"
        )

    write("old", 0, 100, 100)
    write("new", 4, 103, 400)
    report = cache("--diff", "old", "new")
    assert [(it["line"], it["before"]["D1mr"], it["costs"]["D1mr"]) for it in report["lines"]] == [(16, 100, 3)]
    assert [function["name"] for function in report["functions"]] == ["(the dynamic loader)", "g"]
    assert cache("--diff", "old", "new", "--loader")["functions"][0]["name"] in ["strcmp", "check"]
    assert "The gate passed" in run("ppamltracer", "cache", "--diff", "old", "new", "--fail-above", "2").stdout
    failed = run("ppamltracer", "cache", "--diff", "old", "new", "--fail-above", "1", code=3)
    assert "the whole program has 1.50% more misses" in failed.stderr and re.search(r"a.c:16 +0 +\+3 ", failed.stdout)


@pytest.mark.parametrize(
    ("phase", "misses", "failed"), [("quiet", 99, []), ("quiet", 100, ["quiet"]), ("new", 100, [])]
)
def test_the_gate_passes_a_new_phase_and_a_few_first_misses(phase, misses, failed):
    def write(name, *phases):
        part = "part: 1\ndesc: Trigger: Client Request: {}\nevents: Dr Dw D1mr D1mw\nfl=a.c\nfn=f\n1 9000 0 {} 0\n"
        Path(name).write_text("".join(part.format(*costs) for costs in phases))

    write("old", ("main", 1000), ("quiet", 0))
    write("new", ("main", 1000 - misses), (phase, misses))
    gate = cache("--diff", "old", "new", "--fail-above", "1", code=3 if failed else 0)["gate"]
    assert [failure["phase"] for failure in gate["failures"]] == failed
