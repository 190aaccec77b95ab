"""How PTX operands map onto planes and bits."""

import struct
from collections.abc import Sequence

from ..ptx.syntax import TYPE_BITS, FloatBits, Operand
from . import arithmetic

_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}


def planes_for(type_name: str) -> int:
    return -(-arithmetic.bits(type_name) // 32)


def flattened(operands: Sequence[Operand]) -> list[Operand]:
    return [item for operand in operands for item in (operand if isinstance(operand, tuple) else (operand,))]


def literal_bits(literal: Operand, type_name: str) -> int | None:
    """A literal as a value of a type, or None if the operand is no literal."""
    if isinstance(literal, FloatBits):
        if type_name not in _FLOAT_FORMATS or TYPE_BITS[type_name] == literal.bits:
            return literal.pattern
        (value,) = struct.unpack(
            _FLOAT_FORMATS[f"f{literal.bits}"], literal.pattern.to_bytes(literal.bits // 8, "little")
        )
    elif not isinstance(literal, int):
        return None
    elif type_name in _FLOAT_FORMATS:
        value = float(literal)
    else:
        return -bool(literal) if type_name == "pred" else literal
    try:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[type_name], value), "little")
    except OverflowError:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[type_name], value * float("inf")), "little")
