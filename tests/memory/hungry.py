"""As hungry.c. It can also run out of memory, take it in a task, or keep some from each of several fits."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import ppamltracer

MB = 1_000_000
scenario = sys.argv[1]


def print_peak():
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0], flush=True)


def take():
    memory = b"1" * (800 * MB)
    time.sleep(0.05)
    if scenario == "kill":
        print_peak()
        os.kill(os.getpid(), signal.SIGKILL)
    if scenario == "error":
        print_peak()
        memory *= 10


async def in_tasks(planted, other):
    async def hungry():
        with planted.running():
            await asyncio.sleep(0.01)
            take()

    async def bystander():
        with other.running():
            await asyncio.sleep(0.1)

    await asyncio.gather(hungry(), *(bystander() for _ in range(8)))


def fits(tracer, keeps):
    kept = []
    for _ in range(6):
        with tracer.begin_fit("walk") as fit:
            fit.add_chains(1, draws=1)[0].advance()
        kept = [*kept[: 9 * keeps], b"1" * (80 * MB)]


with ppamltracer.Tracer() as tracer:
    outer, planted, after = map(tracer.create_phase, ["outer", "planted", "after"])
    with contextlib.suppress(MemoryError), after.running():
        bytearray(10**15 if scenario == "error" else 0)
    if scenario == "tasks":
        with outer.running():
            asyncio.run(in_tasks(planted, after))
    elif scenario == "child":
        subprocess.run(["dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1", "status=none"], check=True)
        with planted.running():
            print_peak()
            time.sleep(1)
            os.kill(os.getpid(), signal.SIGKILL)
    elif scenario == "full":
        heap = None
        with contextlib.suppress(MemoryError), planted.running():
            while True:
                heap = [heap, bytes(200)]
        heap = None
    elif scenario in ("leaking fits", "tidy fits"):
        fits(tracer, scenario == "leaking fits")
    else:
        with outer.running():
            with planted.running():
                take()
            with after.running():
                b"1" * (400 * MB)
    print_peak()
