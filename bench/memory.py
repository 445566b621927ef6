"""What watching memory costs a run."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator

from rows import Figures, Row, at_most, clean_environment

SECONDS = 10
#: It prints how long `run`'s threads ran while it waited, with 200 MB in itself and in each of its children.
PROGRAM = """
import glob, os, sys, time

def ran_ns():
    return sum(int(open(file).read().split()[0]) for file in glob.glob(f"/proc/{os.getppid()}/task/*/schedstat"))

memory = b"1" * 200_000_000
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        time.sleep(1 + float(sys.argv[2]))
        os._exit(0)
# A job takes its shape at its start, and `run` looks more closely then.
time.sleep(1)
before = ran_ns()
time.sleep(float(sys.argv[2]))
print(ran_ns() - before)
"""


def watching_percent(children: int) -> float:
    """Of one core. The program loses that only if it keeps every core busy."""
    command = ["ppamltracer", "run", "--quiet", "--", sys.executable, "-c", PROGRAM, str(children), str(SECONDS)]
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, check=True).stdout
    return 100 * int(printed) / (SECONDS * 1e9)


def rows(_built: str, _rounds: int) -> Iterator[Row]:
    yield at_most("`run`'s share of a core, watching one process", Figures(), watching_percent(0), 0.5, "%")
    yield at_most("The same for five processes that share pages", Figures(), watching_percent(4), 0.5, "%")
