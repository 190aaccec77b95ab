"""Turn each PTX instruction into ops. Arithmetic and wide operations have their own tables; the rest are rows here."""

import ctypes
from dataclasses import replace

from ....ptx.syntax import Instruction, Operand
from ... import arithmetic, wide
from ...core.codes import ALL_LANES, CARRY_PLANE, Channel, Check, Collective, Flag, OpKind, Space
from ...operands import flattened, planes_for
from ...wide.plans import Planned
from ..assembler import Assembler, NotImplementedHere
from ..idioms import written_by
from . import checks, clusters, memory, synchronisation, warps  # noqa: F401  (importing them enters their rows)
from .table import Words, find_row

# A wide operation's channel, by a word of its opcode.
_CHANNELS = {"wgmma": Channel.WGMMA, "bulk_group": Channel.BULK_GROUP, "mbarrier::complete_tx::bytes": Channel.MBARRIER}
_OWN_BLOCK = {"shared", "shared::cta", "ldmatrix", "stmatrix", "init", "inval"}


def assemble(out: Assembler, instruction: Instruction) -> None:
    """Raises `NotImplementedHere` unless every modifier is understood."""
    out.flags |= Flag.OWN_SHARED * _keeps_to_its_block(instruction)
    if form := arithmetic.form(instruction):
        _arithmetic(out, instruction, form)
    elif operation := wide.prepare(instruction):
        words = instruction.opcode.split(".")
        channel = next((_CHANNELS[word] for word in words if word in _CHANNELS), Channel.PLAIN)
        if instruction.name == "cp":
            out.python(operation, channel=channel, flags=Flag.ATOMIC if "reduce" in words else 0)
        elif instruction.name in ("tex", "tld4", "suld", "sust"):
            out.python(operation)
        elif isinstance(operation, Planned):
            _planned(out, operation)
        else:
            out.python(operation, OpKind.COLLECTIVE, out.constant(ALL_LANES), mode=Collective.PYTHON, channel=channel)
    else:
        _check_operand_count(out, instruction)
        row, modifiers = find_row(instruction.opcode)
        rest = Words(modifiers, instruction.operands, out)
        row(out, rest)
        if rest.modifiers:
            raise NotImplementedHere
    out.finish()


def _keeps_to_its_block(instruction: Instruction) -> bool:
    """Whether a GPU stops if it is given an address in another block's shared memory."""
    words = instruction.opcode.split(".")
    if instruction.name == "mbarrier" and written_by(instruction):
        return True
    return "shared::cluster" not in words and not _OWN_BLOCK.isdisjoint(words)


def _planned(out: Assembler, plan: Planned) -> None:
    planes, fields = [out.constant(ALL_LANES)], {"mode": Collective.PYTHON, "target": ctypes.addressof(plan.record)}
    if plan.address:
        space = Space.SHARED if plan.space == "shared" else Space.NONE
        base, offset = out.address(plan.address, space)
        planes += [*base, out.source(plan.stride, "u32")]
        fields |= {"space": space, "offset": offset, "width": plan.piece_bytes}
    planes += [out.registers[each.name] + word for each in plan.registers for word in range(planes_for(each.type))]
    out.python(plan, OpKind.COLLECTIVE, *planes, **fields)


def _check_operand_count(out: Assembler, instruction: Instruction) -> None:
    """Arithmetic that is known with more operands is malformed, not unsupported."""
    if flattened(instruction.operands) == list(instruction.operands):
        for count in range(len(instruction.operands) + 1, 6):
            if arithmetic.form(replace(instruction, operands=(0,) * count)):
                out.malformed(f"expected {count} operands, but found {len(instruction.operands)}")


def _is_nonzero(operand: Operand) -> bool:
    return isinstance(operand, int) and operand != 0


def _arithmetic(out: Assembler, instruction: Instruction, form: arithmetic.Form) -> None:
    results, arguments = iter(flattened(instruction.operands[:1])), iter(flattened(instruction.operands[1:]))
    inputs = [CARRY_PLANE if kind == "carry" else out.source(next(arguments), kind) for kind in form.inputs]
    if instruction.name in ("div", "rem") and form.inputs[1][0] in "su" and not _is_nonzero(instruction.operands[2]):
        out.emit(OpKind.CHECK, inputs[1:], mode=Check.DIVISOR, width=arithmetic.bits(form.inputs[1]) // 8)
    outputs = [CARRY_PLANE if kind == "carry" else out.target(next(results), kind) for kind in form.outputs]
    out.forms[out.emit(OpKind.ARITHMETIC, outputs + inputs)] = form
