"""The table of instructions that touch memory or other threads."""

from collections.abc import Callable

from ....ptx.syntax import Symbol
from ...core.codes import Flag, Space
from ...words import NotImplementedHere, Words
from ..assembler import Assembler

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
