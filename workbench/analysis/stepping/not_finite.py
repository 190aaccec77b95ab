"""Find the operation that first made a NaN or an infinity."""

import math
from collections.abc import Iterator

import numpy as np

from ...c_types import dtype_named
from ...compiler.mangling import demangle
from ...ptx.syntax import Operand, Register
from ...simulator import arithmetic
from ...simulator.operands import literal_bits
from .flow import COPIES, Flow, Node, Read, Source, call_parts, value_operands

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_SPELLINGS = {
    "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "fma": "{} * {} + {}", "rcp": "1 / {}",
    "cvt": "converting {} to a narrower type",
}  # fmt: skip


def origins(flow: Flow, node: Node, value: float) -> Iterator[tuple[Node, str]]:
    """From a store backwards: what made its NaN, and then what made any infinity that went into that."""
    while True:
        instruction, sought = node.site.instruction, math.isnan if math.isnan(value) else math.isinf
        if instruction.name in COPIES:
            sources = flow.sources(node)
            if not sources:
                is_argument = instruction.opcode.startswith("ld.param")
                yield node, f"{value} is {'an argument of the kernel' if is_argument else 'a constant'}"
                return
        else:
            operands = _operands(flow, node)
            if not operands:
                return
            if not any(sought(number) for number, _ in operands):
                yield node, f"{_spelled(node, [number for number, _ in operands])} gives {value}"
                sought = math.isinf
            candidates = [each for each in operands if sought(each[0])]
            if not candidates:
                return
            value, sources = min(candidates, key=lambda each: min((getattr(s, "time", 0) for s in each[1]), default=0))
            if not sources:
                yield node, f"{value} is a constant"
                return
        if isinstance(read := sources[0], Read):
            element = read.array.element(read.array.place.address + read.offsets.start)
            yield node, f"{value} is read from {element}"
        if not isinstance(sources[0], Node):
            return
        node = sources[0]


def _operands(flow: Flow, node: Node) -> list[tuple[float, list[Source]]]:
    """Each one's value, and where that came from."""
    instruction = node.site.instruction
    if instruction.name == "call":
        stores = [each for argument in flow.arguments(node) for each in argument if isinstance(each, Node)]
        typed = [(each, each.site.instruction.operands[1], each.site.instruction.modifiers[-1]) for each in stores]
    elif form := arithmetic.form(instruction):
        typed = [(node, operand, kind) for operand, kind in zip(value_operands(instruction), form.inputs)]
    else:
        return []
    return [_number(flow, *each) for each in typed]


def _number(flow: Flow, node: Node, operand: Operand, kind: str) -> tuple[float, list[Source]]:
    sources = flow.operand(node, operand)
    if isinstance(operand, Register) and isinstance(sources[0], Node):
        data = flow.value(sources[0]).ljust(8, b"\0")
    else:
        data = ((literal_bits(operand, kind) or 0) % 2**64).to_bytes(8, "little")
    dtype = dtype_named(_FLOATS.get(kind.removesuffix("x2"), "int32"))
    values = np.frombuffer(data[:8], dtype)[: 1 + kind.endswith("x2")]
    return max(map(float, values), key=lambda each: (math.isnan(each), math.isinf(each))), sources


def _spelled(node: Node, operands: list[float]) -> str:
    instruction, texts = node.site.instruction, [f"{each:.6g}" for each in operands]
    if instruction.name in _SPELLINGS:
        return _SPELLINGS[instruction.name].format(
            texts[0], *(f"({each})" if each[0] == "-" else each for each in texts[1:])
        )
    name = demangle(call_parts(instruction)[1]) if instruction.name == "call" else instruction.name
    return f"{name}({', '.join(texts)})"
