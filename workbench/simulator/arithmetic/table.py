"""The table of instructions, and how an opcode finds its row.

A row is written like a line of the PTX manual, with types in place of operands:

    @instruction("mad.wide.T  2T, T, T, 2T", T="u16 s16 u32 s32")

`{.ftz}` is optional, a word in capitals is one of those that its keyword lists, and `2T` is twice as wide as `T`.
The first operand holds the outputs; `p|q` and `{a b}` are several. Types must come in order, other modifiers need not.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import NamedTuple, TypeAlias, TypeVar

from workbench.ptx.syntax import Instruction, Operand

from .lanes import Lanes, bits, join, resized

SIGNED = "s16 s32 s64"
UNSIGNED = "u16 u32 u64"
INTEGERS = f"{SIGNED} {UNSIGNED}"
BITS = "b16 b32 b64"
HALVES = "f16 f16x2"
BFLOATS = "bf16 bf16x2"
ROUNDINGS = "rn rz rm rp"

Meaning: TypeAlias = Callable[..., Lanes | Sequence[Lanes]]  # (form, *inputs) -> outputs

_Meaning = TypeVar("_Meaning", bound=Meaning)
_Value = TypeVar("_Value")
_TYPE = re.compile(r"pred|([bsuf]|bf|tf)\d+(x2)?|e\dm\dx2")


@dataclass(frozen=True)
class Form:
    """An opcode with its modifiers, and the types of its operands."""

    opcode: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    meaning: Meaning = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def modifiers(self) -> list[str]:
        return self.opcode.split(".")[1:]

    @property
    def types(self) -> list[str]:
        return [word for word in self.modifiers if _TYPE.fullmatch(word)]

    @property
    def rounding(self) -> str:
        mode = next((word for word in self.modifiers if word in ("rz", "rm", "rp")), "rn")
        # These two agree on unsigned numbers, but x86 converts an unsigned 0 to -0.0 when it rounds down.
        return "rz" if mode == "rm" and self.inputs[0].startswith("u") else mode

    def __contains__(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def pick(self, choices: Mapping[str, _Value]) -> _Value | None:
        """The entry for whichever of these modifiers is present."""
        return next((choices[word] for word in self.modifiers if word in choices), None)


class Slot(NamedTuple):
    """A place for one modifier."""

    name: str
    choices: tuple[str, ...]
    is_optional: bool


class Row(NamedTuple):
    name: str
    slots: tuple[Slot, ...]
    operands: str
    meaning: Meaning

    def match(self, modifiers: Iterable[str]) -> dict[str, str] | None:
        """The word in each slot, if these modifiers fit."""
        filled: dict[str, str] = {}
        for word in modifiers:
            free = [slot for slot in self.slots if slot.name not in filled]
            if _TYPE.fullmatch(word):
                free = [slot for slot in free if _TYPE.fullmatch(slot.choices[0])][:1]
            slot = next((slot for slot in free if word in slot.choices), None)
            if slot is None:
                return None
            filled[slot.name] = word
        return filled if all(slot.is_optional or slot.name in filled for slot in self.slots) else None

    def operand_types(self, filled: Mapping[str, str]) -> str:
        """The operands as written, with actual types."""

        def actual(match: re.Match[str]) -> str:
            type_name = filled[match[2]]
            return resized(type_name, 2 * bits(type_name)) if match[1] else type_name

        return re.sub(r"\b(2?)([A-Z]+)\b", actual, self.operands)


ROWS: defaultdict[str, list[Row]] = defaultdict(list)


def instruction(syntax: str, **choices: Iterable[str]) -> Callable[[_Meaning], _Meaning]:
    """Enters a row for the decorated function. The name may be a word in capitals, too."""
    opcode, operands = syntax.split(maxsplit=1)

    def words(name: str) -> tuple[str, ...]:
        listed = choices[name] if name in choices else name
        return tuple(listed.split() if isinstance(listed, str) else listed)

    def enter(meaning: _Meaning) -> _Meaning:
        written = re.findall(r"({?)\.?(\w+)", opcode)
        names, *slots = (
            Slot(name if name in choices else str(position), words(name), is_optional=bool(brace))
            for position, (brace, name) in enumerate(written)
        )
        for name in names.choices:
            ROWS[name].append(Row(name, tuple(slots), operands, meaning))
        return meaning

    return enter


def pairwise(meaning: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Extends a meaning to packed types such as f16x2, one half at a time."""

    @wraps(meaning)
    def apply(form: Form, *inputs: Lanes) -> Lanes:
        if not inputs[0].type.endswith("x2"):
            return meaning(form, *inputs)
        halves = zip(*(each.split(each.type.removesuffix("x2")) for each in inputs))
        return join([meaning(form, *half) for half in halves])

    return apply


def form(instruction: Instruction) -> Form | None:
    """None unless the opcode, each modifier and the number of operands are all understood."""
    return _find(instruction.opcode, _count(instruction.operands[:1]), _count(instruction.operands[1:]))


def _count(operands: Sequence[Operand]) -> int:
    return sum(len(operand) if isinstance(operand, tuple) else 1 for operand in operands)


@cache
def _find(opcode: str, output_count: int, input_count: int) -> Form | None:
    name, *modifiers = opcode.split(".")
    for row in ROWS.get(name, ()):
        if (filled := row.match(modifiers)) is not None:
            outputs, inputs = (tuple(re.findall(r"\w+", side)) for side in row.operand_types(filled).split(",", 1))
            if [len(side) - side.count("carry") for side in (outputs, inputs)] == [output_count, input_count]:
                return Form(opcode, outputs, inputs, row.meaning)
    return None
