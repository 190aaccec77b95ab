"""CPU time to build some common instructions' handlers, and to run each on one warp."""

import ctypes
import os
import tempfile
import time

import numpy as np
from llvmlite import ir

from workbench.ptx.syntax import Instruction
from workbench.simulator import arithmetic, jit

INPUT_COUNTS = {
    "mov.u32": 1, "add.s32": 2, "add.s64": 2, "mad.wide.s32": 3, "shl.b32": 2, "setp.lt.s32": 2, "selp.f32": 3,
    "add.f32": 2, "fma.rn.f32": 3, "fma.rm.f32": 3, "max.f32": 2, "div.rn.f32": 2, "sqrt.rn.f32": 1, "div.s32": 2,
    "ex2.approx.ftz.f32": 1, "lg2.approx.f32": 1, "fma.rn.f64": 3, "cvt.f32.f16": 1, "cvt.rn.f16.f32": 1,
    "fma.rn.f16x2": 3,
}  # fmt: skip
CALLS = 1_000_000


def repeater():
    """`repeat(handler, registers, operands, mask)`, since a call from Python costs more than any handler."""
    word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    handler = ir.FunctionType(ir.VoidType(), [pointer, pointer, word])
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [handler.as_pointer(), *handler.args]), "repeat")
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    count = builder.phi(word)
    builder.call(function.args[0], function.args[1:])
    following = builder.add(count, word(1))
    count.add_incoming(word(0), entry)
    count.add_incoming(following, loop)
    builder.cbranch(builder.icmp_unsigned("<", following, word(CALLS)), loop, end)
    ir.IRBuilder(end).ret_void()
    address = jit.load("benchmark", [str(module)], lambda: module, ["repeat"])["repeat"]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_uint32)(address)


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main():
    forms = [arithmetic.form(Instruction(name, (0,) * (1 + n), None, 1, ())) for name, n in INPUT_COUNTS.items()]
    print(f"{jit.host().name}: built {len(forms)} handlers in {seconds(arithmetic.handlers, forms):.2f} s")
    repeat = repeater()
    planes = np.random.default_rng(0).uniform(1, 2, 9 * 32).astype(np.float32)
    registers = planes.ctypes.data + -planes.ctypes.data % 64
    operands = np.arange(4, dtype=np.int32) * 256
    print(f"{'ns for a warp':20}{'whole':>8}{'half':>8}")
    for form, address in arithmetic.handlers(forms).items():
        times = [seconds(repeat, address, registers, operands.ctypes.data, mask) for mask in (0xFFFFFFFF, 0xFFFF)]
        print(f"{form.opcode:20}" + "".join(f"{each / CALLS * 1e9:8.1f}" for each in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_CACHE"]:
        main()
