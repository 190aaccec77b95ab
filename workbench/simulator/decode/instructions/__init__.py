"""Turn each PTX instruction into ops. Arithmetic has its own table; the rest are rows here."""

from dataclasses import replace

from ....ptx.syntax import Instruction, Operand
from ... import arithmetic
from ...core.codes import CARRY_PLANE, Check, Flag, OpKind
from ...operands import flattened
from ...words import Words, require
from ..assembler import Assembler
from ..idioms import written_by
from . import checks, clusters, memory, synchronisation, warps, wide  # noqa: F401  (importing them enters their rows)
from .table import find_row

_OWN_BLOCK = {"shared", "shared::cta", "ldmatrix", "stmatrix", "init", "inval"}


def assemble(out: Assembler, instruction: Instruction) -> None:
    """Raises `NotImplementedHere` unless every modifier is understood."""
    out.flags |= Flag.OWN_SHARED * _keeps_to_its_block(instruction)
    if form := arithmetic.form(instruction):
        _arithmetic(out, instruction, form)
    else:
        _check_operand_count(out, instruction)
        row, modifiers = find_row(instruction.opcode)
        row(out, rest := Words(instruction, modifiers))
        require(not rest.modifiers)
    out.finish()


def _keeps_to_its_block(instruction: Instruction) -> bool:
    """Whether a GPU stops if it is given an address in another block's shared memory."""
    words = instruction.opcode.split(".")
    if instruction.name == "mbarrier" and written_by(instruction):
        return True
    return "shared::cluster" not in words and not _OWN_BLOCK.isdisjoint(words)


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
