"""`--sort`, `--top`, and names that do not fit."""

import re

import pytest
from support import on_a_terminal, run, summary, write_trace

NAMES = [f"model.{'layer.' * 15}log_density_{number}" for number in range(40)]


@pytest.fixture(autouse=True)
def trace(scratch):
    """Phase N is called N + 1 times, and holds the next one in its last call. Its self time is 100 - N."""
    now, events = 0, "0\n*1\n"
    for number in range(40):
        now += 100 - number
        events += f"E{number + 1:x}\nL\n" * number + f"E{number + 1:x}\n{now * 1000:x}\n*1\n"
    write_trace("t", events + "L\n" * 40, NAMES)


def numbers(text):
    return [int(number) for number in re.findall(r"y_(\d+) ", text)]


def test_a_pipe_gets_every_name_whole():
    shown = run("ppamltracer", "summary", "t").stdout
    assert all(f"\n{name} " in shown for name in NAMES) and "more phase" not in shown


@pytest.mark.parametrize("view", [[], ["--tree"]], ids=str)
def test_a_terminal_gets_thirty_rows_and_a_line_for_the_rest(view):
    shown = on_a_terminal("ppamltracer", "summary", "t", *view, NO_COLOR="1")
    table = shown.split("warning")[0]
    assert numbers(table) == list(range(30)) and max(map(len, table.splitlines())) <= 100
    assert re.search(r"and 10 more \w+, with 355 calls and 655 ms of self time", shown)
    assert (
        len(numbers(on_a_terminal("ppamltracer", "summary", "t", "--top", "0", NO_COLOR="1").split("warning")[0])) == 40
    )


@pytest.mark.parametrize(
    ("order", "first"), [("total", [0, 1]), ("calls", [39, 38]), ("self", [0, 1]), ("name", [0, 1])]
)
@pytest.mark.parametrize("view", [[], ["--by", "lane"]], ids=str)
def test_sort_and_top_choose_the_rows(order, first, view):
    options = ["--sort", order, "--top", "2", *view]
    assert numbers(run("ppamltracer", "summary", "t", *options).stdout) == first
    assert list(summary("t", *options).calls) == [NAMES[number] for number in first]


def test_shares_are_still_of_the_whole_run():
    def share(*options):
        return re.search(r"y_39 .* (\S+%)", run("ppamltracer", "summary", "t", *options).stdout)[1]

    assert share("--sort", "calls", "--top", "1") == share() == "1.9%"
