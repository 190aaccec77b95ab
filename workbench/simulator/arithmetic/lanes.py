"""A value in each of several lanes. Operators on it emit LLVM vector code, and follow its PTX type."""

import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import or_
from typing import TypeAlias

from llvmlite import ir

COUNT = 8  # lanes in a vector: a warp takes four steps, which LLVM unrolls where they are short

Operand: TypeAlias = "Lanes | int | float"

_HOST_FLOATS = {"f32": ir.FloatType(), "f64": ir.DoubleType()}  # all other types are integers to LLVM
_IRREGULAR_BITS = {"pred": 1, "carry": 1, "e4m3": 8, "e5m2": 8}


@cache
def bits(type_name: str) -> int:
    """The width of a type."""
    if type_name.endswith("x2"):
        return 2 * bits(type_name.removesuffix("x2"))
    return _IRREGULAR_BITS.get(type_name) or int(re.sub(r"\D", "", type_name))


def resized(type_name: str, width: int) -> str:
    """The integer type of this width that is signed if the given type is."""
    return f"{'s' if type_name.startswith('s') else 'u'}{width}"


@cache
def vector_type(type_name: str) -> ir.VectorType:
    return ir.VectorType(_HOST_FLOATS.get(type_name) or ir.IntType(bits(type_name)), COUNT)


def _arithmetic(integer: str, real: str = "", reflected: bool = False) -> Callable[["Lanes", Operand], "Lanes"]:
    def apply(self: "Lanes", other: Operand) -> "Lanes":
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return self._with(getattr(self.builder, real if self.is_float else integer)(a.value, b.value))

    return apply


def _comparison(symbol: str) -> Callable[["Lanes", Operand], "Lanes"]:
    """As in C, only `!=` holds for NaN."""

    def apply(self: "Lanes", other: Operand) -> "Lanes":
        if self.is_float:
            compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        else:
            compare = self.builder.icmp_signed if self.is_signed else self.builder.icmp_unsigned
        return Lanes(self.builder, compare(symbol, self.value, self.like(other).value), "pred")

    return apply


