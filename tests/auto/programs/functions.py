"""Functions of every kind, in a program that knows nothing of us."""

import asyncio
import contextlib
import dataclasses
import json
import time


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def numbers(n):
    for i in range(n):
        with contextlib.suppress(KeyError):
            yield i


def relay(n):
    yield from numbers(n)


def fail(depth):
    if depth == 0:
        raise ValueError
    fail(depth - 1)


def consume():
    for _ in relay(5):
        time.sleep(0.01)
    generator = numbers(3)
    next(generator)
    generator.throw(KeyError())
    list(generator)


async def task(n):
    for _ in range(n):
        await asyncio.sleep(0.01)
        fibonacci(3)


async def gather():
    await asyncio.gather(task(3), task(4))


@dataclasses.dataclass
class Point:
    x: int

    @property
    def size(self):
        return self.x

    @size.setter
    def size(self, x):
        self.x = x


def main():
    fibonacci(12)
    consume()
    for _ in range(3):
        with contextlib.suppress(ValueError):
            fail(4)
    asyncio.run(gather())
    point = Point(1)
    point.size = point.size + point.size
    print(json.dumps(sorted(range(5), key=lambda x: -x)))


main()
