"""The `.approx` functions. They share the GPU's special cases and ranges, but not its last bits."""

import math
from collections.abc import Sequence

from .floats import floating
from .formats import FORMATS, flushed, is_nan
from .lanes import Lanes
from .table import BFLOATS, HALVES, Form, instruction

# Taylor series, lowest power first.
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(8)]
_LOG2 = [2 / math.log(2) / (2 * k + 1) for k in range(5)]  # of (1 + s) / (1 - s), in odd powers of s
_SINE = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]  # in odd powers of turns
_TANH = [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835]  # in odd powers

_F32 = FORMATS["f32"]
_HIGH_WORD = -1 << 32


@instruction("ex2.approx{.ftz}.T  T, T", T="f32")
@instruction("ex2.approx.T  T, T", T=HALVES)
@instruction("ex2.approx.ftz.T  T, T", T=BFLOATS)
@floating
def power_of_two(form: Form, a: Lanes) -> Lanes:
    return is_nan(a).select(a, _truncated(form, _exp2(a)))


@instruction("lg2.approx{.ftz}.T  T, T", T="f32")
@floating
def logarithm(form: Form, a: Lanes) -> Lanes:
    is_subnormal = a < 2.0**-126
    pattern = is_subnormal.select(a * 2.0**24, a).signed
    exponent = (pattern - a.like(math.sqrt(0.5)).signed) >> _F32.fraction_bits
    near_one = (pattern - (exponent << _F32.fraction_bits)).view("f32")
    whole = is_subnormal.select(exponent - 24, exponent).to("f32")
    result = whole + _odd_series((near_one - 1) / (near_one + 1), _LOG2)
    special = (a == 0).select(-math.inf, (a < 0).select(math.nan, a))
    return ((a > 0) & (a < math.inf)).select(result, special)


@instruction("OP.approx{.ftz}.T  T, T", OP="sin cos", T="f32")
@floating
def sine(form: Form, a: Lanes) -> Lanes:
    # The GPU truncates the angle in turns to f32, and so loses accuracy on large angles.
    exact_turns = a.to("f64") * a.like(1 / math.tau).to("f64")
    turns = flushed((exact_turns.signed & (-1 << 29)).view("f64").to("f32"))
    part = turns - turns.call("rint")
    if form.name == "cos":
        return _odd_series(0.25 - abs(part), _SINE)
    folded = (abs(part) > 0.25).select(a.like(0.5).call("copysign", part) - part, part)
    return (part == 0).select(turns * 0, _odd_series(folded, _SINE))


@instruction("tanh.approx.T  T, T", T=f"f32 {HALVES} {BFLOATS}")
@floating
def hyperbolic_tangent(form: Form, a: Lanes) -> Lanes:
    far = 1 - 2 / (_exp2(abs(a) * (2 / math.log(2))) + 1)
    return _truncated(form, (abs(a) > 0.25).select(far.call("copysign", a), _odd_series(a, _TANH)))


@instruction("rsqrt.approx{.ftz}.T  T, T", T="f32")
@instruction("rsqrt.approx.T  T, T", T="f64")
@floating
def reciprocal_root(form: Form, a: Lanes) -> Lanes:
    return 1 / a.call("sqrt")


@instruction("OP.approx.ftz.T  T, T", OP="rcp rsqrt", T="f64")
def from_high_word(form: Form, a: Lanes) -> Lanes:
    """A first guess, for the compiler to refine: the low word is ignored, and comes back zero."""
    a = flushed((a.signed & _HIGH_WORD).view("f64"))
    result = flushed(1 / (a if form.name == "rcp" else a.call("sqrt")))
    return is_nan(result).select(FORMATS["f64"].nan, result.signed) & _HIGH_WORD


@instruction("div.RANGE{.ftz}.T  T, T, T", RANGE="approx full", T="f32")
@floating
def divide_quickly(form: Form, a: Lanes, b: Lanes) -> Lanes:
    """`a * (1 / b)`. Only `.full` scales a huge `b`, whose reciprocal is otherwise zero."""
    scale = (abs(b) < 2.0**-126).select(a.like(2.0**24), 1)
    if "full" in form:
        scale = (abs(b) > 2.0**126).select(0.25, scale)
    return a * scale * flushed(1 / (b * scale))


def _truncated(form: Form, x: Lanes) -> Lanes:
    """The GPU's 16-bit results tend toward zero."""
    spare_bits = _F32.fraction_bits - FORMATS[form.types[0].removesuffix("x2")].fraction_bits
    return (x.signed & (-1 << spare_bits)).view("f32")


def _exp2(x: Lanes) -> Lanes:
    x = x.clamp(-160, 130)
    whole = x.call("rint")
    result = _series(x - whole, _EXP2)
    # In two steps, since 2^whole itself may be out of range.
    power = whole.to("s32")
    for step in (power >> 1, power - (power >> 1)):
        result = result * ((step + _F32.bias) << _F32.fraction_bits).view("f32")
    return result


def _series(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _odd_series(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    return x * _series(x * x, coefficients)