class Lanes:
    """The result of an operator has the type of its first `Lanes` operand; Python numbers adapt to that."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, type_name: str) -> None:
        self.builder = builder
        self.value = value
        self.type = type_name
        self.bits = bits(type_name)
        self.is_float = type_name in _HOST_FLOATS
        self.is_signed = type_name.startswith("s")

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __rsub__ = _arithmetic("sub", "fsub", reflected=True)
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("", "fdiv")
    __rtruediv__ = _arithmetic("", "fdiv", reflected=True)
    __floordiv__ = _arithmetic("udiv")  # the caller keeps zero out of the divisor
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("Lanes have no value until the handler runs. Use select().")

    def __invert__(self) -> "Lanes":
        return self ^ -1

    def __neg__(self) -> "Lanes":
        return self._with(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __abs__(self) -> "Lanes":
        return self.call("fabs") if self.is_float else (self < 0).select(-self, self)

    def __lshift__(self, count: "Lanes | int") -> "Lanes":
        return self._shift(self.builder.shl, count, self.like(0))

    def __rshift__(self, count: "Lanes | int") -> "Lanes":
        if self.is_signed:
            sign = self._with(self.builder.ashr(self.value, self.like(self.bits - 1).value))
            return self._shift(self.builder.ashr, count, sign)
        return self._shift(self.builder.lshr, count, self.like(0))

    def _shift(self, shift: Callable[..., ir.Value], count: "Lanes | int", emptied: "Lanes") -> "Lanes":
        """Counts are unsigned, and may exceed the width."""
        if isinstance(count, int):
            return self._with(shift(self.value, self.like(count).value)) if count < self.bits else emptied
        shifted = self._with(shift(self.value, count.to(f"u{self.bits}").value))
        return (count.unsigned < self.bits).select(shifted, emptied)

    def _with(self, value: ir.Value) -> "Lanes":
        return Lanes(self.builder, value, self.type)

    def like(self, other: Operand) -> "Lanes":
        """A number as lanes of this type."""
        return other if isinstance(other, Lanes) else self.constant(other, self.type)

    def constant(self, number: int | float, type_name: str) -> "Lanes":
        vector = vector_type(type_name)
        element = vector.element(float(number) if type_name in _HOST_FLOATS else int(number) % 2 ** bits(type_name))
        return Lanes(self.builder, vector([element] * COUNT), type_name)

    def view(self, type_name: str) -> "Lanes":
        """The same bits as another type."""
        return Lanes(self.builder, self.builder.bitcast(self.value, vector_type(type_name)), type_name)

    @property
    def unsigned(self) -> "Lanes":
        return self.view(f"u{self.bits}")

    @property
    def signed(self) -> "Lanes":
        return self.view(f"s{self.bits}")

    def to(self, type_name: str) -> "Lanes":
        """A cast as in C. A float that becomes an integer must fit it."""
        builder, widens = self.builder, bits(type_name) > self.bits
        if self.is_float and type_name in _HOST_FLOATS:
            cast = builder.fpext if widens else builder.fptrunc
        elif self.is_float:
            cast = builder.fptosi if type_name.startswith("s") else builder.fptoui
        elif type_name in _HOST_FLOATS:
            cast = builder.sitofp if self.is_signed else builder.uitofp
        elif widens:
            cast = builder.sext if self.is_signed else builder.zext
        else:
            cast = builder.trunc
        return Lanes(builder, cast(self.value, vector_type(type_name)), type_name)

    def resize(self, width: int) -> "Lanes":
        return self.to(resized(self.type, width))

    def split(self, type_name: str) -> list["Lanes"]:
        """The fields of this type that the value is packed from, lowest first."""
        width = bits(type_name)
        return [(self.unsigned >> start).resize(width).view(type_name) for start in range(0, self.bits, width)]

    def select(self, if_true: Operand, if_false: Operand) -> "Lanes":
        """Of a predicate. At least one choice must be `Lanes`."""
        model = if_true if isinstance(if_true, Lanes) else if_false
        assert isinstance(model, Lanes)
        return model._with(self.builder.select(self.value, model.like(if_true).value, model.like(if_false).value))

    def min(self, other: Operand) -> "Lanes":
        """`other` where this is NaN."""
        return (self < other).select(self, other)

    def max(self, other: Operand) -> "Lanes":
        """`other` where this is NaN."""
        return (self > other).select(self, other)

    def clamp(self, low: Operand, high: Operand) -> "Lanes":
        return self.max(low).min(high)

    def saturate(self, type_name: str) -> "Lanes":
        """This integer held to the range of another integer type, which it does not take on."""
        (low, high), (own_low, own_high) = integer_range(type_name), integer_range(self.type)
        return self.clamp(max(low, own_low), min(high, own_high))

    def bit(self, position: "Lanes | int") -> "Lanes":
        return ((self.unsigned >> position) & 1) != 0

    def call(self, intrinsic: str, *others: "Operand | ir.Constant") -> "Lanes":
        """An LLVM intrinsic that gives the type that it takes."""
        arguments = [each if isinstance(each, ir.Constant) else self.like(each).value for each in (self, *others)]
        name = f"llvm.{intrinsic}.v{COUNT}{'f' if self.is_float else 'i'}{self.bits}"
        signature = ir.FunctionType(self.value.type, [argument.type for argument in arguments])
        return self._with(self.builder.call(self.builder.module.declare_intrinsic(name, fnty=signature), arguments))

    def leading_zeros(self) -> "Lanes":
        return self.call("ctlz", ir.IntType(1)(0))


def join(fields: Sequence[Lanes]) -> Lanes:
    """Fields of one width packed together, lowest first."""
    width = fields[0].bits
    return reduce(or_, (field.unsigned.resize(width * len(fields)) << (k * width) for k, field in enumerate(fields)))


def integer_range(type_name: str) -> tuple[int, int]:
    size = 1 << bits(type_name)
    return (-size // 2, size // 2 - 1) if type_name.startswith("s") else (0, size - 1)
