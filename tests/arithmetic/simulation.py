"""Runs statements through the simulator's handlers."""

import ctypes

import numpy as np
from samples import input_planes, sample_count
from statements import plane_count, width

from workbench.ptx.syntax import Instruction, Register
from workbench.simulator import arithmetic

HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint32)
ALL_LANES = 0xFFFFFFFF
LANES = np.arange(32, dtype=np.uint32)


def form_of(statement):
    sides = (statement.outputs, statement.inputs)
    outputs, inputs = (tuple(Register("%r", each) for each in side if each != "carry") for side in sides)
    return arithmetic.form(Instruction(statement.opcode, (outputs, *inputs), None, 1, ()))


class Warps:
    """Registers that hold a statement's samples, 32 to a warp. Bits that mean nothing are set, to catch readers."""

    def __init__(self, statement):
        self.statement = statement
        sizes = [1 if each.isdigit() else plane_count(each) for each in statement.outputs + statement.inputs]
        self.first_planes = np.cumsum([0, *sizes[:-1]])
        self.registers = np.full((sample_count(statement) // 32, sum(sizes), 32), 0xDEADBEEF, np.uint32)
        planes = iter(input_planes(statement).reshape(-1, len(self.registers), 32))
        for first, type_name in zip(self.first_planes[len(statement.outputs) :], statement.inputs):
            if type_name.isdigit():
                self.registers[:, first] = int(type_name)
            elif width(type_name) == 1:
                self.registers[:, first, 0] = (next(planes) << LANES).sum(axis=1)
            else:
                for plane in range(first, first + plane_count(type_name)):
                    self.registers[:, plane] = next(planes) | 0xA5A5A5A5 << width(type_name) & ALL_LANES

    def run(self, address, mask=ALL_LANES):
        offsets = (self.first_planes * 128).astype(np.int32)
        handler, start, operands = HANDLER(address), self.registers.ctypes.data, offsets.ctypes.data
        for warp in range(start, start + self.registers.nbytes, self.registers.strides[0]):
            handler(warp, operands, mask)
        return self.outputs()

    def outputs(self):
        """uint32[plane][sample]"""
        planes = []
        for first, type_name in zip(self.first_planes, self.statement.outputs):
            if width(type_name) == 1:
                planes.append(self.registers[:, first, :1] >> LANES & 1)
            else:
                planes += [self.registers[:, first + plane] for plane in range(plane_count(type_name))]
        return np.reshape(planes, (len(planes), -1))


def one_of_each_kind(statements):
    """A statement for each meaning and set of operand widths, with one of the longest opcodes."""
    kinds = {}
    for statement in sorted(statements, key=lambda each: (len(each.opcode), each)):
        form = form_of(statement)
        kinds[form.meaning, width(form.outputs[0]), form.inputs[0].lstrip("bsu")] = statement
    return list(kinds.values())
