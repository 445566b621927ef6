"""Reads the text of a program that XLA has compiled."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*)")
_CALLEES = re.compile(r"(?:calls|body|condition|to_apply|\w+_computations?)=(\{[^}]*\}|%?[\w.-]+)")
#: They only name, or look at, what other instructions have computed.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "broadcast", "reshape", "iota"}


class Instruction(NamedTuple):
    name: str
    opcode: str
    #: How many numbers its result has.
    size: int
    operands: list[str]
    #: The computations that it runs.
    callees: list[str]
    #: The scopes and the operation of JAX's that it comes from.
    label: str


class Program:
    def __init__(self, text: str) -> None:
        self.instructions: dict[str, Instruction] = {}
        self._computations: dict[str, list[Instruction]] = {}
        current: list[Instruction] = []
        for line in text.splitlines():
            if found := _INSTRUCTION.match(line):
                current.append(instruction := _instruction(*found.groups()))
                self.instructions[instruction.name] = instruction
            elif found := _COMPUTATION.match(line):
                current = self._computations[found[1]] = []

    def within(self, outer: Instruction) -> Iterator[Instruction]:
        """All that it runs, at any depth."""
        for callee in outer.callees:
            for instruction in self._computations.get(callee, ()):
                yield instruction
                yield from self.within(instruction)

    def workers(self, outer: Instruction) -> list[Instruction]:
        """The instructions that do its work, which may be only itself."""
        return [it for it in [outer, *self.within(outer)] if not it.callees and it.opcode not in _FREE] or [outer]

    def steps(self, instruction: Instruction) -> int:
        """Roughly how many numbers it works on."""
        is_reducing = instruction.opcode in ("reduce", "reduce-window", "dot")
        operands = [self.instructions[name].size for name in instruction.operands if name in self.instructions]
        if instruction.opcode in ("dynamic-update-slice", "scatter"):
            return max(operands[1:], default=1)
        return max([instruction.size, *operands]) if is_reducing else instruction.size


def _instruction(name: str, shape: str, opcode: str, rest: str) -> Instruction:
    dimensions = re.search(r"\[([\d,]*)\]", shape)
    size = math.prod(int(length) for length in dimensions[1].split(",") if length) if dimensions else 1
    operands = re.findall(r"%([\w.-]+)", rest.partition("), ")[0])
    # What a reduction applies to each pair of numbers is a part of it.
    is_plain = opcode in ("reduce", "reduce-window", "scatter", "sort", "select-and-scatter")
    callees = [] if is_plain else re.findall(r"[\w.-]+", " ".join(_CALLEES.findall(rest)))
    label = re.search(r'op_name="([^"]*)"', rest)
    return Instruction(name, opcode, max(size, 1), operands, callees, label[1] if label else "")
