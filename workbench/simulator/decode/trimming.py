"""Spare the core the ops that a warp need not run: in a short kernel, most of them.

Arithmetic that gives a thread the same value in every block is hoisted: it runs once, when a block's registers are
allocated, and later blocks inherit the result. The arithmetic of `array[i]` is folded into the access. Trimmed ops keep
their places, so that they are still counted, but no lane runs them and the op before steps over them.
"""

from collections import Counter
from itertools import groupby, takewhile
from typing import NamedTuple

from ...ptx.syntax import Address, Function, Instruction, Register, Symbol
from ..core.codes import BLOCK_INDEX_PLANE, PLANE_BYTES, SINK_PLANE, Flag, OpKind, Shortcut, Space
from ..memory.addresses import symbols_in
from .assembler import Assembler
from .idioms import read_by, registers_in, written_by
from .special_registers import BLOCK_INDEX
from .steadiness import mark_steady

_CHANGING_PLANES = range(BLOCK_INDEX_PLANE * PLANE_BYTES, SINK_PLANE * PLANE_BYTES)  # blockIdx, the frame, the carry
# After any other kind of op, lanes may be waiting to join.
_MAY_STEP_OVER = (OpKind.ARITHMETIC, OpKind.LOAD, OpKind.STORE, OpKind.JUMP, OpKind.CHECK)
_SOON = 12  # ops
_SCALINGS = {"mul.wide.u32": Flag(0), "mul.wide.s32": Flag.SIGNED_INDEX, "shl.b64": Flag.WIDE_INDEX}


class _Assembled(NamedTuple):
    instruction: Instruction
    pcs: range


