"""The LLVM instructions behind each of native code's operators and built-in functions."""

import ast
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder as Builder

from . import language, planes

WORD, INT32, BYTE_POINTER = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_HANDLER = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, BYTE_POINTER, INT32])
_MEMCPY, _MEMSET = [BYTE_POINTER, BYTE_POINTER, WORD], [BYTE_POINTER, INT32, WORD]


def _is_power_of_two(word: ir.Value) -> bool:
    return isinstance(word, ir.Constant) and word.constant > 0 and word.constant.bit_count() == 1


def _rounded_up(emit: Builder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Whether LLVM's quotient, which is rounded towards zero, is above Python's."""
    is_inexact = emit.icmp_signed("!=", emit.srem(a, b), WORD(0))
    return emit.and_(is_inexact, emit.icmp_signed("<", emit.xor(a, b), WORD(0)))


def _floor_divide(emit: Builder, a: ir.Value, b: ir.Value) -> ir.Value:
    if _is_power_of_two(b):
        return emit.ashr(a, WORD(b.constant.bit_length() - 1))
    return emit.sub(emit.sdiv(a, b), emit.zext(_rounded_up(emit, a, b), WORD))


def _shift_left(emit: Builder, a: ir.Value, count: ir.Value) -> ir.Value:
    return emit.select(emit.icmp_unsigned("<", count, WORD(64)), emit.shl(a, count), WORD(0))


def _shift_right(emit: Builder, a: ir.Value, count: ir.Value) -> ir.Value:
    return emit.ashr(a, emit.select(emit.icmp_unsigned("<", count, WORD(64)), count, WORD(63)))


def _add_floats(emit: Builder, *words: ir.Value) -> ir.Value:
    total = emit.fadd(*(emit.bitcast(emit.trunc(word, INT32), ir.FloatType()) for word in words))
    return emit.zext(emit.bitcast(total, INT32), WORD)


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    return lambda emit, a, b: emit.zext(emit.icmp_signed(symbol, a, b), WORD)


# By the type of an operator's syntax node, or by function. Each takes the builder, then words.
OPERATIONS: dict[Any, Callable[..., ir.Value]] = {
    ast.Add: Builder.add, ast.Sub: Builder.sub, ast.Mult: Builder.mul, ast.USub: Builder.neg,
    ast.FloorDiv: _floor_divide, ast.Mod: lambda emit, a, b: emit.sub(a, emit.mul(b, _floor_divide(emit, a, b))),
    ast.BitAnd: Builder.and_, ast.BitOr: Builder.or_, ast.BitXor: Builder.xor, ast.Invert: Builder.not_,
    ast.LShift: _shift_left, ast.RShift: _shift_right,
    ast.Eq: _comparison("=="), ast.Lt: _comparison("<"), ast.LtE: _comparison("<="),
    ast.NotEq: _comparison("!="), ast.Gt: _comparison(">"), ast.GtE: _comparison(">="),
    ast.Not: lambda emit, a: _comparison("==")(emit, a, WORD(0)),
    min: lambda emit, a, b: emit.select(emit.icmp_signed("<", a, b), a, b),
    max: lambda emit, a, b: emit.select(emit.icmp_signed(">", a, b), a, b),
    language.below: lambda emit, a, b: emit.zext(emit.icmp_unsigned("<", a, b), WORD),
    language.lowest: lambda emit, a: emit.cttz(a, ir.IntType(1)(0)),
    language.highest: lambda emit, a: emit.sub(WORD(63), emit.ctlz(a, ir.IntType(1)(0))),
    language.add_floats: _add_floats,
    language.popcount: lambda emit, a: emit.ctpop(a),
    language.invoke: lambda emit, at, *words: _call_c(emit, emit.inttoptr(at, _HANDLER.as_pointer()), _HANDLER, words),
    language.calloc: lambda emit, *words: _call_library(emit, "calloc", BYTE_POINTER, [WORD, WORD], words),
    language.free: lambda emit, *words: _call_library(emit, "free", ir.VoidType(), [BYTE_POINTER], words),
    language.memcpy: lambda emit, *words: _call_library(emit, "memcpy", BYTE_POINTER, _MEMCPY, words),
    language.memset: lambda emit, *words: _call_library(emit, "memset", BYTE_POINTER, _MEMSET, words),
    **planes.EMITTERS,
}  # fmt: skip


def _call_library(emit: Builder, name: str, result: ir.Type, parameters: list[ir.Type], words: Any) -> ir.Value:
    signature = ir.FunctionType(result, parameters)
    return _call_c(emit, emit.module.declare_intrinsic(name, (), signature), signature, words)


def _call_c(emit: Builder, callee: ir.Value, signature: ir.FunctionType, words: Any) -> ir.Value:
    arguments = [
        emit.inttoptr(word, wanted) if wanted == BYTE_POINTER else emit.trunc(word, wanted)
        for word, wanted in zip(words, signature.args, strict=True)
    ]
    result = emit.call(callee, arguments)
    return emit.ptrtoint(result, WORD) if signature.return_type == BYTE_POINTER else WORD(0)


class CheckingBuilder(Builder):
    """Has AddressSanitizer check each access to memory first."""

    def load(self, pointer: ir.Value, **options: Any) -> ir.Value:
        self._check("__asan_loadN", pointer)
        return super().load(pointer, **options)

    def store(self, value: ir.Value, pointer: ir.Value, **options: Any) -> ir.Value:
        self._check("__asan_storeN", pointer)
        return super().store(value, pointer, **options)

    def _check(self, function: str, pointer: ir.Value) -> None:
        if not isinstance(pointer, ir.AllocaInstr):
            size = self.ptrtoint(self.gep(pointer.type(None), [WORD(1)]), WORD)
            _call_library(self, function, ir.VoidType(), [WORD, WORD], [self.ptrtoint(pointer, WORD), size])
