"""Makes the host's f32 and f64 operations round as a form does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from llvmlite import ir

_WORD = ir.IntType(32)
_LLVM_MODES = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}
_MXCSR_BITS = {"rm": 1 << 13, "rp": 2 << 13, "rz": 3 << 13}

Setter = Callable[[ir.IRBuilder, str], Callable[[], object]]  # sets a mode, and gives what sets it back


@contextmanager
def host_rounding(builder: ir.IRBuilder, mode: str, setter: Setter) -> Iterator[None]:
    """LLVM would move operations past the change of mode, but the fences hold the loads and stores around them."""
    if mode == "rn":
        yield
        return
    set_back = setter(builder, mode)
    builder.fence("seq_cst", "singlethread")
    yield
    builder.fence("seq_cst", "singlethread")
    set_back()


def set_all_units(builder: ir.IRBuilder, mode: str) -> Callable[[], object]:
    _call(builder, "llvm.set.rounding", _WORD(_LLVM_MODES[mode]))
    return partial(_call, builder, "llvm.set.rounding", _WORD(_LLVM_MODES["rn"]))


def set_vector_unit(builder: ir.IRBuilder, mode: str) -> Callable[[], object]:
    """For an x86 with FMA, where nothing calls the C library. Setting the x87 unit too would slow every `expf`."""
    with builder.goto_entry_block():
        old, new = builder.alloca(_WORD), builder.alloca(_WORD)
    _call(builder, "llvm.x86.sse.stmxcsr", old)
    builder.store(builder.or_(builder.load(old), _WORD(_MXCSR_BITS[mode])), new)
    _call(builder, "llvm.x86.sse.ldmxcsr", new)
    return partial(_call, builder, "llvm.x86.sse.ldmxcsr", old)


def _call(builder: ir.IRBuilder, name: str, argument: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type])
    builder.call(builder.module.declare_intrinsic(name, fnty=signature), [argument])
