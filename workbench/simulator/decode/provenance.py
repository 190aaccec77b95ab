"""Find which kernel parameters each address may be derived from.

Views of one array have neighbouring addresses, so an address alone cannot say which view's bounds apply to it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...ptx.syntax import Address, Instruction, Register, Symbol
from ..decoded import Origin
from ..memory.addresses import Place
from .idioms import read_by, registers_in, written_by

UNKNOWN = -1  # a value that came from memory or from another thread
_WIDE = ("b64", "u64", "s64")
_KEEPS_POINTERS = {"mov", "cvta", "add", "sub", "neg", "not", "and", "or", "xor", "min", "max", "selp"}
_MAKES_OFFSETS = {"shl", "mul", "cvt"}


def address_sources(origins: Sequence[Origin], entry: int, parameters: Mapping[str, Place]) -> dict[int, set[int]]:
    """For each op of the kernel whose address comes from parameters alone, their offsets."""
    instructions = {pc: origins[pc].instruction for pc in range(entry, len(origins))}
    sources = _sources(list(instructions.values()), parameters)
    by_pc = {pc: sources.get(id(instruction)) for pc, instruction in instructions.items()}
    return {pc: found for pc, found in by_pc.items() if found and UNKNOWN not in found}


def _sources(instructions: Sequence[Instruction], parameters: Mapping[str, Place]) -> dict[int, set[int]]:
    """For each access, by `id`: the offsets among the parameters of the 64-bit values that flow into its address."""
    sources: dict[str, set[int]] = defaultdict(set)
    flows_to: dict[str, set[str]] = defaultdict(set)
    for instruction in instructions:
        results = written_by(instruction)
        wide = [each.name for each in registers_in(instruction.operands[:1]) if each.type in _WIDE]
        for position, name in enumerate(each for each in wide if each in results):
            match instruction.name, instruction.operands[1:]:
                case "ld", (Address(Symbol(symbol), offset),) if symbol in parameters:
                    sources[name].add(parameters[symbol].offset + offset + 8 * position)
                case "mad", (_, _, addend):
                    for register in registers_in((addend,)):
                        flows_to[register.name].add(name)
                case opcode, operands if opcode in _KEEPS_POINTERS and tuple not in map(type, operands):
                    for read in read_by(instruction):
                        flows_to[read].add(name)
                case opcode, _ if opcode not in _MAKES_OFFSETS:
                    sources[name].add(UNKNOWN)
    changed = list(sources)
    while changed:
        name = changed.pop()
        for result in flows_to[name]:
            if not sources[name] <= sources[result]:
                sources[result] |= sources[name]
                changed.append(result)
    found: dict[int, set[int]] = defaultdict(set)
    for instruction in instructions:
        for operand in instruction.operands:
            if isinstance(operand, Address) and isinstance(operand.base, Register):
                found[id(instruction)] |= sources[operand.base.name]
    return found
