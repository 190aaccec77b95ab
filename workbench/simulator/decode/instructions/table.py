"""The table of instructions that touch memory or other threads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from ....ptx.syntax import TYPE_BITS, Operand, Symbol
from ...core.codes import Flag, Space
from ..assembler import Assembler, NotImplementedHere

T = TypeVar("T")
SINK = Symbol("_")
SPACES = {
    "global": Space.GLOBAL, "local": Space.LOCAL, "const": Space.CONST,
    **dict.fromkeys(["shared", "shared::cta", "shared::cluster"], Space.SHARED),
    **dict.fromkeys(["param", "param::entry", "param::func"], Space.PARAMETER),
}  # fmt: skip
SCOPES = {"cta": Flag.BLOCK_SCOPE, "cluster": Flag.CLUSTER_SCOPE, "gpu": 0, "gl": 0, "sys": 0}
ORDERS = {
    "weak": 0, "volatile": Flag.VOLATILE, "relaxed": Flag.ATOMIC, "acquire": Flag.ATOMIC | Flag.ACQUIRE,
    "release": Flag.ATOMIC | Flag.RELEASE, "acq_rel": Flag.ATOMIC | Flag.ACQUIRE | Flag.RELEASE,
}  # fmt: skip
_CACHE_HINTS = ("ca", "cg", "cs", "lu", "wb", "wt", "nc", "mmio", "unified")


class Words:
    """An instruction's modifiers and operands. A row takes each modifier that it understands."""

    def __init__(self, modifiers: list[str], operands: Sequence[Operand], out: Assembler) -> None:
        self.modifiers, self.operands, self._out = modifiers, list(operands), out

    def has(self, word: str) -> bool:
        return self.choose({word: True}, False)

    def choose(self, meanings: Mapping[str, T], default: T) -> T:
        for word in self.modifiers:
            if word in meanings:
                self.modifiers.remove(word)
                return meanings[word]
        return default

    def one_of(self, words: Iterable[str]) -> str:
        word = self.choose({word: word for word in words}, "")
        if not word:
            raise NotImplementedHere
        return word

    def type(self) -> str:
        return self.one_of(name for name in TYPE_BITS if name != "pred")

    def allow(self, *words: str) -> None:
        self.modifiers = [word for word in self.modifiers if word not in words]

    def drop_cache_hints(self) -> None:
        if "L2::cache_hint" in self.modifiers and self.operands:
            self.operands.pop()
        self.allow(*_CACHE_HINTS, *(word for word in self.modifiers if word.startswith(("L1::", "L2::"))))

    def take(self, default: Operand | None = None) -> Operand:
        """The next operand."""
        if self.operands:
            return self.operands.pop(0)
        return self._out.malformed("an operand is missing") if default is None else default

    def take_pair(self) -> tuple[Operand, Operand]:
        """`d` or `d|p`."""
        operand = self.take()
        return (operand[0], operand[1]) if isinstance(operand, tuple) and len(operand) == 2 else (operand, SINK)


Row = Callable[[Assembler, Words], None]
_ROWS: dict[str, Row] = {}


def instruction(*prefixes: str) -> Callable[[Row], Row]:
    def enter(row: Row) -> Row:
        _ROWS.update(dict.fromkeys(prefixes, row))
        return row

    return enter


def find_row(opcode: str) -> tuple[Row, list[str]]:
    """The row with the longest prefix of an opcode, and the modifiers that follow the prefix."""
    words = opcode.split(".")
    for length in range(min(len(words), 5), 0, -1):
        if row := _ROWS.get(".".join(words[:length])):
            return row, words[length:]
    raise NotImplementedHere
