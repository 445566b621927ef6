"""Nothing is lost: neither events from files that were copied or padded, nor the user's own files."""

import shutil
import zlib
from pathlib import Path

import pytest
from support import KILLED, THREE_FILES, checked, compile_c, files, run, summary, whole, write_trace

NULS = bytes(20_000_000)


def contents():
    return {name: Path(name).read_bytes() for name in files() if Path(name).is_file()}


def pad(name, nuls=NULS):
    with open(name, "ab") as file:
        file.write(nuls)


def test_a_side_file_that_rsync_did_not_copy_again_hides_no_call(driver):
    copy = ["rsync", "-a", "./", "../copy/"]
    with driver.paused("pause_twice", 100_000, 900_000) as process:
        run(*copy)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "ready\n"
        process.kill()
    stale = Path("../copy/t.1.side").read_bytes()
    run(*copy)
    # On some filesystems the kernel has since changed its time.
    Path("../copy/t.1.side").write_bytes(stale)
    events = Path("../copy/t.1.events").read_bytes()
    for _ in range(2):
        result = summary("../copy")
        assert 900_000 < result.calls["a"] == events.count(b"E1\n") and "t.1.side is older" in result.warnings(
            "damaged"
        )
        run("ppamltracer", "recover", "../copy")
    assert Path("../copy/t.1.events").read_bytes().startswith(events)
    checked("../copy/t")


def test_a_stale_side_file_of_recorded_calls_hides_none_either(driver):
    with driver.paused("record_around_a_pause", 10, 1000):
        shutil.copytree(".", "../copy")
    shutil.copy("t.2.events", "../copy")
    for _ in range(2):
        assert summary("../copy").calls == {"a": 1010} and "t.2.side is older" in summary("../copy").warnings("damaged")
        run("ppamltracer", "recover", "../copy")


@pytest.mark.parametrize("name", THREE_FILES)
@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("nuls", [100, 70_000, len(NULS)])
def test_nuls_after_the_last_record_cost_no_call_and_are_mended(driver, name, is_killed, nuls):
    with driver.paused("pause_midway", 50_000) as process:
        if is_killed:
            process.kill()
    phases = summary()["phases"]
    pad(name, NULS[:nuls])
    result = summary()
    assert result["phases"] == phases and not result["complete"]
    assert name in result.warnings("damaged") or (is_killed and name == "t.0.def")
    run("ppamltracer", "recover", "t")
    assert checked()["phases"] == phases and not any(b"\0" in data for data in contents().values())
    assert name != "t.1.events" or not summary().warnings("damaged")


@pytest.mark.parametrize("after", ["", "\n3\n*1\nE2\nL2\n"])
def test_nuls_in_place_of_records_are_owned_up_to(after):
    write_trace("t", "1\n*1\nE1\n2\n*1\nL1\nCNT1V4" + "\0" * len(NULS) + after)
    result = summary()
    assert result.calls == ({"a": 1, "b": 1} if after else {"a": 1}) and result["counters"] == []
    assert "t.1.events" in result.warnings("damaged")


@pytest.fixture(params=["trace", "merge"])
def write_model(request, driver):
    """Writes the trace `model`, and returns the error if it cannot."""
    driver("many_calls", 3, trace_base="../input")
    if request.param == "merge":
        return lambda: run("ppamltracer", "merge", "../input", "-o", "model", code=None).stderr
    return lambda: run(driver.path, "many_calls", 3, trace_base="model", code=None).stderr


@pytest.mark.parametrize("name", ["model.otf", "model.0.def", "model.1.events"])
@pytest.mark.parametrize(
    "text", ["EXPORTS\n  main\n", "# notes\n", "42\n", "\0" * 8192 + "x"], ids=lambda text: text[:4].strip("\0")
)
def test_a_users_file_with_a_name_that_we_need_gives_an_error(write_model, name, text):
    Path(name).write_text(text)
    assert f"{name}: it is not a trace" in write_model()
    assert contents() == {name: text.encode()}


@pytest.mark.parametrize("name", ["model.1.side", "model.1.alive"])
def test_so_does_one_with_the_name_of_a_passing_file(driver, name):
    Path(name).write_text("mine\n")
    assert f"{name}: it is not a trace" in run(driver.path, "many_calls", 3, trace_base="model", code=99).stderr
    assert contents() == {name: b"mine\n"}