class Trimmer:
    """Made before a kernel is assembled, since that must use its `aliases`."""

    def __init__(self, out: Assembler, kernel: Function, shortcuts: Shortcut) -> None:
        self._out, self._first_op = out, len(out.ops)
        self._marks_words = Shortcut.OWN_WORDS in shortcuts
        self._finds_routines = Shortcut.ROUTINES in shortcuts
        self._folds = Shortcut.FOLDING in shortcuts
        self._trimmed: set[int] = set()
        self._uniform: set[str] = set()  # hoisted registers that are the same in every thread
        self._readers = Counter(name for each in kernel.instructions for name in read_by(each))
        writers = Counter(name for each in kernel.instructions for name in written_by(each))
        self._set_once = {name for name, count in writers.items() if count == 1 and Shortcut.HOISTING in shortcuts}
        self.aliases: dict[str, int] = {}  # a register that only copies a part of blockIdx shares its plane
        for instruction in kernel.instructions:
            match instruction:
                case Instruction("mov.u32", (Register(name, "b32" | "u32" | "s32"), Symbol(source)), None):
                    if name in self._set_once and source in BLOCK_INDEX:
                        self.aliases[name] = BLOCK_INDEX_PLANE + BLOCK_INDEX[source]

    def trim(self) -> None:
        ops, origins, meeting_points = self._out.ops, self._out.origins, self._out.jump_targets
        hoisted: set[str] = set()
        writers: dict[str, _Assembled] = {}  # the latest of each register, since lanes could last join
        kernel: list[_Assembled] = []
        for _, group in groupby(range(self._first_op, len(ops)), lambda pc: id(origins[pc].instruction)):
            pcs = list(group)
            kernel.append(each := _Assembled(origins[pcs[0]].instruction, range(pcs[0], pcs[-1] + 1)))
            if pcs[0] in meeting_points:
                writers.clear()
            results = written_by(each.instruction)
            writers |= dict.fromkeys(results, each)
            if ops[pcs[0]]["flags"] & Flag.USUAL:
                if self._folds:
                    self._fold_index(each, writers)
                if self._marks_words:
                    self._mark_own_word(pcs[0])
            elif not results.isdisjoint(self.aliases):
                self._trimmed.update(pcs)
            elif results and results <= self._set_once and read_by(each.instruction) <= hoisted and self._hoist(each):
                hoisted |= results
        for pc in sorted(self._trimmed, reverse=True):
            ops[pc]["invert"] = 0
            if pc not in meeting_points and ops[pc - 1]["kind"] in _MAY_STEP_OVER:
                ops[pc - 1]["following"] = ops[pc]["following"]
        if self._finds_routines and any(op["flags"] & Flag.STORED_SOON for op in ops):
            mark_steady(self._out, kernel, {each.pcs[0] for each in kernel if self._pure_ops(each)}, hoisted)

    def _mark_own_word(self, pc: int) -> None:
        """A read that is deferred would have to be recorded anyway, if its word is about to be stored to."""
        op, ahead = self._out.ops[pc], self._out.ops[pc : pc + _SOON]
        if op["space"] == Space.SHARED and op["width"] <= 8 and not (op.get("unused") or op["flags"] & Flag.UNWATCHED):
            op["flags"] |= Flag.OWN_WORD
            for each in takewhile(lambda each: each["kind"] != OpKind.BARRIER, ahead):
                if each["kind"] == OpKind.ATOMIC or (each["kind"] == OpKind.STORE and each["space"] == Space.SHARED):
                    op["flags"] |= Flag.STORED_SOON

    def _pure_ops(self, assembled: _Assembled) -> list[int]:
        """Its arithmetic, if that is all that it does, and it depends on nothing but registers and presets."""
        out = self._out
        pcs = [pc for pc in assembled.pcs if out.ops[pc]["kind"] != OpKind.CHECK]  # a divisor's check stays in place
        is_arithmetic = all(out.ops[pc]["kind"] == OpKind.ARITHMETIC for pc in pcs)
        is_changing = any(offset in _CHANGING_PLANES for pc in pcs for offset in out.operands_of(pc))
        return pcs if is_arithmetic and not is_changing else []

    def _hoist(self, assembled: _Assembled) -> bool:
        out, instruction, pcs = self._out, assembled.instruction, self._pure_ops(assembled)
        if instruction.guard or not pcs:
            return False
        self._trimmed.update(pcs)
        for pc in pcs:
            out.ops[pc]["flags"] |= Flag.HOISTED
        is_special = any(name.startswith("%") for name in symbols_in(instruction.operands))
        if read_by(instruction) <= self._uniform and not is_special:
            self._uniform |= written_by(instruction)
        return True

    def _fold_index(self, access: _Assembled, writers: dict[str, _Assembled]) -> None:
        """Make one op of  scaled = index * width;  address = array + scaled;  ld or st [address]."""
        out, operands = self._out, access.instruction.operands
        op, address = out.ops[access.pcs[0]], next(each.base for each in operands if isinstance(each, Address))
        if op["space"] != Space.GLOBAL or not isinstance(address, Register):
            return
        match adding := writers.get(address.name):
            case (Instruction("add.s64", (_, Register(array), Register(scaled)), None), added_at):
                array, scaled = (array, scaled) if array in self._uniform else (scaled, array)
            case _:
                return
        match scaling := writers.get(scaled):
            case (Instruction(opcode, (_, Register(index), scale), None), scaled_at) if opcode in _SCALINGS:
                indexed_at = writers[index].pcs if index in writers else range(1)
            case _:
                return
        is_in_order = indexed_at[0] < scaled_at[0] < added_at[0]
        stores_address = list(registers_in(operands)).count(address) > 1
        is_by_width = scale == (op["width"].bit_length() - 1 if opcode == "shl.b64" else op["width"])
        if array not in self._uniform or not is_by_width or not is_in_order or stores_address:
            return
        op["flags"] |= Flag.INDEXED | _SCALINGS[opcode]
        first = op["operands"]
        out.operands[first : first + 2] = [out.registers[name] * PLANE_BYTES for name in (index, array)]
        for name, writer in ((address.name, adding), (scaled, scaling)):
            self._readers[name] -= 1
            if self._readers[name]:
                break
            self._trimmed.update(writer.pcs)
