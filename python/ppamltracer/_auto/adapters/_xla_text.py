"""Reads the text of a program that XLA has compiled."""

from __future__ import annotations

import collections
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
    #: Its result is not laid out by rows, as JAX's own arrays are.
    is_by_columns: bool
    #: All that stands in its brackets, and the instructions among that.
    arguments: str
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
        self._users: dict[str, list[Instruction]] = collections.defaultdict(list)
        for instruction in self.instructions.values():
            self._note_uses(instruction)
        self._layout_owners = self._find_layout_owners()

    def _note_uses(self, user: Instruction) -> None:
        """A fusion passes its operands on to its parameters, and its last instruction's result on to its own users."""
        fused = self._computations.get(user.callees[0], []) if user.opcode == "fusion" else []
        parameters = {int(it.arguments): it for it in fused if it.opcode == "parameter"}
        for rank, operand in enumerate(user.operands):
            self._users[operand].append(parameters.get(rank, user))
        if fused:
            self._users[fused[-1].name].append(user)

    def _find_layout_owners(self) -> dict[str, Instruction]:
        """LAPACK wants its matrices by columns, and XLA spreads that layout to the instructions around each such call.

        For each of those, this gives the nearest call.
        """
        neighbours = collections.defaultdict(list, {name: list(users) for name, users in self._users.items()})
        for name in self._users.keys() & self.instructions.keys():
            for user in self._users[name]:
                neighbours[user.name].append(self.instructions[name])
        owners = {it.name: it for it in self.instructions.values() if it.opcode == "custom-call" and it.is_by_columns}
        to_visit = collections.deque(owners)
        while to_visit:
            name = to_visit.popleft()
            for other in neighbours[name]:
                if other.is_by_columns and other.name not in owners:
                    owners[other.name] = owners[name]
                    to_visit.append(other.name)
        return owners

    def layout_owner(self, instruction: Instruction) -> Instruction | None:
        """If it only copies an array between rows and columns: the call that has made that necessary."""
        if instruction.opcode != "copy" or not instruction.operands:
            return None
        owner = self._layout_owners.get(instruction.name)
        operands_owner = self._layout_owners.get(instruction.operands[0])
        return None if owner and operands_owner else owner or operands_owner

    def label_of(self, instruction: Instruction) -> str:
        """Where XLA has rewritten an operation, only the reshaping of its result may still have its label.

        Its own copies and partial sums have none, and belong with what they are applied to, or else with their user.
        """
        if _is_own(instruction.label):
            return instruction.label
        reshaped = self._after(instruction, _FREE)
        return reshaped or instruction.label or self._before(instruction) or self._after(instruction)

    def _after(self, instruction: Instruction, opcodes: set[str] | None = None) -> str:
        while users := self._users.get(instruction.name):
            instruction = users[0]
            if opcodes and instruction.opcode not in {*opcodes, "fusion"}:
                break
            if _is_own(instruction.label):
                return instruction.label
        return ""

    def _before(self, instruction: Instruction) -> str:
        while not instruction.label and instruction.operands:
            instruction = self.instructions[instruction.operands[0]]
        return instruction.label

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


def _is_own(label: str) -> bool:
    """Within a loop or a branch, an instruction that has lost its label gets the label of that."""
    return bool(label) and not label.endswith(("/while", "/cond"))


def _instruction(name: str, shape: str, opcode: str, rest: str) -> Instruction:
    dimensions = re.search(r"\[([\d,]*)\]", shape)
    size = math.prod(int(length) for length in dimensions[1].split(",") if length) if dimensions else 1
    arguments = rest.partition("), ")[0].removesuffix(")")
    operands = re.findall(r"%([\w.-]+)", arguments)
    # What a reduction applies to each pair of numbers is a part of it.
    is_plain = opcode in ("reduce", "reduce-window", "scatter", "sort", "select-and-scatter")
    callees = [] if is_plain else re.findall(r"[\w.-]+", " ".join(_CALLEES.findall(rest)))
    label = re.search(r'op_name="([^"]*/[^"]*)"', rest)
    layout = re.search(r"\]\{([\d,]+)", shape)
    axes = [int(axis) for axis in layout[1].split(",")] if layout else []
    is_by_columns = axes != sorted(axes, reverse=True)
    return Instruction(
        name, opcode, max(size, 1), is_by_columns, arguments, operands, callees, label[1] if label else ""
    )