@pytest.mark.parametrize(
    "data", [b"12\n34\n", b"1798276800\n", zlib.compress(b"mine")], ids=["numbers", "a date", "zlib"]
)
def test_a_users_files_with_the_names_of_companions_stay(write_model, data):
    mine = [
        f"model.{end}" for end in ["1.stats", "0.marker", "1.def", "1.snaps.z", "0.def.z", "1.events.z", "9.events"]
    ]
    for name in mine:
        Path(name).write_bytes(data)
    for _ in range(2):
        assert write_model() == "" and summary("model").calls == {"a": 3}
    assert contents().items() >= dict.fromkeys(mine, data).items()


def test_a_file_that_has_taken_the_name_of_a_closed_traces_side_file_stays(driver):
    driver("many_calls", 3)
    Path("t.1.side").write_text("mine")
    assert "t.1.side: it is not a trace" in run(driver.path, "many_calls", 3, code=99).stderr
    assert Path("t.1.side").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments",
    [
        "cache --run --save w -- ./w",
        "cache --run --save link -- ./w",
        "cache --run --save w.c --source w.c -- ./w",
        "cache --run --save w.c -- ./w",
        "cache --run --save p -- ./w p",
        "cache --run -o s.html -- ./w s.html",
        "cache p --source s.html -o ./s.html",
        "cache p -o s.html",
        "cache p.html -o p.html",
        "annotate s s.html -o s.html",
        "annotate s -o s.html",
        "report s",
        "run --summary w -- ./w",
        "run --summary w.c -- ./w --model=w.c",
        "run --summary s.1.events -- ./w",
        "bench -o s.html ./w<s.html ./w",
    ],
)
def test_no_command_writes_over_an_input(arguments):
    Path("w.c").write_text("int main(void) { return 0; }\n")
    compile_c("w", "w.c", with_library=False)
    Path("link").symlink_to("w")
    Path("s.html").write_text("<!doctype html>\n<script>step()</script>\n")
    for name in ["p", "p.html"]:
        Path(name).write_text("events: Ir\nfl=s.html\nfn=f\n2 10\n")
    write_trace("s", "1\n*1\nE4\nL4\n", more='DSF1NM"s.html"\nDS1F1LN2\nDF4G0NM"d"X1\n')
    before = contents()
    message = run("ppamltracer", *arguments.split(), code=1).stderr
    assert contents() == before and ("would replace" in message or "a file of a trace" in message)


@pytest.mark.parametrize("base", ["out/", "out/.", "out/deeper/..", "out/.otf", "."])
def test_a_base_that_is_a_folder_means_trace_inside_it(driver, base):
    Path("out/deeper").mkdir(parents=True)
    folder = Path("." if base == "." else "out")
    driver("many_calls", 7, trace_base="../input")
    for calls, command in [
        (3, [driver.path, "many_calls", 3]),
        (5, ["ppamltracer", "run", "-o", base, driver.path, "many_calls", 5]),
        (7, ["ppamltracer", "merge", "../input", "-o", base]),
    ]:
        run(*command, trace_base=base)
        assert whole(folder / "trace").calls == summary(base.removesuffix(".otf")).calls == {"a": calls}
        assert set(Path("..").rglob("*.otf")) == {Path("../input.otf"), "../scratch" / folder / "trace.otf"}


def test_a_hidden_trace_of_an_earlier_release_still_opens():
    Path("out").mkdir()
    write_trace("out/", "1\n*1\nE1\nL1\n")
    assert summary("out/").calls == {"a": 1}
    write_trace("out/trace", "1\n*1\nE2\nL2\n")
    assert (summary("out/").calls, summary("out/.otf").calls) == ({"b": 1}, {"a": 1})


def test_a_lock_that_fails_for_no_known_reason_leaves_no_file(driver, shim):
    done = run(driver.path, "many_calls", 1, code=99, LD_PRELOAD=shim, FAULT="no locks", ERRNO=5)
    assert "t.0.def: Input/output error" in done.stderr and files() == []


def test_a_trace_that_was_killed_in_its_first_write_is_replaced(driver, shim):
    driver("record_until_killed", code=KILLED, LD_PRELOAD=shim, FAULT="kill", WRITE=1, PERCENT=1)
    driver("many_calls", 1)
    assert whole().calls == {"a": 1} and files() == THREE_FILES
