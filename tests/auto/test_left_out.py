"""The hooks of calls that are left out."""

import re
import sys
from pathlib import Path

import pytest
from compiled import auto, build_text
from support import compile_c, pkg_config, run, summary, whole

HEADER = "static inline long next(long value) { return value + 1; }\n"
SOURCE = """#include "next.h"
static volatile long sink;
__attribute__((noinline)) void count_up(void) {
    long value = 0;
    for (long call = 0; call < 20000000; call++) value = next(value);
    sink = value;
}
__attribute__((noinline)) void add_up(void) { for (long step = 0; step < 2000000; step++) sink += step; }
int main(void) { count_up(), add_up(); }
"""


def hooks_ns():
    """As the trace has them."""
    text = Path("t.1.events").read_text()
    return 1000 * sum(int(ticks, 16) for ticks in re.findall(r'ppaml hooks \w+ (\w+)"', text))


def test_the_hooks_of_compiled_calls_are_taken_off_their_caller_alone():
    Path("next.h").write_text(HEADER)
    auto(build_text("model.c", SOURCE), options=["--functions=!next"])
    profile = whole()
    caller, other = profile.phase("count_up"), profile.phase("add_up")
    assert "next" not in profile.calls and "left out" in profile.warnings("overhead")
    # The caller does nothing else, so its own CPU time is the truth, within the error that the summary gives.
    assert hooks_ns() == pytest.approx(caller["self_cpu_ns"], rel=0.5)
    assert caller["net_self_ns"] <= max(caller["self_ns"] - hooks_ns(), 0)
    assert profile["phases"][0]["name"] == "main" and profile.phase("main")["net_total_ns"] >= other["net_total_ns"]
    assert other["net_self_range_ns"][0] > 0.9 * other["self_cpu_ns"]


@pytest.mark.parametrize(("compiler", "variable"), [("cc", "instrument_gcc"), ("clang", "instrument_clang")])
def test_the_flags_of_pkg_config_keep_hooks_out_of_headers(compiler, variable):
    Path("next.h").write_text(HEADER)
    Path("model.c").write_text(SOURCE)
    compile_c("model", *pkg_config(f"--variable={variable}"), "model.c", compiler=compiler, with_library=False)
    auto("./model")
    assert whole().calls == {"main": 1, "count_up": 1, "add_up": 1} and hooks_ns() == 0


@pytest.mark.parametrize("call", ["abs(step)", "colorsys.rgb_to_yiq(0, 0, 0)"])
def test_the_profile_functions_cost_is_taken_off_the_caller_of_a_built_in_or_a_library(call):
    source = f"import colorsys\ndef loop():\n    for step in range(500_000):\n        {call}\nloop()\n"
    Path("model.py").write_text(source)
    run("ppamltracer", "run", "--functions", "--", sys.executable, "model.py")
    loop = summary().phase("model.loop")
    if sys.version_info < (3, 12):
        assert hooks_ns() > 0.1 * loop["self_cpu_ns"] and loop["net_self_ns"] <= max(
            loop["self_ns"] - 0.99 * hooks_ns(), 0
        )
    else:
        assert hooks_ns() == 0
