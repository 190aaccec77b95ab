"""Collects ops, and finds the register planes for their operands."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

from ...ptx.syntax import Address, Instruction, Operand, Register, Symbol
from .. import arithmetic
from ..core import codes
from ..core.codes import ALL_LANES, LOW_WORD, PLANE_BYTES, SINK_PLANE, SPARE_PLANE, ZERO_PLANE, OpKind, Space
from ..decoded import Origin, Preset
from ..memory.addresses import Place
from ..operands import literal_bits, planes_for
from ..warp import Operation
from ..words import NotImplementedHere, malformed
from .special_registers import BLOCK_INDEX, CLOCKS, CLUSTER_INDEX, VALUES

_NEGATED_PLANES = range(SPARE_PLANE + 16, codes.FIXED_PLANES)


class Assembler:
    def __init__(self, first_preset_plane: int, function_addresses: Mapping[str, int]) -> None:
        self.ops: list[dict[str, int]] = []
        self.operands: list[int] = []
        self.origins: list[Origin] = []
        self.forms: dict[int, arithmetic.Form] = {}
        self.python_ops: dict[int, Operation] = {}
        self.jump_targets: set[int] = set()
        self.presets: list[Preset] = []
        self.has_taints = False
        self.function_addresses = function_addresses
        self._first_preset_plane = first_preset_plane
        self._preset_planes: dict[tuple[Preset, ...], int] = {}
        # The function in hand:
        self.registers: dict[str, int] = {}
        self.unread: set[str] = set()  # registers
        self.places: dict[str, Place] = {}
        self.is_kernel = False
        self.begin(Instruction("exit", (), None, 0, ()))

    def begin(self, instruction: Instruction, flags: int = 0, is_counted: bool = True) -> None:
        """The ops emitted from now on stand for this instruction, and share its guard."""
        self.instruction, self.flags = instruction, flags
        self._origin = Origin(instruction, is_counted)
        self._negated_planes = list(_NEGATED_PLANES)
        self._afterwards: list[tuple[str, int, int]] = []

    def finish(self) -> None:
        for opcode, target, source in self._afterwards:
            self.compute(opcode, target, source)

    def emit(self, kind: OpKind, planes: Sequence[int] = (), numbers: Sequence[int] = (), **fields: int) -> int:
        guard = self.instruction.guard
        fields["guard"] = 32 * (self.registers[guard.name] if guard else ZERO_PLANE)
        fields["invert"] = ALL_LANES if not guard or guard.negated else 0
        fields["flags"] = fields.get("flags", 0) | self.flags
        pc = len(self.ops)
        self.ops.append(fields | {"kind": kind, "operands": len(self.operands), "pc": pc, "following": pc + 1})
        self.operands += [plane * PLANE_BYTES for plane in planes]
        self.operands += numbers
        self.origins.append(self._origin)
        self._origin = self._origin._replace(is_counted=False)
        return pc

    def operands_of(self, pc: int) -> list[int]:
        end = self.ops[pc + 1]["operands"] if pc + 1 < len(self.ops) else None
        return self.operands[self.ops[pc]["operands"] : end]

    def form(self, opcode: str, inputs: int) -> arithmetic.Form:
        form = arithmetic.form(Instruction(opcode, (0,) * (1 + inputs), None, 0, ()))
        if form is None:
            raise NotImplementedHere
        return form

    def compute(self, opcode: str, *planes: int) -> None:
        """Emit arithmetic of our own, from planes to the first plane."""
        form = self.form(opcode, len(planes) - 1)
        self.forms[self.emit(OpKind.ARITHMETIC, planes)] = form

    def python(self, operation: Operation, kind: OpKind = OpKind.PYTHON, *planes: int, **fields: int) -> None:
        self.python_ops[self.emit(kind, planes, (), **fields)] = operation

    def malformed(self, problem: str) -> NoReturn:
        malformed(self.instruction, problem)

    def preset(self, *words: Preset) -> int:
        """Consecutive planes that are filled before the kernel starts."""
        if words not in self._preset_planes:
            self._preset_planes[words] = self._first_preset_plane + len(self.presets)
            self.presets += words
        return self._preset_planes[words]

    def constant(self, value: int, planes: int = 1) -> int:
        return self.preset(*((value >> (32 * word)) & LOW_WORD for word in range(planes))) if value else ZERO_PLANE

    def source(self, operand: Operand, type_name: str) -> int:
        """The first plane of a value to read."""
        if isinstance(operand, Register):
            plane = self._register(operand, type_name)
            if operand.negated and self._negated_planes:
                self.compute("not.pred", self._negated_planes[-1], plane)
                return self._negated_planes.pop()
            return plane
        if isinstance(operand, Symbol):
            return self._symbol(operand, planes_for(type_name))
        bits = literal_bits(operand, type_name)
        if bits is None:
            self.malformed("expected a register or a number")
        return self.constant(bits, planes_for(type_name))

    def target(self, operand: Operand, type_name: str) -> int:
        """The first plane of a value to write. A narrow result is then extended to fill a 64-bit register."""
        if operand == Symbol("_"):
            return SINK_PLANE
        if not isinstance(operand, Register):
            self.malformed("a result must go to a declared register")
        plane = self._register(operand, type_name)
        if planes_for(operand.type) > planes_for(type_name):
            self._afterwards.append(("cvt.s64.s32" if type_name[0] == "s" else "cvt.u64.u32", plane, plane))
        return plane

    def address(self, operand: Operand, space: Space) -> tuple[list[int], int]:
        """The low and high planes of an address's base, and the offset to add."""
        if not isinstance(operand, Address):
            self.malformed("expected an address in square brackets")
        base, offset = operand.base, operand.offset
        planes = [ZERO_PLANE, ZERO_PLANE]
        if isinstance(base, Register):
            low = self._register(base, "u32")
            planes = [low, low + 1 if planes_for(base.type) > 1 else ZERO_PLANE]
        elif base is not None:
            place = self.places.get(base.name) or self.malformed(f"{base.name} is not declared")
            offset += place.address
            if place.space == Space.LOCAL:
                planes = [codes.FRAME_PLANE, codes.FRAME_PLANE + 1]
        return planes, offset & LOW_WORD if space == Space.SHARED else (offset + 2**63) % 2**64 - 2**63

    def _register(self, register: Register, type_name: str) -> int:
        is_other_kind = (register.type == "pred") != (type_name == "pred")
        if is_other_kind or planes_for(register.type) < planes_for(type_name):
            self.malformed(f"{register.name} is a .{register.type}, where a .{type_name} is needed")
        return self.registers[register.name]

    def _symbol(self, symbol: Symbol, planes: int) -> int:
        name = symbol.name
        if place := self.places.get(name):
            address = place.address + symbol.offset
            if place.space == Space.SHARED:
                return self.constant(address & LOW_WORD, planes)
            if planes < 2:
                raise NotImplementedHere
            if place.space == Space.LOCAL and not self.is_kernel:
                self.compute("add.s64", SPARE_PLANE, codes.FRAME_PLANE, self.constant(address, 2))
                return SPARE_PLANE
            return self.constant(address, planes)
        if name in self.function_addresses:
            return self.constant(self.function_addresses[name], planes)
        if name in CLOCKS:
            self.emit(OpKind.CLOCK, (SPARE_PLANE, SPARE_PLANE + 1))
            return SPARE_PLANE + CLOCKS[name]
        if name in BLOCK_INDEX and planes == 1:
            return codes.BLOCK_INDEX_PLANE + BLOCK_INDEX[name]
        if name == "%cluster_ctarank" and planes == 1:
            return codes.RANK_PLANE
        if name in CLUSTER_INDEX and planes == 1:
            opcode, axis = CLUSTER_INDEX[name]
            index, size = (self._symbol(Symbol(f"%{each}.{axis}"), 1) for each in ("ctaid", "cluster_nctaid"))
            self.compute(opcode, SPARE_PLANE, index, size)
            return SPARE_PLANE
        if name in VALUES:
            return self.preset(name, *[0] * (planes - 1))
        if name.startswith(("%envreg", "%pm", "%reserved_smem", "%current_graph")):
            raise NotImplementedHere
        self.malformed(f"{name} is not declared")
