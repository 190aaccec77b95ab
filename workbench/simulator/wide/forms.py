"""Reading an instruction's modifiers, which PTX allows in almost any order, and its operands."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from ...ptx.syntax import Address, Operand
from ..warp import WarpView

Operation: TypeAlias = Callable[[WarpView], None]
Shape: TypeAlias = tuple[int, int, int]  # m, n, k


class UnknownForm(Exception):
    """The instruction is not one that the simulator implements."""


def require(condition: object) -> None:
    if not condition:
        raise UnknownForm


class Remainder:
    """What is left of an instruction. Each method takes a part away, so that a modifier nobody knows stays behind."""

    def __init__(self, modifiers: Sequence[str], operands: Sequence[Operand]) -> None:
        self.modifiers = [modifier for modifier in modifiers if modifier not in ("sync", "aligned")]
        self.operands = list(operands)

    def optional(self, *choices: str) -> str | None:
        found = next((modifier for modifier in self.modifiers if modifier in choices), None)
        if found:
            self.modifiers.remove(found)
        return found

    def one_of(self, choices: Collection[str]) -> str:
        found = self.optional(*choices)
        if found is None:
            raise UnknownForm
        return found

    def shape(self) -> Shape:
        for modifier in self.modifiers:
            if match := re.fullmatch(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})", modifier):
                self.modifiers.remove(modifier)
                return int(match[1]), int(match[2]), int(match[3])
        raise UnknownForm

    def space(self) -> str:
        return (self.optional("shared", "shared::cta", "global") or "generic").removesuffix("::cta")

    def operand(self) -> Operand:
        require(self.operands)
        return self.operands.pop(0)

    def vector(self, count: int) -> tuple[Operand, ...]:
        operand = self.operand()
        registers = operand if isinstance(operand, tuple) else (operand,)
        require(len(registers) == count)
        return registers

    def address(self) -> Address:
        operand = self.operand()
        if not isinstance(operand, Address):
            raise UnknownForm
        return operand
