"""Prints the nanoseconds for each call of a small function. What a profiler does after the loop is not counted."""

import time

CALLS = 400_000


def step(i: int) -> int:
    return i


def main() -> None:
    began = time.perf_counter_ns()
    for i in range(CALLS):
        step(i)
    print((time.perf_counter_ns() - began) / CALLS, flush=True)


main()
