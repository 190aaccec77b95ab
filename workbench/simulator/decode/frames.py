"""A function's own storage: its register planes, and its frame of local memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ...ptx.syntax import Function, Instruction, Register, Symbol, Variable
from ..core.codes import FRAME_HEADER, Space
from ..memory.addresses import Place, round_up, tag
from ..operands import planes_for
from .idioms import registers_in

VARIADIC_BYTES = 1024  # room for the `...` of a function
STACK_POINTERS = ("%SP", "%SPL")


def passed_offsets(variables: Iterable[Variable | Place]) -> Iterator[int]:
    """Where a callee's frame holds its results and then its parameters. Caller and callee work this out alike."""
    offset = FRAME_HEADER
    for variable in variables:
        yield offset
        offset += round_up(variable.size, 16)


@dataclass
class Frame:
    registers: dict[str, int]  # the first plane of each
    planes: range
    first_predicate: int
    places: dict[str, Place]
    regions: list[Place]
    size: int


def frame_of(function: Function, first_plane: int, first_region: int) -> Frame:
    used = {
        register.name: register.type
        for instruction in function.instructions
        for register in registers_in((instruction.guard, *instruction.operands))
    }
    registers, plane = {}, first_plane
    for name, type_name in sorted(used.items(), key=lambda item: item[1] == "pred"):
        registers[name] = plane
        plane += planes_for(type_name)
    first_predicate = plane - sum(type_name == "pred" for type_name in used.values())

    # Everything that calls pass shares one region; each local variable has its own.
    parameters = [replace(variable, size=variable.size or VARIADIC_BYTES) for variable in function.parameters]
    passed = [] if function.is_entry else [*function.returns, *parameters]
    passed += [variable for variable in function.variables.values() if variable.space == "param"]
    size = FRAME_HEADER + sum(round_up(variable.size, 16) for variable in passed)
    regions = [Place("", Space.LOCAL, tag(Space.LOCAL, first_region), FRAME_HEADER, size - FRAME_HEADER)]
    places = {
        variable.name: replace(regions[0], offset=offset, size=variable.size)
        for variable, offset in zip(passed, passed_offsets(passed))
    }

    def add_region(name: str, offset: int, length: int) -> None:
        regions.append(Place(name, Space.LOCAL, tag(Space.LOCAL, first_region + len(regions)), offset, length))
        places[name] = regions[-1]

    for variable in function.variables.values():
        if variable.space == "local":
            size = round_up(size, max(variable.align, 16))
            add_region(variable.name, size, variable.size)
            if variable.name.startswith("__local_depot"):
                offsets = {depot_offset(instruction) for instruction in function.instructions}
                starts = sorted(start for start in offsets if start is not None and 0 <= start < variable.size)
                for start, stop in zip(starts, [*starts[1:], variable.size]):
                    add_region(depot_part(start), size + start, stop - start)
            size += variable.size
    return Frame(registers, range(first_plane, plane), first_predicate, places, regions, round_up(size, 16))


def depot_part(offset: int) -> str:
    return f"depot+{offset}"


def depot_offset(instruction: Instruction) -> int | None:
    """NVVM puts a function's local arrays in one depot, and takes each one's address with `add.u64 d, %SPL, offset`."""
    match instruction.opcode, instruction.operands:
        case "add.u64", (_, Register(name), int(offset)) if name in STACK_POINTERS:
            return offset
    return None


def with_own_bounds(instruction: Instruction, frame: Frame) -> Instruction:
    """Make the address of one local array point into that array's own region."""
    offset = depot_offset(instruction)
    if offset is None or depot_part(offset) not in frame.places:
        return instruction
    return replace(instruction, opcode="mov.u64", operands=(instruction.operands[0], Symbol(depot_part(offset))))
