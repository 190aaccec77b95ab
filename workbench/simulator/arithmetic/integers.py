"""Integer arithmetic."""

from .lanes import Lanes, join, resized
from .table import INTEGERS, SIGNED, Form, instruction, pairwise

_WORDS = "s32 u32"
_CARRYING = "s32 u32 s64 u64"
_PAIRS = "s16x2 u16x2"
_WIDENING = "s16 u16 s32 u32"


@instruction("add.T  T, T, T", T=f"{INTEGERS} {_PAIRS}")
@instruction("add.sat.T  T, T, T", T="s32")
@pairwise
def add(form: Form, a: Lanes, b: Lanes) -> Lanes:
    if a.bits == 64:  # addresses: adding the words where they lie is faster than interleaving two planes
        (a_low, a_high), (b_low, b_high) = a.split("u32"), b.split("u32")
        low = a_low + b_low
        return join([low, a_high + b_high + (low < b_low).to("u32")])
    return a.call("sadd.sat", b) if "sat" in form else a + b


@instruction("sub.T  T, T, T", T=INTEGERS)
@instruction("sub.sat.T  T, T, T", T="s32")
def subtract(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return a.call("ssub.sat", b) if "sat" in form else a - b


@instruction("mul.PART.T  T, T, T", PART="hi lo", T=INTEGERS)
@instruction("mul.wide.T  2T, T, T", T=_WIDENING)
def multiply(form: Form, a: Lanes, b: Lanes) -> Lanes:
    if "lo" in form:
        return a * b
    product = a.resize(2 * a.bits) * b.resize(2 * a.bits)
    return product if "wide" in form else product.split(a.type)[1]


@instruction("mad.PART.T  T, T, T, T", PART="hi lo", T=INTEGERS)
@instruction("mad.wide.T  2T, T, T, 2T", T=_WIDENING)
@instruction("mad.hi.sat.T  T, T, T, T", T="s32")
def multiply_add(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return add(form, multiply(form, a, b), c)


@instruction("mul24.PART.T  T, T, T", PART="hi lo", T=_WORDS)
def multiply_24(form: Form, a: Lanes, b: Lanes) -> Lanes:
    a, b = ((each << 8) >> 8 for each in (a, b))
    return a * b if "lo" in form else ((a.resize(64) * b.resize(64)) >> 16).resize(32)


@instruction("mad24.PART.T  T, T, T, T", PART="hi lo", T=_WORDS)
@instruction("mad24.hi.sat.T  T, T, T, T", T="s32")
def multiply_add_24(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return add(form, multiply_24(form, a, b), c)


@instruction("sad.T  T, T, T, T", T=INTEGERS)
def add_distance(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.max(b) - a.min(b) + c


@instruction("div.T  T, T, T", T=INTEGERS)
def divide(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return (b == 0).select(-1, _quotient(a, b))


@instruction("rem.T  T, T, T", T=INTEGERS)
def remainder(form: Form, a: Lanes, b: Lanes) -> Lanes:
    return (b == 0).select(-1, a - _quotient(a, b) * b)


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    """Divides magnitudes, and never by zero, so that the host cannot trap."""
    dividend, divisor = abs(a).unsigned, abs(b).unsigned.max(1)
    # Hosts have vector division only for floats, and f64 is exact enough for 32 bits.
    size = dividend // divisor if a.bits == 64 else (dividend.to("f64") / divisor.to("f64")).to(dividend.type)
    return ((a ^ b) < 0).select(-size, size).view(a.type)


@instruction("abs.T  T, T", T=SIGNED)
def absolute(form: Form, a: Lanes) -> Lanes:
    return abs(a)


@instruction("neg.T  T, T", T=SIGNED)
def negate(form: Form, a: Lanes) -> Lanes:
    return -a


@instruction("OP.T  T, T, T", OP="min max", T=f"{INTEGERS} {_PAIRS}")
@instruction("OP.relu.T  T, T, T", OP="min max", T="s32 s16x2")
@pairwise
def extreme(form: Form, a: Lanes, b: Lanes) -> Lanes:
    result = a.min(b) if form.name == "min" else a.max(b)
    return result.max(0) if "relu" in form else result


@instruction("dp4a.A.B  u32, A, B, u32", A=_WORDS, B=_WORDS)
@instruction("dp2a.PART.A.B  u32, A, B, u32", PART="hi lo", A=_WORDS, B=_WORDS)
def dot_product(form: Form, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    left = a.split(resized(a.type, 8 if form.name == "dp4a" else 16))
    right = b.split(resized(b.type, 8))[2 if "hi" in form else 0 :]
    return sum((x.resize(32) * y.resize(32) for x, y in zip(left, right)), start=c)


@instruction("add.cc.T  T|carry, T, T", T=_CARRYING)
@instruction("addc.T  T, T, T, carry", T=_CARRYING)
@instruction("addc.cc.T  T|carry, T, T, carry", T=_CARRYING)
def add_carrying(form: Form, a: Lanes, b: Lanes, carry: Lanes | None = None) -> list[Lanes]:
    partial = a.unsigned + b
    total = partial if carry is None else partial + carry.to(a.type)
    return [total, (partial < b) | (total < partial)] if "cc" in form else [total]


@instruction("sub.cc.T  T|carry, T, T", T=_CARRYING)
@instruction("subc.T  T, T, T, carry", T=_CARRYING)
@instruction("subc.cc.T  T|carry, T, T, carry", T=_CARRYING)
def subtract_carrying(form: Form, a: Lanes, b: Lanes, carry: Lanes | None = None) -> list[Lanes]:
    """The flag is the carry of `a + ~b + 1`, not the borrow that the manual describes."""
    return add_carrying(form, a, ~b, a.constant(True, "pred") if carry is None else carry)


@instruction("mad.PART.cc.T  T|carry, T, T, T", PART="hi lo", T=_CARRYING)
@instruction("madc.PART.T  T, T, T, T, carry", PART="hi lo", T=_CARRYING)
@instruction("madc.PART.cc.T  T|carry, T, T, T, carry", PART="hi lo", T=_CARRYING)
def multiply_add_carrying(form: Form, a: Lanes, b: Lanes, c: Lanes, carry: Lanes | None = None) -> list[Lanes]:
    return add_carrying(form, multiply(form, a, b), c, carry)


# PTX has these three only inside `atom` and `red`.


@instruction("inc.T  T, T, T", T="u32")
def increment(form: Form, old: Lanes, limit: Lanes) -> Lanes:
    return (old >= limit).select(0, old + 1)


@instruction("dec.T  T, T, T", T="u32")
def decrement(form: Form, old: Lanes, limit: Lanes) -> Lanes:
    return ((old == 0) | (old > limit)).select(limit, old - 1)


@instruction("cas.T  T, T, T, T", T="b16 b32 b64 b128")
def compare_and_swap(form: Form, old: Lanes, expected: Lanes, value: Lanes) -> Lanes:
    return (old == expected).select(value, old)
