"""Reading an instruction's modifiers, which PTX allows in almost any order, and its operands."""

import re
from collections.abc import Container, Mapping
from typing import NoReturn, TypeAlias, TypeVar

from ..errors import CompileError
from ..ptx.syntax import Address, Instruction, Operand

T = TypeVar("T")
Shape: TypeAlias = tuple[int, int, int]  # m, n, k


class NotImplementedHere(Exception):
    """The instruction in hand is valid PTX, perhaps, but not one that the simulator has."""


def require(condition: object) -> None:
    if not condition:
        raise NotImplementedHere


def malformed(instruction: Instruction, problem: str) -> NoReturn:
    raise CompileError(f"Malformed PTX, line {instruction.ptx_line}: {problem} ({instruction.opcode})")


class Words:
    """What is left of an instruction. Each method takes a part away, so that a modifier nobody knows stays behind."""

    def __init__(self, instruction: Instruction, modifiers: list[str]) -> None:
        self.modifiers, self.operands, self._instruction = modifiers, list(instruction.operands), instruction

    def optional(self, choices: Container[str]) -> str:
        """The first modifier that is one of these, or ""."""
        found = next((word for word in self.modifiers if word in choices), "")
        if found:
            self.modifiers.remove(found)
        return found

    def has(self, word: str) -> bool:
        return bool(self.optional([word]))

    def choose(self, meanings: Mapping[str, T], default: T) -> T:
        return meanings.get(self.optional(meanings), default)

    def one_of(self, choices: Container[str]) -> str:
        require(found := self.optional(choices))
        return found

    def allow(self, *words: str) -> None:
        self.modifiers = [word for word in self.modifiers if word not in words]

    def shape(self) -> Shape:
        word = self.one_of([word for word in self.modifiers if re.fullmatch(r"m\d{1,3}n\d{1,3}k\d{1,3}", word)])
        m, n, k = map(int, re.findall(r"\d+", word))
        return m, n, k

    def space(self) -> str:
        """Of a matrix."""
        return self.optional(["shared", "shared::cta", "global"]).removesuffix("::cta") or "generic"

    def take(self, default: Operand | None = None) -> Operand:
        """The next operand."""
        if self.operands:
            return self.operands.pop(0)
        return malformed(self._instruction, "an operand is missing") if default is None else default

    def vector(self, count: int) -> tuple[Operand, ...]:
        operand = self.take()
        registers = operand if isinstance(operand, tuple) else (operand,)
        require(len(registers) == count)
        return registers

    def address(self) -> Address:
        operand = self.take()
        if not isinstance(operand, Address):
            raise NotImplementedHere
        return operand
